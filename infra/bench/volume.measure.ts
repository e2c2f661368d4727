// `npm run bench:volume`: how long moving a volume holds requests. docs/performance.md has the method.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { loadavg } from "node:os";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { freePort, localEngine, sleep, startBaton, startHost, succeeds, Traffic } from "../bed/index.ts";
import { followProgress } from "../images/local-image.ts";
import { buildNodeImage } from "../images/node-image.ts";
import { folderOnDisk } from "./on-disk.ts";
import { familyOf, statusMegabytes } from "./proc.ts";
import { median, printTable, printTargets, timed } from "./table.ts";

const VOLUME_MB = Number(process.env.BENCH_VOLUME_MB ?? 1000);
const ROUNDS = 3;
const PAGE_BYTES = 8192;
/** One percent of the volume. */
const CHANGED_PAGES = (VOLUME_MB * 1e6) / 100 / PAGE_BYTES;

/** The peak memory of the largest copier that runs now. */
function copierMegabytes(): number {
  const peakOf = (pid: string): number => {
    try {
      const isCopier = readFileSync(`/proc/${pid}/cmdline`, "utf8").startsWith("python3\0-I\0");
      return isCopier ? statusMegabytes(Number(pid), "VmHWM") || 0 : 0;
    } catch {
      return 0;
    }
  };
  return Math.max(
    0,
    ...readdirSync("/proc")
      .filter((name) => /^\d+$/.test(name))
      .map(peakOf),
  );
}

test("volume", async () => {
  const onDisk = (): ReturnType<typeof startHost> => startHost({ flags: () => [`--data-root=${folderOnDisk()}`] });
  const { docker } = await localEngine();
  const [baton, port, ...hosts] = await Promise.all([
    startBaton({}, ["--no-local-node"]),
    freePort(),
    onDisk(),
    onDisk(),
  ]);
  await buildNodeImage(docker, "tables:1", fileURLToPath(new URL("volume-app.mjs", import.meta.url)));
  for (const host of hosts) await followProgress(await host.docker.loadImage(await docker.getImage("tables:1").get()));
  for (const { name, endpoint } of hosts) await succeeds(baton.cli("node", "add", name, endpoint));
  const db = {
    image: "tables:1",
    pull_policy: "never",
    ports: [`${port}:80`],
    volumes: ["data:/data"],
    deploy: { update_config: { monitor: "100ms" } },
  };

  await succeeds(baton.cli("node", "drain", hosts[1].name));
  await succeeds(baton.deploy("bench", stringify({ services: { db }, volumes: { data: {} } })));
  await succeeds(baton.cli("node", "activate", hosts[1].name));
  const ask = async (path: string): Promise<Record<string, number>> =>
    (await (await fetch(`http://127.0.0.1:${port}${path}`)).json()) as Record<string, number>;
  await ask(`/fill?mb=${VOLUME_MB}`);

  let acknowledged = 0;
  /** Runs a command under requests. The slowest of those shows how long they were held. */
  const measure = async (...command: string[]): Promise<{ heldMs: number; totalMs: number; changed: number }> => {
    const traffic = new Traffic(port, { clients: 2, pauseMs: 10, method: "POST" });
    await sleep(500);
    const before = (await ask("/state")).pages!;
    const totalMs = await timed(() => succeeds(baton.cli(...command)));
    expect(await traffic.stop()).toEqual([]);
    const { pages, ...state } = await ask("/state");
    expect(state).toEqual({ wrongPages: 0, journal: (acknowledged += traffic.answers.length) });
    const heldMs = Math.max(...traffic.answers.map(({ sentAt, answeredAt }) => answeredAt - sentAt));
    return { heldMs, totalMs, changed: (pages! - before) / CHANGED_PAGES };
  };
  let moves = 0;
  const move = async (): ReturnType<typeof measure> => {
    const result = await measure("volume", "move", "bench_data", hosts[++moves % 2]!.name);
    await succeeds(baton.cli("volume", "rm", "--old", "bench_data"));
    return result;
  };

  const family = familyOf(baton.daemon.pid);
  const atRest = family.map((pid) => statusMegabytes(pid, "VmRSS"));
  // This resets each process's peak.
  for (const pid of family) writeFileSync(`/proc/${pid}/clear_refs`, "5");
  let copierPeak = 0;
  const sampling = setInterval(() => (copierPeak = Math.max(copierPeak, copierMegabytes())), 250);
  const loadBefore = loadavg()[0]!;
  // The first move has nothing to catch up with. It gives the rate at which a hundredth changes during the others.
  const quiet = await move();
  await ask(`/churn?perSecond=${(1100 * CHANGED_PAGES) / (quiet.totalMs - quiet.heldMs)}`);
  const [restarts, busy]: [(typeof quiet)[], (typeof quiet)[]] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    restarts.push(await measure("restart", "bench_db"));
    busy.push(await move());
  }
  clearInterval(sampling);

  const row = (what: string, runs: (typeof quiet)[]): string[] => [
    what,
    runs.map(({ heldMs }) => heldMs).join(", "),
    runs.map(({ totalMs }) => (totalMs / 1000).toFixed(1)).join(", "),
    runs.map(({ changed }) => changed.toFixed(2)).join(", "),
  ];
  printTable(
    `A volume of ${VOLUME_MB} MB, at a load of ${loadBefore.toFixed(1)} before and ${loadavg()[0]!.toFixed(1)} after`,
    [
      ["", "Held, ms", "The command, s", "Changed meanwhile, %"],
      row("Restart", restarts),
      row("Move", busy),
      row("Move, with the large files at rest", [quiet]),
    ],
  );
  printTable("Peak memory", [
    ["Processes", "MB"],
    [
      "The server's, growth in all",
      family.reduce((sum, pid, i) => sum + statusMegabytes(pid, "VmHWM") - atRest[i]!, 0).toFixed(0),
    ],
    ["The largest copier", copierPeak.toFixed(0)],
  ]);
  const heldMs = (runs: (typeof quiet)[]): number => median(runs.map((run) => run.heldMs));
  printTargets([["Seconds held beyond a restart", (heldMs(busy) - heldMs(restarts)) / 1000, "at most", 2]]);
});

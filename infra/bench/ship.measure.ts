// `npm run bench:ship`: what it costs to get an image onto three nodes. docs/performance.md has the method.
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { loadavg } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import {
  dockerCommand,
  localEngine,
  type RunningCli,
  startBaton,
  startHost,
  startRegistry,
  succeeds,
  until,
} from "../bed/index.ts";
import { followProgress } from "../images/local-image.ts";
import { folderOnDisk } from "./on-disk.ts";
import { familyOf, statusMegabytes } from "./proc.ts";
import { median, printTable, printTargets, timed } from "./table.ts";

const MB = 1e6;
const ROUNDS = 3;
const LAST_LAYERS_MB = [1, 20];
const LARGE_MB = 2000;

/** Random bytes, so that compression hides nothing. */
function fill(path: string, megabytes: number): void {
  writeFileSync(path, "");
  for (let left = megabytes; left > 0; left -= 20) appendFileSync(path, randomBytes(Math.min(left, 20) * MB));
}

const bytesSent = (): number =>
  Number(/eth0:(?:\s+\d+){8}\s+(\d+)/.exec(readFileSync("/proc/self/net/dev", "utf8"))?.[1]);

/** From the line that ends the build to the one that ends the shipment, so that reading the image is counted. */
async function shippingMs(deploy: RunningCli): Promise<number> {
  const seen: Record<string, number> = {};
  deploy.child.stdout!.on("data", (text: string) => {
    for (const word of ["Built", "Shipped"]) if (text.includes(`${word} `)) seen[word] ??= performance.now();
  });
  await succeeds(deploy);
  return seen.Shipped! - seen.Built!;
}

test("ship", async () => {
  const onDisk = (): ReturnType<typeof startHost> => {
    const root = folderOnDisk();
    return startHost({ flags: () => [`--data-root=${root}`] });
  };
  await localEngine();
  const [registry, baton, ...hosts] = await Promise.all([
    startRegistry(),
    startBaton(dockerCommand(), ["--no-local-node"]),
    onDisk(),
    onDisk(),
    onDisk(),
  ]);
  for (const { name, endpoint } of hosts) await succeeds(baton.cli("node", "add", name, endpoint));
  await until("the nodes", async () => !(await (await baton.api("/v1/nodes")).text()).includes("unreachable"));
  const docker = (...args: string[]): Promise<unknown> =>
    promisify(execFile)("docker", args, { env: { ...baton.env, BUILDX_NO_DEFAULT_ATTESTATIONS: "1" } });

  // Each way has its own layers, so that neither finds the other's on a node. No task runs.
  const [ours, theirs] = [folderOnDisk(), folderOnDisk()];
  for (const folder of [ours, theirs]) {
    writeFileSync(join(folder, "Dockerfile"), "FROM scratch\nCOPY base /\nCOPY libraries /\nCOPY source /\n");
    writeFileSync(
      join(folder, "compose.yaml"),
      stringify({ services: { web: { build: ".", deploy: { replicas: 0 } } } }),
    );
    for (const [name, size] of Object.entries({ base: 120, libraries: 79 })) fill(join(folder, name), size);
  }
  const deploy = (): RunningCli => baton.cli("deploy", "-c", join(ours, "compose.yaml"), "bench");
  let versions = 0;
  const round = async (lastLayerMb: number): Promise<{ shipped: number; pushed: number; perNodeMb: number }> => {
    for (const folder of [ours, theirs]) fill(join(folder, "source"), lastLayerMb);
    const before = bytesSent();
    const shipped = await shippingMs(deploy());
    const perNodeMb = (bytesSent() - before) / hosts.length / MB;
    const image = `${registry.address}/app:${++versions}`;
    await docker("build", "--quiet", `--tag=${image}`, theirs);
    const pushed = await timed(async () => {
      await docker("push", "--quiet", image);
      await Promise.all(hosts.map(async (host) => followProgress(await host.docker.pull(image))));
    });
    return { shipped, pushed, perNodeMb };
  };

  const loadBefore = loadavg()[0]!;
  const rows = [{ what: "All 200 MB", layerMb: 200, ...(await round(1)) }];
  for (const layerMb of LAST_LAYERS_MB) {
    const rounds: Awaited<ReturnType<typeof round>>[] = [];
    for (let i = 0; i < ROUNDS; i++) rounds.push(await round(layerMb));
    const [shipped, pushed] = [median(rounds.map((one) => one.shipped)), median(rounds.map((one) => one.pushed))];
    rows.push({
      what: `A last layer of ${layerMb} MB`,
      layerMb,
      shipped,
      pushed,
      perNodeMb: Math.max(...rounds.map((one) => one.perNodeMb)),
    });
  }
  printTable(`To three nodes, at a load of ${loadBefore.toFixed(1)} before and ${loadavg()[0]!.toFixed(1)} after`, [
    ["New", "MB to each node", "Baton, ms", "Push and pull, ms", "Ratio"],
    ...rows.map(({ what, perNodeMb, shipped, pushed }) => [
      what,
      perNodeMb.toFixed(2),
      shipped.toFixed(0),
      pushed.toFixed(0),
      (shipped / pushed).toFixed(2),
    ]),
  ]);

  /** The most memory that the command's own process had. */
  const peakOf = async (command: RunningCli): Promise<number> => {
    let peak = 0;
    const timer = setInterval(
      () => command.child.exitCode === null && (peak = statusMegabytes(command.child.pid!, "VmHWM") || peak),
      20,
    );
    await succeeds(command).finally(() => clearInterval(timer));
    return peak;
  };
  // The rounds above have grown the heaps, so the large image goes through processes that are new.
  await baton.daemon.stop();
  const daemon = baton.serve(["--no-local-node"]);
  await baton.ready();
  const cliAtRest = await peakOf(deploy());
  const family = familyOf(daemon.pid);
  const atRest = family.map((pid) => statusMegabytes(pid, "VmRSS"));
  // This resets each process's peak.
  for (const pid of family) writeFileSync(`/proc/${pid}/clear_refs`, "5");
  fill(join(ours, "source"), LARGE_MB - 199);
  const cliGrowth = (await peakOf(deploy())) - cliAtRest;
  expect(familyOf(daemon.pid)).toEqual(family);
  const serverGrowth = family.reduce((sum, pid, i) => sum + statusMegabytes(pid, "VmHWM") - atRest[i]!, 0);
  printTable("Memory for an image of 2 GB", [
    ["Processes", "Growth, MB"],
    ["The server's", serverGrowth.toFixed(0)],
    ["The command", cliGrowth.toFixed(0)],
  ]);
  printTargets([
    ...rows.slice(1).flatMap(({ what, layerMb, perNodeMb, shipped, pushed }): Parameters<typeof printTargets>[0] => [
      [`${what}: MB to a node beyond it`, perNodeMb - layerMb, "at most", 1],
      [`${what}: time beside a registry's`, shipped / pushed, "at most", 1],
    ]),
    ["MB of growth for 2 GB", serverGrowth + cliGrowth, "at most", 100],
  ]);
});

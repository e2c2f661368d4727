// `npm run bench:edge`: the edge beside other proxies, in alternating rounds. docs/performance.md has the method.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, loadavg, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { findProgram } from "../images/programs.ts";
import { idleMegabytes, measure, type Sample, type Scenario } from "./load.ts";
import { freePort, Group } from "./processes.ts";
import { LARGE_BYTES, peers, type Running, type Site, startBareNode, startBaton, startSite } from "./proxies.ts";

const BUILD = ".cache/bench";
const MANY_ROUTES = "baton, 1,000 routes";
const BARE_NODE = "bare Node server";
const IDLE_CONNECTIONS = 10_000;
/** V8 optimizes code by how often it has run, so the warm-up is a count and not a time. */
const WARM_UP_REQUESTS = 30_000;

const scenarios: Record<string, Scenario> = {
  small: { title: "Small answers", scheme: "http", path: "/a/small/page", headers: [] },
  large: { title: "100 KB answers", scheme: "http", path: "/large", headers: [] },
  chunked: { title: "100 KB in chunks", scheme: "http", path: "/chunked", headers: [] },
  connect: { title: "A new connection for each request", scheme: "http", path: "/", headers: ["Connection: close"] },
  tls: { title: "Small answers over TLS", scheme: "https", path: "/", headers: [] },
  http2: { title: "HTTP/2 over TLS", scheme: "https", path: "/", headers: [], isHttp2: true },
};

const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
const row = (...cells: (string | number)[]): void => console.log(`| ${cells.join(" | ")} |`);

function heading(title: string, ...columns: string[]): void {
  console.log(`\n${title}\n`);
  row(...columns);
  row(...columns.map(() => "---"));
}

async function start(name: string, site: Site): Promise<Running> {
  const ports = { http: await freePort(), https: await freePort() };
  const group =
    peers[name]?.(findProgram(name)!, site, ports) ??
    (name === BARE_NODE
      ? startBareNode(site, ports)
      : await startBaton(resolve(BUILD, "baton.js"), site, ports, name === MANY_ROUTES ? 1000 : 1));
  await group.until(
    async () => (await (await fetch(`http://localhost:${ports.http}/large`)).text()).length === LARGE_BYTES,
  );
  return { group, ...ports };
}

async function compare(
  scenario: Scenario,
  names: string[],
  site: Site,
  rounds: number,
  seconds: number,
): Promise<void> {
  const runs: { name: string; proxy: Running; samples: Sample[] }[] = [];
  for (const name of names) runs.push({ name, proxy: await start(name, site), samples: [] });
  for (const { proxy } of runs) {
    for (let sent = 0; sent < WARM_UP_REQUESTS;) sent += (await measure(proxy, scenario, 1, site.folder)).perSecond;
  }
  for (let round = 0; round < rounds; round++) {
    for (const run of round % 2 ? runs.toReversed() : runs)
      run.samples.push(await measure(run.proxy, scenario, seconds, site.folder));
  }
  heading(scenario.title, "Proxy", "CPU µs per request", "Times Baton's CPU (range)", "Requests/s", "p99 ms", "MB");
  for (const { name, proxy, samples } of runs) {
    const of = (figure: keyof Sample): number => median(samples.map((sample) => sample[figure]));
    const ratios = samples.map(
      ({ cpuMicroseconds }, round) => cpuMicroseconds / runs[0]!.samples[round]!.cpuMicroseconds,
    );
    const ratio = `${median(ratios).toFixed(2)} (${Math.min(...ratios).toFixed(2)} to ${Math.max(...ratios).toFixed(2)})`;
    row(
      name,
      of("cpuMicroseconds").toFixed(1),
      name === "baton" ? 1 : ratio,
      of("perSecond").toFixed(0),
      of("p99Ms").toFixed(1),
      of("megabytes").toFixed(0),
    );
    proxy.group.kill();
  }
}

async function compareIdle(names: string[], site: Site): Promise<void> {
  heading("Memory", "Proxy", "MB at rest", `MB with ${IDLE_CONNECTIONS.toLocaleString("en")} idle connections`);
  for (const name of names) {
    const proxy = await start(name, site);
    row(name, proxy.group.megabytes().toFixed(0), (await idleMegabytes(proxy, IDLE_CONNECTIONS)).toFixed(0));
    proxy.group.kill();
  }
}

export async function main(args: string[]): Promise<number> {
  const options = { rounds: { type: "string", default: "5" }, seconds: { type: "string", default: "2" } } as const;
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  const [rounds, seconds] = [Number(values.rounds), Number(values.seconds)];
  const known = [...Object.keys(scenarios), "idle"];
  if (
    ![rounds, seconds].every((n) => Number.isInteger(n) && n > 0) ||
    positionals.some((name) => !known.includes(name))
  ) {
    throw new Error(`Usage: npm run bench:edge -- [--rounds N] [--seconds N] [${known.join("|")}]...`);
  }
  if (process.platform !== "linux" || !["wrk", "h2load", "nginx", "redis-server", "openssl"].every(findProgram)) {
    throw new Error(
      "The benchmark needs Linux. On Debian and Ubuntu, run: sudo apt-get install wrk nghttp2-client nginx redis-server openssl",
    );
  }
  const names = ["baton", ...Object.keys(peers).filter(findProgram), BARE_NODE];
  for (const name of Object.keys(peers))
    if (!names.includes(name)) console.log(`${name} is not on the PATH and is left out. conda-forge has it.`);
  execFileSync(process.execPath, ["infra/build.mjs", BUILD], { stdio: "inherit" });
  console.log(
    `Node ${process.version}, ${cpus().length} cores, load ${loadavg()[0]?.toFixed(1)}; medians of ${rounds} rounds of ${seconds} s`,
  );

  const folder = mkdtempSync(join(tmpdir(), "baton-bench-"));
  const cleanUp = (): void => {
    Group.killAll();
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  };
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
  process.on("exit", cleanUp);
  try {
    const site = await startSite(findProgram("nginx")!, folder);
    for (const name of positionals.length > 0 ? positionals : known) {
      const scenario = scenarios[name];
      if (scenario)
        await compare(scenario, name === "small" ? names.toSpliced(1, 0, MANY_ROUTES) : names, site, rounds, seconds);
      else await compareIdle(names, site);
    }
  } finally {
    cleanUp();
  }
  return 0;
}

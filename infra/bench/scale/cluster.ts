import { type ChildProcess, fork, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { listenersNeeded } from "@baton/core";
import { addNode, nodes, Store, type StoreSettings } from "@baton/store";
import { EdgeStore, type RouteFeed } from "@baton/store/edge";
import { build } from "esbuild";
import { pino } from "pino";
import { setTimeout as sleep } from "node:timers/promises";
import { InstantEngine } from "./engine.ts";
import type { Call, News } from "./open-engine.ts";

const workerProgram = resolve(".cache/bench-scale/worker.mjs");
const TURN_MS = 10;
const silent = pino({ level: "silent" });

/** The real worker, but for the two functions through which it reaches Docker and the tasks. */
export async function buildWorker(): Promise<void> {
  const standIn = ({ path }: { path: string }): { path: string } => ({
    path: resolve("infra/bench/scale", basename(path)),
  });
  await build({
    entryPoints: ["infra/bench/scale/worker.ts"],
    outfile: workerProgram,
    bundle: true,
    format: "esm",
    platform: "node",
    external: Object.keys((JSON.parse(readFileSync("package.json", "utf8")) as { dependencies: object }).dependencies),
    plugins: [
      {
        name: "engines",
        setup: (bundler) => bundler.onResolve({ filter: /\/(open-engine|prober)\.ts$/ }, standIn),
      },
    ],
  });
}

export async function until(what: string, holds: () => Promise<boolean>, everyMs = 100): Promise<void> {
  for (const limit = Date.now() + 600_000; !(await holds().catch(() => false)); await sleep(everyMs)) {
    if (Date.now() > limit) throw new Error(`Waited 10 minutes for ${what}.`);
  }
}

/** User and system time of all its threads, which Linux counts in ticks of 10 ms. */
function cpuMs({ pid }: ChildProcess): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1)!.split(" ");
  return (Number(fields[11]) + Number(fields[12])) * 10;
}

/** Real Redis and real workers, each a process, around engines and an edge that are simulated in this one. */
export class Cluster {
  readonly store: Store;
  readonly engines = new Map<string, InstantEngine>();
  /** In memory, so that the disk's speed is in no figure. */
  readonly #folder = mkdtempSync("/dev/shm/baton-scale-");
  readonly #settings: StoreSettings;
  readonly #redis: ChildProcess;
  readonly #workers: ChildProcess[] = [];
  readonly #edge: EdgeStore;
  readonly #feed: RouteFeed;
  readonly #discard = (): void => {
    // A worker that is stopped would not notice that its parent has gone.
    for (const child of [this.#redis, ...this.#workers]) child.kill("SIGKILL");
    rmSync(this.#folder, { recursive: true, force: true });
  };

  constructor() {
    const socket = join(this.#folder, "redis.sock");
    const durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", "", "--dir", this.#folder];
    this.#redis = spawn("redis-server", ["--port", "0", "--unixsocket", socket, ...durable], {
      stdio: "ignore",
      detached: true,
    });
    process.on("exit", this.#discard);
    this.#settings = { redisUrl: `unix://${socket}`, dataDir: this.#folder };
    this.store = new Store(this.#settings, silent);
    this.#edge = new EdgeStore(this.#settings, silent);
    const listeners: Record<string, true> = {};
    this.#feed = this.#edge.followRoutes({
      apply(table) {
        const [first] = table.values();
        for (const key of first ? listenersNeeded(first) : []) listeners[key] = true;
      },
      report: () => ({ inFlight: {}, held: {}, listeners, reached: [] }),
      probe() {},
    });
  }

  async addEngines(count: number): Promise<void> {
    await until("Redis", () => Promise.resolve(this.store.connection.ready));
    for (let number = 1; number <= count; number++) {
      const endpoint = `tcp://node${number}.invalid:2375`;
      const engine = new InstantEngine(number, (event) => {
        for (const worker of this.#workers) worker.send({ endpoint, event } satisfies News);
      });
      this.engines.set(endpoint, engine);
      await addNode(this.store, { name: engine.name, endpoint, address: engine.address, engine: engine.facts() });
    }
  }

  /** It reaches every engine. */
  async addWorker(execArgv: string[]): Promise<void> {
    const settings = { ...this.#settings, dataDir: join(this.#folder, `worker${this.#workers.length}`) };
    const worker = fork(workerProgram, [JSON.stringify(settings)], { execArgv, detached: true });
    worker.on("message", ({ id, endpoint, method, args }: Call) => {
      const engine = this.engines.get(endpoint)!;
      const result = (engine[method] as (...args: unknown[]) => unknown).apply(engine, args);
      if (worker.connected) worker.send({ id, result } satisfies News, () => {});
    });
    const count = this.#workers.push(worker);
    const { presence, documents } = this.store;
    await until("a worker", async () => (await presence.workerCount()) === count);
    await until("the nodes", async () => (await documents.list(nodes)).every(({ surveyed }) => surveyed));
  }

  /** Lets each worker run for only a share of the time, in turn, as if each had a slower machine to itself. */
  async slowed<Result>(turns: number, work: () => Promise<Result>): Promise<Result> {
    let turn = 0;
    const ticker = setInterval(() => {
      turn = (turn + 1) % turns;
      this.#workers.forEach((worker, index) => worker.kill(index * 2 === turn ? "SIGCONT" : "SIGSTOP"));
    }, TURN_MS);
    try {
      return await work();
    } finally {
      clearInterval(ticker);
      for (const worker of this.#workers) worker.kill("SIGCONT");
    }
  }

  /** Until no job is due or under way. */
  untilIdle(): Promise<void> {
    return until(
      "the jobs to end",
      async () => (await this.store.connection.call((redis) => redis.zcard("baton:due"))) === 0,
    );
  }

  cpuMs(): { workers: number[]; redis: number } {
    return { workers: this.#workers.map(cpuMs), redis: cpuMs(this.#redis) };
  }

  async megabytes(): Promise<{ worker: number; redis: number }> {
    const status = readFileSync(`/proc/${this.#workers[0]!.pid}/status`, "utf8");
    const info = await this.store.connection.call((redis) => redis.info("memory"));
    return {
      worker: Number(/VmRSS:\s*(\d+)/.exec(status)![1]) / 1024,
      redis: Number(/used_memory:(\d+)/.exec(info)![1]) / 2 ** 20,
    };
  }

  async close(): Promise<void> {
    for (const worker of this.#workers.splice(0).filter(({ connected }) => connected)) {
      worker.disconnect();
      await once(worker, "exit");
    }
    await this.#feed.close();
    this.#edge.close();
    this.store.close();
    process.off("exit", this.#discard);
    this.#discard();
  }
}

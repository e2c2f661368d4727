import { availableParallelism, loadavg } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { updateNode } from "@baton/store";
import { findProgram } from "../../images/programs.ts";
import { median, printTargets } from "../table.ts";
import { leftovers } from "./bounds.ts";
import { buildWorker, Cluster } from "./cluster.ts";
import { type Cost, costOf, deploy, deployStacks, REPLICAS } from "./workload.ts";

const usage = "Usage: npm run bench:scale -- [--services 100..5000, a multiple of 50] [--profile FOLDER]";
const SERVICES_PER_NODE = 10;
const IDLE_MS = 20_000;
/** Workers so slowed are the limit even on two cores, where one at full speed leaves a second none to use. */
const SLOWED_BY = 4;
const SINGLE_UPDATES = 15;
/** Enough to fill the journal of events. */
const UPDATES_TO_FILL = 42;

const sum = (numbers: number[]): number => numbers.reduce((total, each) => total + each, 0);
const perTask = ({ workersMs, redisMs, tasks }: Cost): number => (sum(workersMs) + redisMs) / tasks;

function print(title: string, { tasks, seconds, workersMs, redisMs }: Cost): void {
  const each = (ms: number): string =>
    tasks > 0 ? `${(ms / tasks).toFixed(2)} ms a task` : `${(ms / seconds / 10).toFixed(1)}% of a core`;
  const rate = tasks > 0 ? `${tasks} tasks at ${(tasks / seconds).toFixed(1)} a second, ` : "";
  console.log(
    `  ${title}: ${rate}worker ${workersMs.map(each).join(" + ")}, Redis ${each(redisMs)} (load ${loadavg()[0]!.toFixed(0)})`,
  );
}

async function withCluster<Result>(
  nodes: number,
  flags: string[],
  use: (cluster: Cluster) => Promise<Result>,
): Promise<Result> {
  const cluster = new Cluster();
  try {
    await cluster.addEngines(nodes);
    await cluster.addWorker(flags);
    return await use(cluster);
  } finally {
    await cluster.close();
  }
}

/** Fills a cluster, then updates the same number of services in it, whatever its size. */
async function fillAndUpdate(
  cluster: Cluster,
  services: number,
  updated: number,
): Promise<{ fill: Cost; update: Cost }> {
  console.log(`${services * REPLICAS} tasks in ${services} services on ${cluster.engines.size} engines`);
  const fill = await deployStacks(cluster, services);
  print("first deploy", fill);
  const update = await deployStacks(cluster, updated);
  print("update", update);
  print("idle", await costOf(cluster, () => sleep(IDLE_MS)));
  const { worker, redis } = await cluster.megabytes();
  console.log(`  memory: worker ${worker.toFixed(0)} MB, Redis ${redis.toFixed(1)} MB`);
  return { fill, update };
}

/** A change to a node has every planner look again. */
async function changeNode(cluster: Cluster): Promise<void> {
  const { workersMs, redisMs } = await costOf(cluster, async () => {
    await updateNode(cluster.store, "node1", { addLabels: { changed: "yes" } });
    await cluster.untilIdle();
  });
  console.log(`  a node's label changes: worker ${sum(workersMs)} ms, Redis ${redisMs} ms`);
}

/** The two take turns, so that whatever else the machine does falls on both. Returns the ratio of the medians. */
async function updateOneService(full: Cluster, empty: Cluster): Promise<number> {
  const clusters = [full, empty];
  const times: number[][] = [[], []];
  for (let round = 0; round < SINGLE_UPDATES; round++) {
    for (const [index, cluster] of clusters.entries()) times[index]!.push(await deploy(cluster, "single", 1));
  }
  const [onFull, onEmpty] = times.map(median) as [number, number];
  console.log(
    `An update of one service: ${onFull} ms on the full cluster, ${onEmpty} ms on the empty one (medians of ${SINGLE_UPDATES})`,
  );
  return onFull / onEmpty;
}

/** Returns whether twice as many updates leave no more behind. */
async function isBounded(cluster: Cluster): Promise<boolean> {
  const counts: Record<string, number>[] = [];
  for (const round of [1, 2]) {
    for (let update = 0; update < UPDATES_TO_FILL; update++) await deploy(cluster, "single", 1);
    await cluster.untilIdle();
    counts.push(await leftovers(cluster, "single"));
    const words = Object.entries(counts.at(-1)!).map(([kind, count]) => `${count} ${kind}`);
    console.log(`After ${round * UPDATES_TO_FILL} deploys of one service: ${words.join(", ")}`);
  }
  return Object.entries(counts[1]!).every(([kind, count]) => count <= counts[0]![kind]!);
}

export async function main(args: string[]): Promise<number> {
  const { values } = parseArgs({ args, options: { services: { type: "string" }, profile: { type: "string" } } });
  const services = Number(values.services ?? 1000);
  if (!(services >= 100 && services <= 5000 && services % 50 === 0)) throw new Error(usage);
  if (process.platform !== "linux" || !findProgram("redis-server"))
    throw new Error("This benchmark needs Linux and redis-server.");
  // Each cluster removes its Redis as this process exits.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));
  await buildWorker();
  const [nodes, tenth] = [services / SERVICES_PER_NODE, services / 10];
  console.log(`Node ${process.version}, ${availableParallelism()} cores. Times a task are CPU time.`);

  const small = await withCluster(Math.ceil(nodes / 10), [], async (cluster) => {
    const costs = await fillAndUpdate(cluster, tenth, tenth);
    const slowly = (): Promise<Cost> => cluster.slowed(SLOWED_BY, () => deployStacks(cluster, tenth));
    print(`update with one worker that runs 1/${SLOWED_BY} of the time`, await slowly());
    await cluster.addWorker([]);
    await deployStacks(cluster, tenth);
    print("update with two workers", await deployStacks(cluster, tenth));
    print(`update with two workers that each run 1/${SLOWED_BY} of the time`, await slowly());
    return costs;
  });
  const profile = values.profile ? ["--cpu-prof", `--cpu-prof-dir=${values.profile}`] : [];
  const large = await withCluster(nodes, profile, async (cluster) => {
    const costs = await fillAndUpdate(cluster, services, tenth);
    await changeNode(cluster);
    // Filling the empty cluster's journals also warms its worker up.
    return withCluster(nodes, [], async (empty) => {
      const bounded = await isBounded(empty);
      await deploy(cluster, "single", 1);
      return { ...costs, bounded, single: await updateOneService(cluster, empty) };
    });
  });

  printTargets([
    [
      "CPU a task in a first deploy, against a tenth of the size",
      perTask(large.fill) / perTask(small.fill),
      "at most",
      1.5,
    ],
    [
      "CPU a task in an update, against a tenth of the size",
      perTask(large.update) / perTask(small.update),
      "at most",
      1.5,
    ],
    ["Time for an update of one service, against an empty cluster", large.single, "at most", 2],
  ]);
  console.log(`What a stack leaves in Redis is ${large.bounded ? "bounded" : "growing"}.`);
  return large.bounded ? 0 : 1;
}

import { randomUUID } from "node:crypto";
import { type Release, ServiceSpec } from "@baton/core";
import { readChange, releasesOf, submitChange } from "@baton/store";
import { type Cluster, until } from "./cluster.ts";

export const REPLICAS = 10;
const SERVICES_PER_STACK = 5;
const DEPLOYS_AT_ONCE = 4;

/** Alone on its network, so that it spreads over the nodes, and with a route, so that its stops wait for the edge. */
function specOf(stack: string, service: string, version: string): ServiceSpec {
  return ServiceSpec.parse({
    template: { image: "app:1", environment: { VERSION: version }, networks: [{ name: `${stack}_${service}` }] },
    ingress: { routes: [{ host: `${service}.${stack}.example.com`, target: 80 }] },
    replicas: REPLICAS,
    update: { order: "start-first", parallelism: 5, monitorMs: 0 },
  });
}

/** Deploys a new version of every service of a stack. Returns how long that took on Redis's clock. */
export async function deploy({ store }: Cluster, stack: string, count = SERVICES_PER_STACK): Promise<number> {
  const id = randomUUID();
  const names = Array.from({ length: count }, (_, index) => `app${index + 1}`);
  const services = Object.fromEntries(names.map((name) => [name, specOf(stack, name, id)]));
  const submission = {
    stack,
    id,
    request: { kind: "deploy", spec: { services }, prune: false, dryRun: false },
  } as const;
  const began = store.now();
  await until("Redis", () => submitChange(store, submission).then(() => true));

  let release: Release | undefined;
  await until(`the deploy of ${stack}`, async () => {
    const change = await readChange(store, stack, id);
    if (!change || !("decided" in change)) return false;
    const { decision } = change.decided;
    if (decision.outcome === "refused") return true;
    release = await store.documents.get(releasesOf(stack), `${decision.release}`);
    return release?.endedAt !== undefined;
  });
  if (release?.state !== "succeeded")
    throw new Error(`The deploy of ${stack} failed: ${release?.reason ?? "it was refused"}`);
  return release.endedAt! - began;
}

export interface Cost {
  /** Containers that the engines started. */
  tasks: number;
  seconds: number;
  workersMs: number[];
  redisMs: number;
}

export async function costOf(cluster: Cluster, work: () => Promise<unknown>): Promise<Cost> {
  const starts = (): number => [...cluster.engines.values()].reduce((sum, engine) => sum + engine.starts, 0);
  const before = { ...cluster.cpuMs(), starts: starts(), at: performance.now() };
  await work();
  const { workers, redis } = cluster.cpuMs();
  return {
    tasks: starts() - before.starts,
    seconds: (performance.now() - before.at) / 1000,
    workersMs: workers.map((ms, index) => ms - before.workers[index]!),
    redisMs: redis - before.redis,
  };
}

/** Deploys the first stacks, or updates them if they exist. Each slot must get exactly one new container. */
export async function deployStacks(cluster: Cluster, services: number): Promise<Cost> {
  const stacks = Array.from({ length: services / SERVICES_PER_STACK }, (_, index) => `stack${index + 1}`).values();
  const user = async (): Promise<void> => {
    for (const stack of stacks) await deploy(cluster, stack);
  };
  const cost = await costOf(cluster, () => Promise.all(Array.from({ length: DEPLOYS_AT_ONCE }, user)));
  if (cost.tasks !== services * REPLICAS)
    throw new Error(`${cost.tasks} containers were started for ${services * REPLICAS} slots.`);
  return cost;
}

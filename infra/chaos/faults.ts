import { type Daemon, sleep } from "../bed/index.ts";
import type { Random } from "../simulation/random.ts";
import type { Cluster, Role } from "./cluster.ts";
import type { ControlFault, Fault, HostFault } from "./record.ts";

/** Begins a fault, and returns what ends it. */
type Injector = () => Promise<() => unknown>;

const freeze = (target: Pick<Daemon, "signal">): ReturnType<Injector> => {
  target.signal("SIGSTOP");
  return Promise.resolve(() => target.signal("SIGCONT"));
};

async function kill(role: Pick<Role, "daemon"> & { start(): unknown }): ReturnType<Injector> {
  await role.daemon.kill();
  return () => role.start();
}

/** Deals from a shuffled deck, so that even a short run meets every kind. */
function dealer<Item>(random: Random, items: Item[]): () => Item {
  let deck: Item[] = [];
  return () => {
    if (deck.length === 0) deck = [...items];
    return deck.splice(random.between(0, deck.length - 1), 1)[0]!;
  };
}

async function inflict(what: Pick<Fault, "kind" | "host">, inject: Injector, forMs: number): Promise<Fault> {
  const from = Date.now();
  const end = await inject();
  await sleep(forMs);
  await end();
  return { ...what, from, to: Date.now() };
}

/** One fault at a time in the control plane. The longest outlast a job's lock, an edge's lease and a node's 15 s. */
export async function* controlFaults({ roles, redis }: Cluster, random: Random, until: number): AsyncGenerator<Fault> {
  const injectors: Record<ControlFault, Injector> = {
    "kill worker": () => kill(roles.worker),
    "freeze worker": () => freeze(random.pick([roles.elder, roles.worker]).daemon),
    "stop every worker": async () => {
      const ends = [await freeze(roles.elder.daemon), await kill(roles.worker)];
      return () => ends.map((end) => end());
    },
    "kill API": () => kill(roles.api),
    "freeze API": () => freeze(roles.api.daemon),
    "kill Redis": () => kill(redis),
    "freeze Redis": () => freeze(redis.daemon),
  };
  const deal = dealer(random, [...Object.keys(injectors), "kill worker", "freeze worker"] as ControlFault[]);
  while (Date.now() < until) {
    await sleep(random.between(3000, 12_000));
    const kind = deal();
    yield await inflict({ kind }, injectors[kind], random.span(500, 25_000));
  }
}

/** One host at a time, whatever the control plane is going through. */
export async function* hostFaults({ hosts }: Cluster, random: Random, until: number): AsyncGenerator<Fault> {
  const deal = dealer<HostFault>(random, ["cut link", "crash engine", "freeze engine"]);
  while (Date.now() < until) {
    await sleep(random.between(15_000, 45_000));
    const [kind, host] = [deal(), random.pick(hosts)];
    const injectors: Record<HostFault, Injector> = {
      "cut link": () => host.cut().then(() => () => host.mend()),
      "crash engine": () => host.crash().then(() => () => host.start()),
      "freeze engine": () => freeze(host),
    };
    yield await inflict({ kind, host: host.name }, injectors[kind], random.span(3000, 40_000));
  }
}

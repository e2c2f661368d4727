import { type Daemon, sleep, until as waitFor } from "../bed/index.ts";
import { run } from "../bed/processes.ts";
import type { Random } from "../simulation/random.ts";
import type { Cluster, Role } from "./cluster.ts";
import type { CallFault, ControlFault, Fault, HostFault } from "./record.ts";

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
    "freeze worker": () => freeze(random.pick([roles.elder, roles.worker, roles.callWorker]).daemon),
    "stop every worker": async () => {
      const ends = [await freeze(roles.elder.daemon), await freeze(roles.callWorker.daemon), await kill(roles.worker)];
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

/** One fault at a time in the path of calls between services. Only a killed edge is started again from here. */
export async function* callFaults({ callHost, roles }: Cluster, random: Random, until: number): AsyncGenerator<Fault> {
  const { docker } = callHost;
  const nft = (command: string): Promise<string> => run(...callHost.inside(["nft", command]));
  const edgePorts = async (): Promise<string[]> =>
    (await nft("list chain ip baton calls")).match(/(?<=dport set )\d+(?= socket)/g) ?? [];
  const killContainer = async (name: string): ReturnType<Injector> => {
    const find = async (): Promise<string | undefined> =>
      (await docker.listContainers({ filters: { name: [name] } }))[0]?.Id;
    // Docker answers a SIGKILL once the container has exited.
    await docker.getContainer(await waitFor(name, find)).kill();
    return () => waitFor(`${name} to be back`, find);
  };
  const injectors: Record<CallFault, Injector> = {
    "kill edge": async () => {
      const [before, start] = [await edgePorts(), await kill(roles.callEdge)];
      const leadsToNewEdge = async (): Promise<boolean> => (await edgePorts()).some((port) => !before.includes(port));
      return async () => {
        start();
        await waitFor("rules for the new edge", leadsToNewEdge);
      };
    },
    "reload edge": () => Promise.resolve(roles.callEdge.daemon.signal("SIGHUP")).then(() => () => {}),
    "kill holder": () => killContainer("baton-vip-app-"),
    "kill router": () => killContainer("baton-vip-router"),
    "flush rules": async () => {
      await nft("delete table ip baton; delete table bridge baton");
      return () => waitFor("the rules to be back", edgePorts);
    },
  };
  const deal = dealer(random, Object.keys(injectors) as CallFault[]);
  while (Date.now() < until) {
    await sleep(random.between(8000, 20_000));
    const kind = deal();
    yield await inflict({ kind }, injectors[kind], kind === "kill edge" ? random.span(500, 15_000) : 0);
  }
}

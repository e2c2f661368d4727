import type { Service } from "@baton/core";
import { backendsOf } from "../history/edge.ts";
import { areNeighbours, resolves } from "./calls.ts";
import type { Checker } from "./checker.ts";
import type { Life } from "./life.ts";

/** Pins and the names of volumes outlive `rm`. */
const LASTING_KEYS = /^baton:(documents|index):(pins|holdings)$/;

const isSound = (image: string): boolean => /^(good|errors):/.test(image);

/** Containers on a machine that is no longer a node are out of Baton's reach. */
const withinReach = ({ lives, records }: Checker): Life[] =>
  lives.filter(({ container }) => container.removedAt === undefined && records.nodeOf(container.machine));

/** What is not yet as it should be in a cluster that has no fault. */
export function discrepancy(checker: Checker): string | undefined {
  const { records, edges } = checker;
  const isOnHold = (name: string): boolean =>
    checker.losses > 0 && records.services.get(name)?.generation !== records.generation;
  for (const { id, name, state, removing, surveyed } of records.nodes.values()) {
    if (state !== "ready") return `${name} stays ${state}`;
    if (surveyed !== records.generation) return `${name} never lists its containers`;
    const hasHeldTasks = [...records.tasks.values()].some(({ node, service }) => node === id && isOnHold(service));
    if (removing && !hasHeldTasks) return `${name} stays half removed`;
  }
  if (!records.nodeOf({ name: "n1" })) return "n1 is not a node";
  const lives = withinReach(checker).filter(({ service }) => !isOnHold(service));
  const stray = lives.find((life) => life.dismissedAt !== undefined && isSound(life.container.request.template.image));
  if (stray) return `${stray.container.title} is left behind`;
  for (const service of records.services.values()) {
    if (isOnHold(service.name)) continue;
    if (service.target.removing) return `${service.name} is never removed`;
    const problem = serviceDiscrepancy(
      checker,
      service,
      lives.filter((life) => life.service === service.name),
    );
    if (problem) return `${service.name} ${problem} (${service.status?.reasons.join("; ")})`;
  }
  const silent = edges.find(({ process }) => process.isAlive && process.heardByRedisAt < checker.now - 1500);
  return silent && `${silent.process.name} does not come back to Redis`;
}

function serviceDiscrepancy(checker: Checker, service: Service, lives: Life[]): string | undefined {
  const { terms, edges, records } = checker;
  const { spec, mayFinish } = terms.get(service.name)!;
  const { target, rollout, status } = service;
  if (rollout?.serial !== target.serial) return "never begins its rollout";
  const causes = service.suspensions?.map(({ cause }) => cause.kind) ?? [];
  if (causes.some((kind) => kind !== "stop")) return "stays suspended";
  if (causes.includes("stop")) return lives[0] && `is stopped, and keeps ${lives[0].container.title}`;
  const tasks = [...records.tasks.values()].filter((task) => task.service === service.name);
  if (mayFinish || ![target.spec, ...tasks].every(({ template }) => isSound(template.image))) return undefined;
  const mayLackRoom =
    spec.template.hostPorts.length > 0 || target.spec.imageNodes !== undefined || target.group?.nodes !== undefined;
  if (mayLackRoom && status?.causes?.some(({ code }) => code === "no-node")) return undefined;

  const live = edges.filter(({ process }) => process.isAlive);
  const isHolding = live.some(({ requests }) =>
    requests.some((request) => request.service === service.name && !request.container),
  );
  if (isHolding) return "never answers a request that is held";
  const running = lives.filter(({ container }) => container.isRunning);
  if (service.scaling?.asleep) {
    const statuses = lives.map(({ container }) => container.status).join();
    return statuses === (spec.autoscale!.sleep === "pause" ? "paused" : "created")
      ? undefined
      : `sleeps with [${statuses}]`;
  }
  const eligible = [...records.nodes.values()].filter(
    ({ id, removing }) => !removing && (target.spec.imageNodes?.includes(id) ?? true),
  );
  const wanted = spec.mode === "global" ? eligible.length : (service.scaling?.replicas ?? target.replicas);
  if (running.length !== wanted || lives.length !== wanted)
    return `has ${running.length} of ${lives.length} containers running, not ${wanted}`;
  const isHalted = target.paused || rollout.state === "failed";
  for (const { container, readyAt } of running) {
    const canTellHang = container.check !== undefined || spec.template.ready !== undefined;
    if (readyAt === undefined || container.status === "paused" || (container.phase !== "well" && canTellHang))
      return `keeps ${container.title}, which is not well`;
    if (!isHalted && container.request.template.image !== target.spec.template.image) return `keeps ${container.title}`;
    if (!resolves(container, service.name)) return `leaves ${container.title} without its name`;
  }
  const misled = callDiscrepancy(checker, service.name, running);
  if (misled) return misled;
  const routed = spec.ingress.ports.length > 0 ? running : [];
  const wrong = live.find(
    (edge) =>
      new Set(backendsOf(edge.table.get(service.name)).map(({ task }) => task)).size !== routed.length ||
      !routed.every(({ container }) => edge.routesTo(container)),
  );
  return wrong && `is not routed as it runs by ${wrong.process.name}`;
}

/** Each host's rules lead to its edge, and to the tasks that run there or share an overlay with it. */
function callDiscrepancy(
  { world, records, edges, lives }: Checker,
  service: string,
  running: Life[],
): string | undefined {
  for (const { container, outlivedLoss } of lives) {
    const isCaller = container.isRunning && !outlivedLoss && records.nodeOf(container.machine);
    if (isCaller && running.some((life) => areNeighbours(container, life.container)) && !resolves(container, service))
      return `cannot be found by ${container.title}`;
  }
  for (const machine of world.machines.filter((each) => records.nodeOf(each) && each.vips.holders.has(service))) {
    const { tasks = [], edgePorts = [] } = machine.vips.rules.get(service) ?? {};
    const missing = running.find(({ container, task }) => container.machine === machine && !tasks.includes(task));
    if (missing) return `has a VIP that does not lead to ${missing.container.title}`;
    if (!tasks.every((task) => running.some((life) => life.task === task)))
      return `has a VIP on ${machine.name} that leads to a task which is gone`;
    const port = edges.find(({ process }) => process.isAlive && process.host === machine.name)?.callPort(service);
    if (port && records.nodeOf(machine)!.host && !edgePorts.includes(port))
      return `has a VIP on ${machine.name} that leads past the edge`;
  }
  return undefined;
}

/** What is still there once every stack has been removed. */
export function leftovers(checker: Checker): string | undefined {
  const { world, edges, records } = checker;
  const [life] = withinReach(checker);
  if (life) return `${life.container.title} is left behind`;
  const withVip = world.machines.find(
    ({ name, vips }) => records.nodeOf({ name }) && vips.holders.size + vips.rules.size > 0,
  );
  if (withVip) return `a VIP is left on ${withVip.name}`;
  const { values, expiring } = world.redis.keyspace.contents;
  const namesStack = (text: unknown): boolean => /shop|blog/.test(String(text));
  const [key] =
    [...values].find(([name, value]) => {
      const members = value instanceof Map || value instanceof Set ? [...value.keys()] : [];
      return !expiring.has(name) && !LASTING_KEYS.test(name) && [name, ...members].some(namesStack);
    }) ?? [];
  if (key) return `${key} is left in Redis`;
  const edge = edges.find(
    ({ process, table }) =>
      process.isAlive && [...table.values()].some(({ generation }) => generation === records.generation),
  );
  return edge && `${edge.process.name} keeps the routes of ${[...edge.table.keys()].join(", ")}`;
}

/** What `rm` misses on a node is left to the workers' clean-up. A store that lost writes may not know it as Baton's. */
export function leftoverNetworks({ world, records, losses }: Checker): string | undefined {
  const machine = world.machines.find((each) => records.nodeOf(each) && each.networks.size > 0);
  return machine && losses === 0
    ? `the network ${[...machine.networks.keys()].join(", ")} is left on ${machine.name}`
    : undefined;
}

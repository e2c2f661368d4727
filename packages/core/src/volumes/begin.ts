// Whether a backup, restore or move can be done. What is refused here has touched nothing.
import type { Node } from "../model/node.ts";
import type { EngineVolume, VolumeOperation } from "../model/volume.ts";
import { isOnHold } from "../recovery/marks.ts";
import { RefusedError } from "../refusals.ts";
import { obstacleToArriving, obstacleToLeaving } from "./destination.ts";
import type { VolumeOnNode, VolumeFacts } from "./listing.ts";
import { affectedBy, type Tied, tiedTo } from "./scope.ts";

export type VolumeRequest = { kind: "backup"; live: boolean } | { kind: "restore" } | { kind: "move"; to?: Node };

/** How long an operation waits for the API to confirm that its client is still there. */
export const CLIENT_LEASE_MS = 15_000;

/** Why an operation cannot copy these volumes as they are now, as a clause. */
export function containerInTheWay(
  { kind }: Pick<VolumeOperation, "kind">,
  volumes: EngineVolume[],
  { ignoresTasks }: { ignoresTasks: boolean },
): string | undefined {
  return volumes.flatMap(({ name, containers }) =>
    containers
      .filter(({ writes, isTask }) => (writes || kind !== "backup") && !(isTask && ignoresTasks))
      .map((container) => `the container ${container.name} uses ${name}. Stop it first`),
  )[0];
}

const notPlain = (volumes: EngineVolume[], node: Node): string | undefined =>
  volumes
    .filter(({ isPlain }) => !isPlain)
    .map(({ name }) => `${name} on ${node.name} has a driver or driver_opts, so its files are not Docker's own`)[0];

const foundOn = ({ found }: VolumeFacts, node: Node, names: string[]): EngineVolume[] =>
  (found.get(node.id) ?? []).filter(({ name }) => names.includes(name));

function obstacleOn(facts: VolumeFacts, tied: Tied, from: Node, to: Node): string | undefined {
  if (to.id === from.id) return `it is on ${to.name} already`;
  const there = foundOn(facts, to, tied.volumes);
  const unfinished = facts.operations.find(
    ({ kind, chores, volumes }) =>
      kind === "move" && (chores[to.id] ?? chores[from.id]) && volumes.some((name) => tied.volumes.includes(name)),
  );
  return (
    obstacleToArriving(facts, tied, from, to) ??
    (facts.found.has(to.id) ? undefined : `${to.name} does not answer`) ??
    (unfinished && "an earlier move is still being cleaned up. Try again in a moment") ??
    notPlain(there, to) ??
    containerInTheWay({ kind: "move" }, there, { ignoresTasks: false })
  );
}

/** With no node asked for, this takes the one with the fewest tasks among those that will do. */
function planMove(
  facts: VolumeFacts,
  { name, node }: VolumeOnNode,
  wanted: Node | undefined,
): Partial<VolumeOperation> {
  const refusal = (cause: string): Error => new RefusedError("volume-not-possible", { kind: "move", name, cause });
  const tied = tiedTo(facts, name, node);
  const obstacle = obstacleToLeaving(tied, node);
  if (obstacle) throw refusal(obstacle);
  const tasksOn = ({ id }: Node): number => facts.claims.reduce((sum, { nodes }) => sum + (nodes[id]?.tasks ?? 0), 0);
  const candidates = wanted
    ? [wanted]
    : facts.nodes.filter(({ id }) => id !== node.id).toSorted((a, b) => tasksOn(a) - tasksOn(b));
  const obstacles = candidates.map((to) => obstacleOn(facts, tied, node, to));
  const to = candidates[obstacles.indexOf(undefined)];
  if (!to) throw refusal(obstacles.slice(0, 10).join("; ") || "there is no other node");
  const volumes = tied.volumes.filter((volume) => foundOn(facts, node, [volume]).length > 0);
  const missing = tied.volumes.filter((volume) => !volumes.includes(volume));
  return { to: to.id, volumes, missing, displaced: foundOn(facts, to, volumes).map((volume) => volume.name) };
}

export function beginOperation(
  facts: VolumeFacts,
  id: string,
  volume: VolumeOnNode,
  request: VolumeRequest,
): VolumeOperation {
  const { now, generation } = facts;
  const { name, node, stacks, state } = volume;
  const { kind } = request;
  const refuse = (cause: string | undefined): void => {
    if (cause) throw new RefusedError("volume-not-possible", { kind, name, cause });
  };
  if (kind !== "backup" && state === "old-copy") refuse(`${node.name} has only an old copy of it`);
  // Nothing writes to an old copy.
  const live = request.kind === "backup" && (request.live || state === "old-copy");
  const operation: VolumeOperation = {
    id,
    kind,
    volume: name,
    volumes: [name],
    node: node.id,
    to: node.id,
    missing: [],
    displaced: [],
    live: live || undefined,
    generation,
    createdAt: now,
    phase: live ? "sending" : "copying",
    stacks,
    suspended: [],
    chores: {},
    holds: 0,
    attempts: 0,
    bytes: 0,
    clientUntil: kind === "move" ? undefined : now + CLIENT_LEASE_MS,
    ...(request.kind === "move" && planMove(facts, volume, request.to)),
  };
  if (live) return operation;

  const found = foundOn(facts, node, operation.volumes);
  if (kind !== "backup") refuse(notPlain(found, node));
  refuse(containerInTheWay(operation, found, { ignoresTasks: true }));
  const onHold = affectedBy(facts, operation, node).find((service) => isOnHold(service, generation));
  if (onHold) throw new RefusedError("on-hold", { name: onHold.stack });
  return { ...operation, chores: { [operation.to]: "prepare" } };
}

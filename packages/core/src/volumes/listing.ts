import { isOwnName } from "../access/ownership.ts";
import type { Node } from "../model/node.ts";
import type { Service } from "../model/service.ts";
import type { OwnedNames } from "../model/token.ts";
import { copyName, type EngineVolume, isUnderWay, type VolumeOperation } from "../model/volume.ts";
import { RefusedError } from "../refusals.ts";
import { isOldCopy } from "./moved.ts";
import { usersOf, type VolumeCluster } from "./scope.ts";
import { pinnedVolumes } from "./users.ts";

export const volumeStates = ["in-use", "unused", "old-copy", "copying"] as const;

/** One volume on one node. */
export interface VolumeOnNode {
  name: string;
  node: Node;
  state: (typeof volumeStates)[number];
  /** Its own name, or for a copy under another name that of the original. */
  original: string;
  users: Service[];
  stacks: string[];
  isPinned: boolean;
  /** Unset if its node does not answer. */
  found?: EngineVolume;
  operation?: VolumeOperation;
}

export interface VolumeFacts extends VolumeCluster {
  ownedNames: OwnedNames[];
  operations: VolumeOperation[];
  /** By node id, for the nodes that answered. */
  found: Map<string, EngineVolume[]>;
}

function describe(facts: VolumeFacts, node: Node, name: string, found?: EngineVolume): VolumeOnNode {
  const { nodes, ownedNames } = facts;
  const original = found?.copyOf ?? name;
  const isOld = original !== name || isOldCopy(nodes, name, node);
  const operation = facts.operations.find(
    (one) =>
      isUnderWay(one) &&
      [one.node, one.to].includes(node.id) &&
      one.volumes.some((volume) => volume === name || copyName(one, volume) === name),
  );
  const isCopying =
    isOld && operation?.to === node.id && operation.volumes.includes(name) === (operation.kind === "move");
  const users = isOld ? [] : usersOf(facts, name, node);
  const pins = facts.pins.filter((pin) => pinnedVolumes(pin, node).includes(original));
  const owners = ownedNames.filter(
    ({ volume, service }) => volume.includes(original) || pins.some((pin) => service.includes(pin.service)),
  );
  return {
    name,
    node,
    state: isCopying ? "copying" : isOld ? "old-copy" : users.length > 0 ? "in-use" : "unused",
    original,
    users,
    stacks: [...new Set([...users, ...owners].map(({ stack }) => stack))],
    isPinned: !isOld && pins.some((pin) => pin.node === node.id),
    found,
    operation,
  };
}

/** An old copy's mark outlives `docker volume rm`, and keeps tasks off the node until `baton volume rm` removes it. */
const deletedOldCopies = ({ movedVolumes = {} }: Node, found: EngineVolume[]): EngineVolume[] =>
  Object.keys(movedVolumes)
    .filter((name) => !found.some((volume) => volume.name === name))
    .map((name) => ({ name, labels: {}, isPlain: true, containers: [] }));

/** The volumes that a stack uses or has used, and Baton's copies of them. Of a silent node, those that are on record. */
export function listVolumes(facts: VolumeFacts): VolumeOnNode[] {
  return facts.nodes.flatMap((node) => {
    const found = facts.found.get(node.id);
    const pinned = facts.pins.filter((pin) => pin.node === node.id).flatMap((pin) => pinnedVolumes(pin, node));
    const recorded = new Set([...pinned, ...Object.keys(node.movedVolumes ?? {})]);
    const all = found
      ? [...found, ...deletedOldCopies(node, found)].map((volume) => describe(facts, node, volume.name, volume))
      : [...recorded].map((name) => describe(facts, node, name));
    return all.filter(({ name, stacks, state }) => stacks.length > 0 || recorded.has(name) || state !== "unused");
  });
}

/** The one that a command means: the real one, unless `node` or the name itself picks a copy. */
export function chooseVolume(all: VolumeOnNode[], name: string, node: Node | undefined): VolumeOnNode {
  const named = all.filter((one) => one.name === name && (!node || one.node.id === node.id));
  if (named.length === 0) throw new RefusedError("no-such-volume", { name, node: node?.name });
  const best = volumeStates
    .map((state) => named.filter((one) => one.state === state))
    .find(({ length }) => length > 0)!;
  if (best.length > 1)
    throw new RefusedError("volume-on-several-nodes", { name, nodes: best.map((one) => one.node.name) });
  const chosen = best[0]!;
  refuseIfBusy(chosen);
  if (chosen.state === "old-copy" && chosen.original === name && !node)
    throw new RefusedError("volume-only-old-copy", { name, node: chosen.node.name });
  return chosen;
}

function refuseIfBusy({ name, node, found, operation }: VolumeOnNode): void {
  if (operation) throw new RefusedError("volume-busy", { name, kind: operation.kind });
  if (!found) throw new RefusedError("volume-node-away", { name, node: node.name });
}

/** Guarantee 8: while a service mounts the volume, only its old copies go. */
export function chooseForRemoval(
  all: VolumeOnNode[],
  name: string,
  node: Node | undefined,
  isOldOnly: boolean,
): VolumeOnNode[] {
  const named = all.filter((one) => [one.name, one.original].includes(name) && (!node || one.node.id === node.id));
  if (named.length === 0) throw new RefusedError("no-such-volume", { name, node: node?.name });
  const services = [...new Set(named.flatMap(({ users }) => users.map((user) => user.name)))];
  const chosen = isOldOnly || services.length > 0 ? named.filter(({ state }) => state === "old-copy") : named;
  [...named.filter(({ operation }) => operation), ...chosen].forEach(refuseIfBusy);
  if (chosen.length === 0 && !isOldOnly) throw new RefusedError("volume-in-use", { name, services });
  return chosen;
}

/** Whether it has the name of one of its stacks, so that a deploy token needs no grant for it. */
export const isOwnVolume = ({ original, stacks, found }: VolumeOnNode, ownedNames: OwnedNames[]): boolean =>
  found?.isPlain === true && stacks.some((stack) => isOwnName(ownedNames, stack, "volume", original));

import type { Node } from "../model/node.ts";
import { hasReached, isReady, type Task, type Wiring } from "../model/task.ts";
import type { Template } from "../model/template.ts";
import { describeConstraint, unmetConstraint } from "../placement/constraints.ts";
import { isSharedVolume, localData } from "../placement/data.ts";
import { unmetPlatform } from "../placement/platform.ts";
import { isOlderThanData } from "./data-version.ts";
import type { Pass } from "./pass.ts";
import { pinOf } from "./pins.ts";

/** Why the file rules a node out. */
export function unfitness({ spec }: Pass, node: Node): string | undefined {
  const constraint = unmetConstraint(node, spec.placement.constraints);
  if (constraint) return `does not meet ${describeConstraint(constraint)}`;
  if (spec.imageNodes && !spec.imageNodes.includes(node.id)) {
    return `lacks the image ${spec.template.image}, which is in no registry`;
  }
  return undefined;
}

/** A ready task shows that its node emulates the platform, so it stays until it is replaced for another cause. */
function foreignPlatform(pass: Pass, slot: string, node: Node): string | undefined {
  const { platform } = pass.spec.template.options;
  if (!platform) return undefined;
  if (pass.tasksIn(slot).some((task) => task.node === node.id && isReady(task) && !isOutdated(pass, task)))
    return undefined;
  const candidates = pass.input.nodes.filter((one) => !one.removing && !unfitness(pass, one));
  return unmetPlatform(node, [platform], candidates) && `is ${node.engine.os}/${node.engine.arch}, not ${platform}`;
}

const homes = new WeakMap<Pass, { node: Node | undefined }>();

/**
 * The node of a group that bridge networks tie together. All its services work out the same one: where its
 * data is, else where most of its tasks are. With none, the first task to be placed decides.
 */
function homeOfGroup(pass: Pass): Node | undefined {
  const { group } = pass.target;
  if (!group) return undefined;
  const known = homes.get(pass);
  if (known) return known.node;
  const { nodes, claims, pins, service } = pass.input;
  const members = [service.name, ...group.services];
  const fit = nodes.filter((node) => !groupObjection(pass, node)).toSorted((a, b) => (a.id < b.id ? -1 : 1));
  const slotsOn = ({ id }: Node): number =>
    claims.reduce((sum, claim) => sum + (members.includes(claim.service) ? (claim.nodes[id]?.tasks ?? 0) : 0), 0) +
    [...pass.tasksBySlot.values()].filter((tasks) => tasks.some((task) => task.node === id && !task.abandoned)).length;
  const node =
    fit.find(({ id }) => pins.some((pin) => pin.node === id && members.includes(pin.service))) ??
    fit
      .filter(
        (candidate) => candidate.availability === "active" && candidate.state !== "lost" && slotsOn(candidate) > 0,
      )
      .toSorted((a, b) => slotsOn(b) - slotsOn(a))[0];
  if (node) homes.set(pass, { node });
  return node;
}

function groupObjection(pass: Pass, node: Node): string | undefined {
  const { group } = pass.target;
  if (!group) return undefined;
  const { nodes, pins, service } = pass.input;
  const fits = (one: Node): boolean =>
    !unmetConstraint(one, group.constraints) && (group.nodes?.includes(one.id) ?? true);
  // Data outranks a platform, which the node may be emulating.
  const isForeign =
    group.platforms !== undefined &&
    unmetPlatform(node, group.platforms, nodes.filter(fits)) !== undefined &&
    !pins.some((pin) => pin.node === node.id && [service.name, ...group.services].includes(pin.service));
  if (fits(node) && !isForeign) return undefined;
  return `cannot run all of ${group.services.join(", ")}, which share a bridge network with it`;
}

/** The nodes on which other services keep a volume that this one mounts too, or the data that it takes over. */
function nodesWithSharedVolume(pass: Pass, slot: string): Node[] {
  const { service, pins, nodes } = pass.input;
  const volumes = localData(pass.spec.template, service.name, slot).filter(isSharedVolume);
  const { takesOverFrom = [] } = pass.target;
  if (volumes.length + takesOverFrom.length === 0) return [];
  const inherited = pins.filter((pin) => takesOverFrom.includes(pin.service) && pin.slot === slot);
  const sharing =
    inherited.length > 0
      ? inherited
      : pins.filter((pin) => pin.service !== service.name && pin.data.some((data) => volumes.includes(data)));
  return nodes.filter((node) => sharing.some((pin) => pin.node === node.id) && !unfitness(pass, node));
}

/** Why a slot's task should not be on a node, even if it is there now. */
export function misfit(pass: Pass, slot: string, node: Node): string | undefined {
  if (node.removing) return "is being removed";
  const unfit = unfitness(pass, node);
  if (unfit) return unfit;
  if (pass.spec.mode === "global")
    return node.availability === "drain" ? "is drained" : foreignPlatform(pass, slot, node);

  // Guarantee 8: data outranks a drain, since a task that moved would start without it.
  const pin = pinOf(pass, slot);
  if (pin) return pin.node === node.id ? undefined : `does not have the slot's data (${pin.data.join(", ")})`;
  const sharing = nodesWithSharedVolume(pass, slot);
  if (sharing.length > 0) return sharing.includes(node) ? undefined : "does not have the volume that it shares";

  const home = homeOfGroup(pass);
  if (home === node) return undefined;
  if (home) return `is not ${home.name}, where its bridge network is (see: baton network enable)`;
  return node.availability === "drain"
    ? "is drained"
    : pass.target.group
      ? groupObjection(pass, node)
      : foreignPlatform(pass, slot, node);
}

/** Why a node cannot be given a new task of this slot. */
export function objection(pass: Pass, slot: string, template: Template, node: Node): string | undefined {
  const unfit = misfit(pass, slot, node);
  if (unfit) return unfit;
  if (node.state !== "ready") return `is ${node.state}`;
  if (node.surveyed !== pass.input.generation) return "has not listed its containers yet";
  if (template.networking && template.networking !== "bridge" && !node.overlay) {
    return `has not joined the overlay network${node.overlayProblem ? ` (${node.overlayProblem})` : ""}`;
  }
  return undefined;
}

export function wiringFor({ target }: Pass, template: Template, node: Node): Wiring {
  const loopback = node.engine.routableContainers ? undefined : "127.0.0.1";
  return {
    publishOn: template.routedPorts.length > 0 ? (node.address ?? loopback) : undefined,
    movesNames: target.hasPeers && !target.spec.job && template.networks.length > 0,
  };
}

/** A task made before its node had this address is out of reach for edges on other hosts. */
function isOutOfReach(pass: Pass, task: Task, node: Node): boolean {
  const isNeeded = task.template.routedPorts.length > 0 && pass.input.edges.some(({ host }) => host !== node.host);
  return isNeeded && node.address !== undefined && task.wiring.publishOn !== node.address;
}

export const isOutdated = (pass: Pass, task: Task): boolean => task.revision !== pass.target.revision;

/** A job that has begun may be half-way through a migration. Only a later version ends it, after `progress_deadline`. */
function isLeftToFinish(pass: Pass, task: Task): boolean {
  if (!task.job || !hasReached(task, "starting")) return false;
  if (!isOutdated(pass, task)) return true;
  const deadline = (task.startedAt ?? task.createdAt) + pass.spec.progressDeadlineMs;
  if (pass.now < deadline) pass.wakeBy(deadline);
  return pass.now < deadline;
}

/** Every cause of a replacement, so that all of them go through the one budget. */
export function causeToReplace(pass: Pass, task: Task): string | undefined {
  const node = pass.node(task.node)!;
  if (node.state === "lost") return `${node.name} was lost`;
  if (isLeftToFinish(pass, task)) return undefined;
  if (isOutdated(pass, task) && !pass.halted) return `replaced by release ${pass.target.release}`;
  if (!hasReached(task, "starting") && isOutdated(pass, task) && isOlderThanData(pass, task))
    return "a newer version was ready on its data";
  // It has its predecessor's address, so the two cannot run together.
  if (task.inherited && task.desired === "prepared" && pass.startsFirst) return "the order is now start-first";
  const unfit = misfit(pass, task.slot, node);
  if (unfit) return `${node.name} ${unfit}`;
  return isOutOfReach(pass, task, node) ? `${node.name} has a new address` : undefined;
}

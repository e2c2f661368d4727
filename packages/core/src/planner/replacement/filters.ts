// Placement filters. Each returns why it rejects a node, as a clause that follows the node's name, or nothing.
import type { Node } from "../../model/node.ts";
import { isReady } from "../../model/task.ts";
import type { Template } from "../../model/template.ts";
import { describeConstraint, unmetConstraint } from "../../placement/constraints.ts";
import { isSharedVolume, localData } from "../../placement/data.ts";
import { closestPlatform, platformOf, unmetPlatform } from "../../placement/platform.ts";
import { isResynced } from "../../recovery/marks.ts";
import { movedVolumeRejection } from "../../volumes/moved.ts";
import { isOutdated, type PassView } from "../pass.ts";
import { pinOf } from "../slots/pins.ts";

/** The service's own constraints and image. */
export function specRejection({ spec }: Pick<PassView, "spec">, node: Node): string | undefined {
  const constraint = unmetConstraint(node, spec.placement.constraints);
  if (constraint) return `does not meet ${describeConstraint(constraint)}`;
  if (spec.imageNodes && !spec.imageNodes.includes(node.id)) {
    return `lacks the image ${spec.template.image}, which is in no registry`;
  }
  if (spec.imagePlatforms && !closestPlatform(node, spec.imagePlatforms))
    return `is ${platformOf(node.engine)}, for which ${spec.template.image} was not shipped; deploy again`;
  if (spec.livePaths && spec.livePaths.node !== node.id) return "lacks the project's files, which are mounted live";
  return undefined;
}

/** A ready task shows that its node emulates the platform, so it stays until it is replaced for another cause. */
function platformRejection(pass: PassView, slot: string, node: Node): string | undefined {
  const { platform } = pass.spec.template.options;
  if (!platform) return undefined;
  if (pass.tasksIn(slot).some((task) => task.node === node.id && isReady(task) && !isOutdated(pass, task)))
    return undefined;
  const candidates = pass.input.nodes.filter((one) => !one.removing && !specRejection(pass, one));
  return unmetPlatform(node, [platform], candidates) && `is ${node.engine.os}/${node.engine.arch}, not ${platform}`;
}

const groupNodes = new WeakMap<PassView, { node: Node | undefined }>();

/**
 * Services that share a bridge network must run on one node. Each of them computes the same one: where the group's data
 * is, else where most of its tasks are. If it has neither, the first task to be placed decides.
 */
function nodeOfGroup(pass: PassView): Node | undefined {
  const { group } = pass.target;
  if (!group) return undefined;
  const known = groupNodes.get(pass);
  if (known) return known.node;
  const { nodes, claims, pins, service } = pass.input;
  const members = [service.name, ...group.services];
  const fit = nodes.filter((node) => !groupRejection(pass, node)).toSorted((a, b) => (a.id < b.id ? -1 : 1));
  const slotsOn = ({ id }: Node): number =>
    claims.reduce((sum, claim) => sum + (members.includes(claim.service) ? (claim.nodes[id]?.tasks ?? 0) : 0), 0) +
    [...pass.tasksBySlot.values(), ...pass.runs.map((run) => [run])].filter((tasks) =>
      tasks.some((task) => task.node === id && !task.abandoned),
    ).length;
  const node =
    fit.find(({ id }) => pins.some((pin) => pin.node === id && members.includes(pin.service))) ??
    fit
      .filter(
        (candidate) => candidate.availability === "active" && candidate.state !== "lost" && slotsOn(candidate) > 0,
      )
      .toSorted((a, b) => slotsOn(b) - slotsOn(a))[0];
  if (node) groupNodes.set(pass, { node });
  return node;
}

function groupRejection(pass: PassView, node: Node): string | undefined {
  const { group } = pass.target;
  if (!group) return undefined;
  const { nodes, pins, service } = pass.input;
  const fits = (one: Node): boolean =>
    !unmetConstraint(one, group.constraints) && (group.nodes?.includes(one.id) ?? true);
  // A node with the group's data is accepted whatever its platform, since it may be emulating the right one.
  const isForeign =
    group.platforms !== undefined &&
    unmetPlatform(node, group.platforms, nodes.filter(fits)) !== undefined &&
    !pins.some((pin) => pin.node === node.id && [service.name, ...group.services].includes(pin.service));
  if (fits(node) && !isForeign) return undefined;
  return `cannot run all of ${group.services.join(", ")}, which share a bridge network with it`;
}

/** The nodes on which other services keep a volume that this one mounts too, or the data that it takes over. */
function nodesWithSharedVolume(pass: PassView, slot: string): Node[] {
  const { service, pins, nodes } = pass.input;
  const volumes = localData(pass.spec.template, service.name, slot).filter(isSharedVolume);
  const { takesOverFrom = [] } = pass.target;
  if (volumes.length + takesOverFrom.length === 0) return [];
  const inherited = pins.filter((pin) => takesOverFrom.includes(pin.service) && pin.slot === slot);
  const sharing =
    inherited.length > 0
      ? inherited
      : pins.filter((pin) => pin.service !== service.name && pin.data.some((data) => volumes.includes(data)));
  return nodes.filter((node) => sharing.some((pin) => pin.node === node.id) && !specRejection(pass, node));
}

/** Whether a slot's task may be on a node. A task that is on a rejected node is moved. */
export function slotRejection(pass: PassView, slot: string, node: Node): string | undefined {
  if (node.removing) return "is being removed";
  const rejection = specRejection(pass, node) ?? movedVolumeRejection(pass, slot, node);
  if (rejection) return rejection;
  if (pass.spec.mode === "global")
    return node.availability === "drain" ? "is drained" : platformRejection(pass, slot, node);

  // Guarantee 8: a pinned task stays even on a drained node, since elsewhere it would start without its data.
  const pin = pinOf(pass, slot);
  if (pin) return pin.node === node.id ? undefined : `does not have the slot's data (${pin.data.join(", ")})`;
  const sharing = nodesWithSharedVolume(pass, slot);
  if (sharing.length > 0) return sharing.includes(node) ? undefined : "does not have the volume that it shares";

  const groupNode = nodeOfGroup(pass);
  if (groupNode === node) return undefined;
  if (groupNode) return `is not ${groupNode.name}, where its bridge network is (see: baton network enable)`;
  return node.availability === "drain"
    ? "is drained"
    : pass.target.group
      ? groupRejection(pass, node)
      : platformRejection(pass, slot, node);
}

/** Whether a node can take a new task of this slot now. */
export function newTaskRejection(pass: PassView, slot: string, template: Template, node: Node): string | undefined {
  const rejection = slotRejection(pass, slot, node);
  if (rejection) return rejection;
  if (node.state !== "ready") return `is ${node.state}`;
  if (!isResynced(node, pass.input.generation)) return "has not listed its containers yet";
  if (template.networking && template.networking !== "bridge" && !node.overlay) {
    return `has not joined the overlay network${node.overlayProblem ? ` (${node.overlayProblem})` : ""}`;
  }
  return undefined;
}

import { digest } from "../../digest.ts";
import type { Node } from "../../model/node.ts";
import type { NodeClaim } from "../../model/service.ts";
import { mayBeOneShot } from "../../model/spec.ts";
import { type Connectivity, hasReached, isCanarySlot, type Task, type Version } from "../../model/task.ts";
import { Template } from "../../model/template.ts";
import { addClaim, claimsByNode, emptyClaim, fixedHostPorts, sumClaims } from "../../placement/claims.ts";
import { localData } from "../../placement/data.ts";
import { place } from "../../placement/place.ts";
import { isRebuiltFromLabels } from "../../recovery/marks.ts";
import { isOlderThanData } from "../data-version.ts";
import { newTaskRejection } from "./filters.ts";
import type { Pass, PassView } from "../pass.ts";
import { pinToData } from "../slots/pins.ts";
import { restartTime } from "../failures/restart-policy.ts";
import { carryRestarts } from "../failures/restarts.ts";

/** This planner is not woken when another service frees room, so a slot without a node polls. */
const PLACEMENT_RETRY_MS = 2000;

/** While a rollout is halted, each slot keeps its version, unless a newer one was ready on its data. */
export function versionFor(pass: PassView, slot: string, predecessor: Task | undefined): Version {
  const { target } = pass;
  const own = predecessor && !isRebuiltFromLabels(predecessor) ? predecessor : target.stable;
  const kept = own && isOlderThanData(pass, own) ? pass.dataVersion : own;
  const { release, revision, template, job, ingress } = (pass.halted && !isCanarySlot(slot) && kept) || {
    ...target,
    ...target.spec,
  };
  return { release, revision, template, job, ingress };
}

/** Summing visits every task of the cluster, so it is done once for all the slots that a pass fills. */
const sums = new WeakMap<PassView, Record<string, NodeClaim>>();

/**
 * What is taken on each node, besides this service's other slots. Under start-first, that includes the reservations of
 * the task that is being replaced.
 */
function takenByOthers(pass: PassView, slot: string): Record<string, NodeClaim> {
  if (!sums.has(pass)) sums.set(pass, sumClaims(pass.input.claims));
  if (!pass.startsFirst) return sums.get(pass)!;
  const taken = { ...sums.get(pass) };
  for (const [node, claim] of Object.entries(claimsByNode([pass.wantedIn(slot)], false))) {
    const sum = { ...claim, tasks: 0, hostPorts: [] };
    addClaim(sum, taken[node] ?? emptyClaim());
    taken[node] = sum;
  }
  return taken;
}

/** Places the slot's next task, or explains why no node will do. */
export function addTask(pass: Pass, slot: string): Task | undefined {
  const { service, nodes, nonce } = pass.input;
  const state = pass.slots.get(slot) ?? { failures: [] };
  const earlier = pass.tasksIn(slot).filter((task) => !task.abandoned || pass.halted);
  const predecessor = earlier.findLast((task) => hasReached(task, "starting")) ?? earlier.at(-1);
  const version = versionFor(pass, slot, predecessor);
  const { template } = version;
  const otherSlots = [...pass.tasksBySlot].filter(([name]) => name !== slot).map(([, tasks]) => tasks);
  // Services that have not joined the overlay yet reach it only on this node.
  const leavesBridges = predecessor?.template.networking === "bridge" && template.networking === "both";

  const spreads = pass.restart?.state === "rolling" && pass.restart.spread;

  const placed = place({
    template,
    placement: pass.spec.placement,
    nodes: pass.spec.mode === "global" ? nodes.filter(({ id }) => id === slot) : nodes,
    filter: (node) => newTaskRejection(pass, slot, template, node),
    own: claimsByNode(otherSlots, !pass.startsFirst),
    others: takenByOthers(pass, slot),
    // A slot that is moving counts only where it will end up.
    spreadBy: spreads
      ? claimsByNode(
          otherSlots.map((tasks) => tasks.slice(-1)),
          true,
        )
      : undefined,
    stay: (!pass.startsFirst && !spreads) || leavesBridges ? predecessor?.node : undefined,
    prefer: predecessor?.node,
    avoid: state.failedOn,
  });
  if ("rejections" in placed) {
    pass.explain({ code: "no-node", rejections: placed.rejections }, slot);
    pass.wakeBy(pass.now + PLACEMENT_RETRY_MS);
    return undefined;
  }

  const { node } = placed;
  const wiring = connectivityOf(pass, template, node);
  const mayOverlap = pass.startsFirst || isCanarySlot(slot);
  const keepsAddress = !mayOverlap && wiring.movesNames && predecessor?.node === node.id;
  const task: Task = {
    id: digest([service.name, slot, nonce]).slice(0, 12),
    stack: service.stack,
    service: service.name,
    slot,
    node: node.id,
    ...version,
    // A service that has once exited with 0 is a job from then on, so a release waits for it to finish.
    job: version.job || (mayBeOneShot(pass.spec) && state.completed !== undefined),
    wiring,
    monitorMs: pass.config.monitorMs,
    createdAt: pass.now,
    desired: "prepared",
    state: "pending",
    notBefore: restartTime(pass, state),
    restarts: carryRestarts(state, version.revision),
    inherited: keepsAddress ? (predecessor.addresses ?? predecessor.inherited) : undefined,
  };
  pass.add(task);
  pinToData(pass, task);
  pass.reliesOnOthers ||=
    pass.target.group !== undefined ||
    Object.values(template.reservations).some(Boolean) ||
    fixedHostPorts(template).length + localData(template, service.name, slot).length > 0;
  return task;
}

function connectivityOf({ target }: PassView, template: Template, node: Node): Connectivity {
  const loopback = node.engine.routableContainers ? undefined : "127.0.0.1";
  return {
    publishOn: template.routedPorts.length > 0 ? (node.address ?? loopback) : undefined,
    movesNames: target.hasPeers && !target.spec.job && template.networks.length > 0,
  };
}

import { digest } from "../digest.ts";
import type { NodeClaim } from "../model/service.ts";
import { mayBeOneShot } from "../model/spec.ts";
import { hasReached, isCanarySlot, type Task, type Version } from "../model/task.ts";
import { addClaim, claimsByNode, emptyClaim, fixedHostPorts, sumClaims } from "../placement/claims.ts";
import { localData } from "../placement/data.ts";
import { place } from "../placement/place.ts";
import { isOlderThanData } from "./data-version.ts";
import { objection, wiringFor } from "./eligibility.ts";
import type { Pass } from "./pass.ts";
import { pinToData } from "./pins.ts";
import { restartTime } from "./restart-policy.ts";

/** Room that another service frees wakes nobody, so a slot without a node looks again this often. */
const PLACEMENT_RETRY_MS = 2000;
const OBSTACLES_SHOWN = 10;

/** While a rollout is halted or its canary is on trial, each slot keeps the version that it has, if its data allows. */
function versionFor(pass: Pass, slot: string, predecessor: Task | undefined): Version {
  const { target } = pass;
  const own = predecessor && !predecessor.adopted ? predecessor : target.stable;
  const kept = own && isOlderThanData(pass, own) ? pass.dataVersion : own;
  const { release, revision, template, job, ingress } = (pass.halted && !isCanarySlot(slot) && kept) || {
    ...target,
    ...target.spec,
  };
  return { release, revision, template, job, ingress };
}

/** Summing visits every task of the cluster, so it is done once for all the slots that a pass fills. */
const sums = new WeakMap<Pass, Record<string, NodeClaim>>();

/** Under start-first the slot's present tasks keep their reservations, though they count for no spreading. */
function takenByOthers(pass: Pass, slot: string): Record<string, NodeClaim> {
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
  // Its peers may still know it only through a bridge.
  const leavesBridges = predecessor?.template.networking === "bridge" && template.networking === "both";

  const placed = place({
    template,
    placement: pass.spec.placement,
    nodes: pass.spec.mode === "global" ? nodes.filter(({ id }) => id === slot) : nodes,
    objection: (node) => objection(pass, slot, template, node),
    own: claimsByNode(otherSlots, !pass.startsFirst),
    others: takenByOthers(pass, slot),
    stay: !pass.startsFirst || leavesBridges ? predecessor?.node : undefined,
    prefer: predecessor?.node,
    avoid: state.failedOn,
  });
  if ("obstacles" in placed) {
    pass.explain(slot, `has no node: ${describeObstacles(placed.obstacles)}`);
    pass.wakeBy(pass.now + PLACEMENT_RETRY_MS);
    return undefined;
  }

  const { node } = placed;
  const wiring = wiringFor(pass, template, node);
  const mayOverlap = pass.startsFirst || isCanarySlot(slot);
  const keepsAddress = !mayOverlap && wiring.movesNames && predecessor?.node === node.id;
  const task: Task = {
    id: digest([service.name, slot, nonce]).slice(0, 12),
    stack: service.stack,
    service: service.name,
    slot,
    node: node.id,
    ...version,
    // What has run to its end before is waited for from now on, however long it takes.
    job: version.job || (mayBeOneShot(pass.spec) && state.completed !== undefined),
    wiring,
    monitorMs: pass.config.monitorMs,
    createdAt: pass.now,
    desired: "prepared",
    state: "pending",
    notBefore: restartTime(pass, state),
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

function describeObstacles(obstacles: string[]): string {
  if (obstacles.length === 0) return "there is none. Add one with: baton node add NAME ENDPOINT";
  const more = obstacles.length - OBSTACLES_SHOWN;
  return obstacles.slice(0, OBSTACLES_SHOWN).join("; ") + (more > 0 ? `; and ${more} more` : "");
}

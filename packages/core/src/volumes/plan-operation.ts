// The planner of a backup, restore or move. Until `switching`, whatever goes wrong leaves the volume as it was.
import { digest } from "../digest.ts";
import type { Node } from "../model/node.ts";
import { type Pin, rolloutOf, type Service } from "../model/service.ts";
import { isStopped } from "../model/suspension.ts";
import { canCancel, copyName, type VolumeOperation } from "../model/volume.ts";
import { describeReason } from "../reasons.ts";
import { isOnHold } from "../recovery/marks.ts";
import { obstacleToArriving, obstacleToLeaving } from "./destination.ts";
import { isOldCopy } from "./moved.ts";
import { affectedBy, tiedTo, type VolumeCluster } from "./scope.ts";
import { suspensionOf } from "./suspensions.ts";

/** How long a node that is not lost may fail to answer, while the services still run. */
const UNREACHABLE_MS = 30_000;
/** A service's progress does not wake this planner, and requests are held meanwhile. */
const HELD_POLL_MS = 25;
const POLL_MS = 500;
const MAX_HOLDS = 3;
const LOST_WRITES = "Redis lost writes";

export interface VolumePlan {
  operation: VolumeOperation;
  /** Set in the pass that completes a move: the pins that now belong to its target. */
  movedPins?: Pin[];
  wakeAt?: number;
}

class OperationPass {
  readonly cluster: VolumeCluster;
  readonly operation: VolumeOperation;
  readonly from: Node | undefined;
  readonly to: Node | undefined;
  readonly services: Service[];
  movedPins: Pin[] | undefined;

  constructor(cluster: VolumeCluster, operation: VolumeOperation) {
    this.cluster = cluster;
    this.operation = { ...operation, chores: { ...operation.chores }, waitingFor: undefined };
    this.from = this.node(operation.node);
    this.to = this.node(operation.to);
    this.services = this.from ? affectedBy(cluster, operation, this.from) : [];
  }

  node(id: string): Node | undefined {
    return this.cluster.nodes.find((node) => node.id === id && !node.removing);
  }

  get targets(): string {
    return digest(this.services.map(({ name, target }) => [name, target.serial, target.revision])).slice(0, 12);
  }

  get silentNode(): Node | undefined {
    return [this.from, this.to].find((node) => node?.state !== "ready");
  }

  set(changes: Partial<VolumeOperation>): void {
    Object.assign(this.operation, changes);
  }

  /** Lets the suspended services start again. */
  resume(phase: "copying" | "starting"): void {
    const { suspended } = this.operation;
    this.set({ phase, suspended: [], resumed: suspended, resumedAt: this.cluster.now });
  }
}

export function planVolumeOperation(cluster: VolumeCluster, before: VolumeOperation): VolumePlan {
  const pass = new OperationPass(cluster, before);
  const { operation } = pass;
  for (const id of Object.keys(operation.chores)) if (!pass.node(id)) abandonChore(pass, id);
  if (isOnHold(operation, cluster.generation)) endAfterLostWrites(pass);
  if (operation.phase !== "ended" && canCancel(operation)) operation.failure ??= causeToFail(pass);

  if (operation.failure && ["copying", "stopping", "stopped"].includes(operation.phase)) backOut(pass);
  if (operation.phase === "stopping" || operation.phase === "stopped") awaitStops(pass);
  else if (operation.phase === "copying") suspendWhenReady(pass);
  if (operation.phase === "stopped" && operation.copied === "whole") switchOver(pass);
  if (operation.phase === "switching") awaitSwitch(pass);
  if (operation.phase === "starting") awaitStarts(pass);
  if (operation.phase === "sending" && (operation.failure || operation.clientUntil === undefined))
    pass.set({ phase: "ended", chores: { [operation.node]: "discard" } });

  const { phase, waitingFor } = operation;
  const isHeld = (phase === "stopping" || phase === "starting") && !waitingFor;
  const wakeAt = phase === "ended" ? undefined : cluster.now + (isHeld ? HELD_POLL_MS : POLL_MS);
  return { operation, movedPins: pass.movedPins, wakeAt };
}

function abandonChore({ operation }: OperationPass, node: string): void {
  if (operation.chores[node] === "swap") operation.failure ??= "its node was removed";
  delete operation.chores[node];
}

/** Guarantee 7: the copy may have become the real one since this record was written, so it must not be removed. */
function endAfterLostWrites(pass: OperationPass): void {
  const { kind, node, phase, failure } = pass.operation;
  pass.set({
    generation: pass.cluster.generation,
    phase: "ended",
    attempt: undefined,
    suspended: [],
    chores: kind === "backup" ? { [node]: "discard" } : {},
    failure: phase === "ended" ? failure : LOST_WRITES,
  });
}

function causeToFail(pass: OperationPass): string | undefined {
  const { cluster, operation, from, to, silentNode } = pass;
  if (!from || !to) return "one of its nodes was removed";
  if ((operation.clientUntil ?? Infinity) < cluster.now) return "its client went away";
  if (operation.phase === "copying" && operation.holds >= MAX_HOLDS) return `it was interrupted ${MAX_HOLDS} times`;
  operation.unreachableSince = silentNode && (operation.unreachableSince ?? cluster.now);
  if (silentNode && (silentNode.state === "lost" || cluster.now > operation.unreachableSince! + UNREACHABLE_MS))
    return `${silentNode.name} does not answer`;
  if (!operation.live && isOldCopy(cluster.nodes, operation.volume, from)) return "it was moved meanwhile";
  if (operation.kind !== "move") return undefined;

  // A deploy may have changed what the services need.
  const tied = tiedTo(cluster, operation.volume, from);
  const known = [...operation.volumes, ...operation.missing];
  const added = tied.volumes.find((name) => !known.includes(name));
  if (added) return `a deploy has tied ${added} to it meanwhile`;
  const dropped = known.find((name) => !tied.volumes.includes(name));
  if (dropped) return `${dropped} is no longer tied to it`;
  return obstacleToLeaving(tied, from) ?? (silentNode ? undefined : obstacleToArriving(cluster, tied, from, to));
}

function backOut(pass: OperationPass): void {
  pass.resume("starting");
  pass.set({ attempt: undefined, chores: pass.to ? { [pass.to.id]: "discard" } : {} });
}

const isRollingOut = (service: Service): boolean =>
  service.target.removing === true ||
  (!isStopped(service) && !service.target.paused && (rolloutOf(service)?.state ?? "rolling") === "rolling");

/** No request is held until the copy is nearly whole and the services have what they need to start again. */
function suspendWhenReady(pass: OperationPass): void {
  const { operation, services, silentNode, targets } = pass;
  if (silentNode) return pass.set({ waitingFor: `${silentNode.name}, which does not answer` });
  if (Object.keys(operation.chores).length > 0) return;
  if (operation.kind === "move" && operation.fetchedFor !== targets)
    return pass.set({ fetchedFor: targets, chores: { [operation.to]: "fetch" } });
  if (!operation.copied) return;
  const rolling = services.find(isRollingOut);
  if (rolling) return pass.set({ waitingFor: `the rollout of ${rolling.name}` });
  pass.set({
    phase: "stopping",
    holds: operation.holds + 1,
    targets,
    suspended: services.map(({ name }) => name),
    suspendedAt: pass.cluster.now,
  });
}

function awaitStops(pass: OperationPass): void {
  const { operation, services, silentNode } = pass;
  const hasStopped = (service: Service): boolean => {
    const report = service.status?.suspension;
    return suspensionOf(service, operation)?.active === true && report?.stopped === true && !report.obstacle;
  };
  const haveStopped = services.every(hasStopped);
  // A copy that begins anew unsets `copied`. The services do not wait for that, nor for a node or a deploy.
  const isOutdated = !operation.copied || operation.targets !== pass.targets;
  if (silentNode || isOutdated || (operation.phase === "stopped" && !haveStopped)) {
    // The copiers end with their last pass, and with their connection.
    const hasCopyEnded = operation.phase === "stopped" || silentNode !== undefined;
    if (hasCopyEnded && operation.kind !== "restore" && operation.copied)
      pass.set({ attempt: undefined, copied: undefined });
    return pass.resume("copying");
  }
  if (haveStopped) return pass.set({ phase: "stopped" });
  const blocked = services.find(({ status }) => status?.suspension?.obstacle);
  if (!blocked) return;
  const reason = describeReason(blocked.status!.suspension!.obstacle!).replace(/\.$/, "");
  pass.set({ waitingFor: `${blocked.name}, which ${reason}`, suspendedAt: pass.cluster.now });
}

function switchOver(pass: OperationPass): void {
  const { kind, node, to, volume } = pass.operation;
  pass.set({ attempt: undefined });
  if (kind === "backup") return pass.resume("starting");
  pass.set({ phase: "switching", chores: kind === "move" ? { [node]: "mark", [to]: "mark" } : { [node]: "swap" } });
  if (kind === "move") pass.movedPins = tiedTo(pass.cluster, volume, pass.from!).pins;
}

/** A move's services do not wait for a node that fails now. It gets its mark when it is back. */
function awaitSwitch(pass: OperationPass): void {
  const { kind, chores, failure } = pass.operation;
  const isAwaited = (id: string): boolean =>
    kind === "restore" ? chores[id] !== "discard" : pass.node(id)!.state === "ready";
  if (Object.keys(chores).some(isAwaited))
    return pass.set({ waitingFor: pass.silentNode && `${pass.silentNode.name}, which does not answer` });
  pass.set({ isSwitched: !failure });
  pass.resume("starting");
}

function awaitStarts(pass: OperationPass): void {
  const { cluster, operation } = pass;
  const { kind, resumed = [], resumedAt = 0, isSwitched } = operation;
  const services = cluster.services.filter(
    (one) => resumed.includes(one.name) && !one.target.removing && !isStopped(one),
  );
  const slotsOf = (service: Service): Service["slots"][string][] => Object.values(service.slots);
  const awaited = services.filter(
    (service) =>
      suspensionOf(service, operation) ??
      slotsOf(service).some((slot) => slot.suspended || slot.resumedAt !== undefined),
  );
  const isOverdue = ({ target }: Service): boolean => cluster.now >= resumedAt + target.spec.progressDeadlineMs;
  const broken =
    awaited.find((one) => slotsOf(one).some(({ failures }) => failures.some((at) => at >= resumedAt))) ??
    services.find((one) => isOverdue(one) && !one.status?.ready && !one.target.spec.job);
  const isNodeLost = ((isSwitched ? pass.to : pass.from)?.state ?? "lost") === "lost";
  if (awaited.length > 0 && !broken && !isNodeLost) {
    // A slow start is no reason to look this often for minutes.
    if (cluster.now > resumedAt + 20 * POLL_MS) operation.waitingFor = `${awaited[0]!.name} to be ready`;
    return;
  }
  const down = broken ?? awaited[0];
  if (down && isSwitched) operation.failure = `${down.name} is not ready. See: baton why ${down.name}`;
  if (!down && services.length > 0) operation.heldMs = cluster.now - operation.suspendedAt!;
  operation.phase = kind === "backup" ? "sending" : "ended";
}

/** Why it failed, and what that leaves. */
export function describeFailure(operation: VolumeOperation): string | undefined {
  const { kind, volume, failure, isSwitched, isInDoubt } = operation;
  if (failure === undefined) return undefined;
  if (failure === LOST_WRITES) return `The ${kind} of ${volume} ended, since ${failure}. See: baton volume ls`;
  if (isSwitched) return `${volume} was ${kind}d, but ${failure}`;
  const needsRoom = kind === "backup" && failure.endsWith("disk is full");
  const advice = needsRoom ? " A backup needs room there for a copy of the volume, unless it is --live." : "";
  const state = isInDoubt
    ? `It may have taken effect, so check the volume. The other files stay as ${copyName(operation, volume)}.`
    : "The volume is as it was.";
  return `The ${kind} of ${volume} failed: ${failure.replace(/\.$/, "")}. ${state}${advice}`;
}

// The one verdict on a service or a stack. The CLI, the dashboard and the metrics show it, and judge nothing themselves.
import type * as model from "@baton/core";
import { hasIngress, outcomeOfRelease, type ReasonCode } from "@baton/core";
import type { Census } from "@baton/store";
import { Health, type Service, type Stack } from "../schemas/resources.ts";
import { timeOf } from "./basics.ts";
import { viewReasons } from "./reasons.ts";

type Level = Health["level"];

/** What the records say, before it is judged. */
export type ServiceFacts = Omit<Service, "health">;
export type StackFacts = Omit<Stack, "health">;

export interface Circumstances {
  census: Census;
  /** Unset for a new service that its release has yet to reach. */
  record?: model.Service;
  /** From `failedRelease`. */
  failed?: model.Release;
}

/** The level of a state, where nothing more is known against it. */
const levels: Record<Service["state"], Level> = {
  ready: "ok",
  completed: "ok",
  scheduled: "ok",
  asleep: "idle",
  stopped: "idle",
  stopping: "busy",
  suspended: "busy",
  starting: "busy",
  restarting: "busy",
  running: "busy",
  waiting: "busy",
  updating: "busy",
  scaling: "busy",
  removing: "busy",
  restoring: "busy",
  "rolling-back": "warning",
  degraded: "warning",
  paused: "warning",
  unknown: "unknown",
  failed: "problem",
  "on-hold": "problem",
};

/** A service with one of these reasons does not get better by waiting, even if it is in the middle of a change. */
const blockers: ReasonCode[] = ["no-node", "no-eligible-node", "stranded-on-node", "not-restarted", "port-failed"];

const reasonWith = ({ reasons, reasonDetails }: ServiceFacts, ...codes: ReasonCode[]): string | undefined =>
  reasons[reasonDetails.findIndex(({ code }) => codes.includes(code as ReasonCode))];

const messageOf = (release: model.Release): string => outcomeOfRelease(release, []).message;

/** The stack's newest release, if it has failed and no deploy has followed. */
export function failedRelease(stack: model.Stack, newest: model.Release | undefined): model.Release | undefined {
  const hasFailed = newest?.state === "rolled-back" || newest?.state === "paused" || newest?.state === "failed";
  return hasFailed && stack.acknowledged !== newest.number ? newest : undefined;
}

/** Only a worker writes the records, and only a worker would notice a dead edge, so their absence is added here. */
function withAbsences(service: ServiceFacts, { census, record }: Circumstances): ServiceFacts {
  const { state, replicas } = service;
  if (state === "on-hold") return service;
  if (census.workersSilentSince !== undefined) {
    const reasons = viewReasons([{ code: "no-worker", since: timeOf(census.workersSilentSince) }], service);
    return { ...service, ...reasons, state: state === "ready" && replicas.ready > 0 ? "unknown" : state };
  }
  const needsEdge = record && hasIngress(record.target.spec) && (replicas.ready > 0 || state === "asleep");
  if (!needsEdge || census.hasEdge || reasonWith(service, "no-edge")) return service;
  return { ...service, ...viewReasons([{ code: "no-edge" }], service) };
}

/** Whether the automatic rollback of this release took the service back, or had to leave it on its data. */
function rollbackLabel({ record, failed }: Circumstances): string | undefined {
  if (failed?.state !== "rolled-back" || !record) return undefined;
  const { target, rollout, dataVersion } = record;
  if (target.release === failed.number && dataVersion?.release === failed.number) return "not-rolled-back";
  return target.skipJobs && rollout && rollout.startedAt >= failed.createdAt ? "rolled-back" : undefined;
}

function judgeService(service: ServiceFacts, circumstances: Circumstances): Health {
  const { name, state, replicas, reasons } = service;
  const { record, failed } = circumstances;
  const reason = reasons[0] ?? (state === "failed" ? record?.rollout?.failure : undefined);
  const isEmpty = replicas.ready + replicas.completed === 0;
  if (state === "on-hold") return { level: "problem", label: state, reason };
  if (state === "stopped") return { level: "idle", label: state, reason: `To start it: baton start ${name}` };

  const doubt = reasonWith(service, "no-worker") ?? (isEmpty ? reasonWith(service, "node-unreachable") : undefined);
  if (doubt) return { level: "unknown", label: "unknown", reason: doubt };
  for (const label of ["crash-loop", "wake-failed", "no-edge", "middleware-missing"] as const) {
    const cause = reasonWith(service, label);
    if (cause) return { level: "problem", label, reason: cause };
  }
  const blocker = reasonWith(service, ...blockers);
  const isDown = isEmpty && (blocker || ((state === "degraded" || state === "paused") && replicas.wanted > 0));
  if (isDown && state !== "failed") return { level: "problem", label: "down", reason: blocker ?? reason };

  const recovery = state === "degraded" && replicas.ready >= replicas.wanted && reasonWith(service, "recovering");
  if (recovery) return { level: "warning", label: "recovering", reason: recovery };

  const level = levels[state];
  const maintenance = reasonWith(service, "maintenance");
  if (maintenance && (level === "ok" || level === "idle"))
    return { level: "warning", label: "maintenance", reason: maintenance };
  if (level === "busy" && blocker) return { level: "warning", label: state, reason: blocker };
  if (level === "busy" || level === "idle") return { level, label: state };
  if (level !== "ok") return { level, label: state, reason: reason ?? (failed && messageOf(failed)) };

  if (replicas.wanted === 0) {
    return { level: "idle", label: "scaled-to-0", reason: reason ?? `To start it: baton scale ${name}=1` };
  }
  const lastRun = service.schedule?.lastRun;
  if (lastRun && lastRun.state !== "succeeded")
    return { level: "warning", label: `run-${lastRun.state}`, reason: `its last run ${lastRun.message}` };
  const label = rollbackLabel(circumstances);
  if (label) return { level: "warning", label, reason: messageOf(failed!) };
  return { level: reason ? "warning" : "ok", label: state, reason };
}

export function withHealth(facts: ServiceFacts, circumstances: Circumstances): Service {
  const service = withAbsences(facts, circumstances);
  const health = judgeService(service, circumstances);
  const isStale =
    (health.level === "unknown" || service.state === "on-hold") && service.replicas.completed < service.replicas.wanted;
  return { ...service, health, stale: isStale || undefined };
}

const rankOf = ({ level }: Health): number => Health.shape.level.options.indexOf(level);

/** What the stack's own record says, whatever its services do. */
function judgeReleases({ name, state, reason }: StackFacts, failed: model.Release | undefined): Health {
  if (state === "on-hold") {
    const cause = reason ? `It was restored from a backup, but ${reason}.` : "Redis lost writes.";

    return {
      level: "problem",
      label: state,
      reason: `${cause} Its containers are left as they are, and nothing heals them. To resume: baton deploy ${name}`,
    };
  }
  if (failed) return { level: "warning", label: failed.state, reason: messageOf(failed) };
  if (state === "rolling-back") return { level: "warning", label: state };
  const isBusy = state === "rolling" || state === "removing" || state === "restoring";
  return isBusy ? { level: "busy", label: state } : { level: "ok", label: "ready" };
}

/** What one service's verdict is called for a stack in which others do better. */
const partialLabels: Partial<Record<Level, string>> = {
  idle: "partly-stopped",
  warning: "degraded",
  problem: "degraded",
};

/** The worse of the stack's own verdict and that of its worst service. */
export function judgeStack(stack: StackFacts, services: Service[], failed: model.Release | undefined): Health {
  const own = judgeReleases(stack, failed);
  // A sleeping service is as it should be, since it answers its next request.
  const [worst] = services
    .filter(({ health }) => health.label !== "asleep")
    .toSorted((a, b) => rankOf(b.health) - rankOf(a.health));
  if (!worst || rankOf(own) >= rankOf(worst.health)) return own;
  const { level, label, reason } = worst.health;
  const others = services.filter(
    (service) => service !== worst && service.state !== "completed" && service.health.label !== "scheduled",
  );
  const isOfAll = others.every(({ health }) => health.label === label);
  if (isOfAll && label === "stopped") return { level, label, reason: `To start it: baton start ${stack.name}` };
  const isAboutAll = reasonWith(worst, "no-worker") !== undefined;
  return {
    level,
    label: isOfAll || label === "maintenance" ? label : (partialLabels[level] ?? label),
    reason: isAboutAll ? reason : `${worst.name} (${label})${reason ? `: ${reason}` : ""}`,
  };
}

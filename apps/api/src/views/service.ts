import type * as model from "@baton/core";
import {
  activeCauses,
  hasFinishedStop,
  hasResumed,
  isAdopting,
  isOnHold,
  isRestarting,
  isStopped,
  rolloutOf,
} from "@baton/core";
import { services, type Store } from "@baton/store";
import type { Service } from "../schemas/resources.ts";
import { byName } from "./basics.ts";
import type { ServiceFacts } from "./health.ts";
import { storedReasons, viewReasons } from "./reasons.ts";
import { viewSchedule } from "./runs.ts";

const rolloutStates = { update: "updating", rollback: "rolling-back", scale: "scaling" } as const;

const hasRolledOut = (service: model.Service): boolean =>
  service.target.kind !== "scale" && rolloutOf(service)?.state === "complete";

function stateOf(service: model.Service, generation: string): Service["state"] {
  const { target, status, rollout } = service;
  if (isOnHold(service, generation)) return "on-hold";
  if (target.removing) return "removing";
  const isResuming = !hasResumed(service, generation) || isAdopting(service);
  if (isResuming && rolloutOf(service)?.state === "complete") return "restoring";
  if (isStopped(service)) return hasFinishedStop(service) ? "stopped" : "stopping";
  if (activeCauses(service).length > 0 && !target.spec.job) return "suspended";
  if (isRestarting(service.restart) && rolloutOf(service)?.state !== "rolling")
    return service.restart.kind === "start" ? "starting" : "restarting";
  if (status?.unfinishedJob && status.serial === target.serial) return "running";
  // A pause stops nothing in a service that had no task left to replace.
  const isDone = status?.serial === target.serial && (status.settled || hasRolledOut(service));
  if (target.paused && !isDone) return rollout?.state === "failed" ? "failed" : "paused";
  if (status?.serial !== target.serial || rollout?.serial !== target.serial) return rolloutStates[target.kind];
  if (rollout.state === "rolling") return rolloutStates[target.kind];
  if (status.asleep) return "asleep";
  const isUnstable = status.causes?.some(({ code }) => code === "crash-loop" || code === "recovering");
  if (status.settled && target.spec.schedule) return "scheduled";
  if (status.settled && !isUnstable) return status.completed > 0 && status.ready === 0 ? "completed" : "ready";
  if (rollout.state === "failed") return "failed";
  if (
    Object.values(service.slots).some(
      ({ suspended, resumedAt, failures }) => (suspended || resumedAt) && failures.length === 0,
    )
  )
    return "starting";
  const isHealing = isUnstable || Object.values(service.slots).some(({ failures }) => failures.length > 0);
  return target.spec.autoscale && !isHealing ? "scaling" : "degraded";
}

export const isAtRest = ({ state }: ServiceFacts): boolean =>
  state === "ready" || state === "stopped" || state === "completed" || state === "scheduled" || state === "asleep";

export function describeSpec(
  spec: model.ServiceSpec,
): Pick<Service, "mode" | "image" | "pinnedImage" | "autoscale" | "ports" | "routes"> {
  const { template, ingress, mode, job, autoscale } = spec;
  return {
    mode: job ? `${mode}-job` : mode,
    image: template.image,
    pinnedImage: template.pinnedImage,
    autoscale: autoscale && { min: autoscale.min, max: autoscale.max },
    ports: [
      ...ingress.ports.map((port) => ({ ...port, protocol: "tcp" as const, mode: "ingress" as const })),
      ...template.hostPorts.map((port) => ({ ...port, mode: "host" as const })),
    ],
    routes: ingress.routes.map(({ host, path, target, tls }) => ({ host, path, target, tls: tls !== undefined })),
  };
}

function replicasOf({ target, status, scaling }: model.Service): Service["replicas"] {
  const isCurrent = status?.serial === target.serial;
  return {
    wanted: isCurrent || target.spec.mode === "global" ? (status?.wanted ?? 0) : (scaling ?? target).replicas,
    ready: status?.ready ?? 0,
    upToDate: isCurrent ? status.upToDate : 0,
    completed: status?.completed ?? 0,
  };
}

function canaryOf({ target, rollout, status }: model.Service): Service["canary"] {
  const progress = rollout?.serial === target.serial && rollout.state === "rolling" ? rollout.canary : undefined;
  if (!progress || progress.passed || !target.spec.canary) return undefined;
  const percent = status?.canaryPercent ?? progress.percent;
  return { step: progress.step + 1, steps: target.spec.canary.steps.length, percent };
}

function jobReasons({ status, target }: model.Service, now: number): model.Reason[] {
  if (!status?.unfinishedJob) return [];
  const { release, startedAt } = status.unfinishedJob;
  const elapsedMs = Math.floor((now - startedAt) / 1000) * 1000;
  return [
    { code: "job-still-running", release, elapsedMs, isOverdue: now - startedAt >= target.spec.progressDeadlineMs },
  ];
}

function reasonsOf(service: model.Service, now: number): model.Reason[] {
  const stored = storedReasons(service.status).map((reason) =>
    reason.code === "update-delay"
      ? { ...reason, leftMs: Math.max(0, Math.ceil((reason.until - now) / 1000) * 1000) }
      : reason,
  );
  return [
    ...jobReasons(service, now),
    ...stored,
    ...(service.target.handedOver ? [{ code: "handed-over" as const }] : []),
  ];
}

export function viewService(store: Store, service: model.Service): ServiceFacts {
  const { name, stack, target, status } = service;
  const state = stateOf(service, store.connection.generation);
  return {
    name,
    stack,
    ...describeSpec(target.spec),
    release: target.release,
    outdated: status?.outdated ?? [],
    state,
    restarts: status?.restarts?.count ?? 0,
    // A sleeping service keeps a slot, but nothing in it runs.
    replicas: state === "asleep" ? { wanted: 0, ready: 0, upToDate: 0, completed: 0 } : replicasOf(service),
    canary: canaryOf(service),
    schedule: viewSchedule(service, store.connection.generation),
    ...viewReasons(state === "on-hold" ? [{ code: "on-hold" }] : reasonsOf(service, store.now())),
  };
}

export async function storedServices(store: Store, stack?: string): Promise<model.Service[]> {
  const all = await store.documents.list(services);
  return all.filter((service) => stack === undefined || service.stack === stack).toSorted(byName);
}

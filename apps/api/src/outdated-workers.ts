// Any worker may take any work item. An earlier one takes a change that it does not know for a rollback, and ignores keys
// that it does not know. So while an upgrade of several hosts is half done, the API refuses what is new.
import { setTimeout as sleep } from "node:timers/promises";
import { type ChangeRequest, isLifecycleRequest, RefusedError, type ServiceSpec } from "@baton/core";
import type { LiveWorker, Store } from "@baton/store";

const LOOK_EVERY_MS = 100;
/** Longer than a lease, which can last longer only if Redis's clock was set back. */
const MAX_LOOKS = 100;

/** Earlier workers do not say where they run, so this names the hosts that are done. */
export function describeOutdated(workers: LiveWorker[]): { problem: string; fix: string } | undefined {
  if (!workers.some(({ isOutdated }) => isOutdated)) return undefined;
  const done = [...new Set(workers.flatMap(({ host, isOutdated }) => (isOutdated ? [] : host!)))].toSorted();
  const hosts = done.length > 0 ? `every host but ${done.join(", ")}` : "every host";
  return {
    problem: "A worker runs an earlier Baton.",
    fix: `Upgrade the worker on ${hosts}, as with: baton setup DESTINATION`,
  };
}

/** A worker that an upgrade has just killed still has its lease. So this waits until one renews it, or none is left. */
export async function requireCurrentWorkers({ presence }: Store, feature: string | undefined): Promise<void> {
  if (feature === undefined) return;
  let first: number | undefined;
  for (let look = 1; ; look++) {
    const workers = await presence.workers();
    const outdated = describeOutdated(workers);
    if (!outdated) return;
    const seenAt = Math.max(...workers.flatMap((worker) => (worker.isOutdated ? worker.seenAt : [])));
    first ??= seenAt;
    if (seenAt !== first || look === MAX_LOOKS) throw new RefusedError("worker-outdated", { feature, ...outdated });
    await sleep(LOOK_EVERY_MS);
  }
}

function newKeyOf({ schedule, exclusive, ingress }: ServiceSpec): string | undefined {
  if (schedule) return "x-baton.schedule";
  if (exclusive) return "x-baton.exclusive";
  const middlewares = ingress.routes.flatMap((route) => route.middlewares ?? []);
  const isLinked = ingress.sharedMiddlewares || middlewares.some((one) => one.kind === "shared" || "address" in one);
  return isLinked ? "a middleware that is shared or calls a service" : undefined;
}

/** What an earlier worker does not know of a change, if anything. */
export function newFeatureOf(request: ChangeRequest): string | undefined {
  if (isLifecycleRequest(request)) return `baton ${request.kind}`;
  if ("expected" in request && request.expected) return "--expect";
  if (request.kind !== "deploy") return undefined;
  if (request.expiresInSeconds) return "--expires";
  return Object.values(request.spec.services).map(newKeyOf).find(Boolean);
}

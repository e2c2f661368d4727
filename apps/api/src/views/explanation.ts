import type * as model from "@baton/core";
import { plural, shortNameOf } from "@baton/core";
import { services, stacks, type Store } from "@baton/store";
import type { Explanation, Service } from "../schemas/resources.ts";
import { isAtRest } from "./service.ts";
import { storedRelease } from "./stacks.ts";
import { listTasks, taskToLookAt } from "./tasks.ts";

const setbacks: Partial<Record<model.ReleaseState, string>> = {
  "rolling-back": "failed and is being rolled back",
  "rolled-back": "failed and was rolled back",
  paused: "failed and is paused",
  failed: "failed",
};

function summaryOf({ name, state, release, replicas }: Service): string {
  const ready = `${replicas.ready} of ${plural(replicas.wanted, "task")} ready`;
  const progress = `${replicas.upToDate} of ${plural(replicas.wanted, "slot")} done`;
  const predicates: Record<Service["state"], string> = {
    ready: `is ready: ${plural(replicas.ready, "task")} of release ${release}`,
    completed: `has completed, in release ${release}`,
    asleep: "is asleep, and wakes at its next request",
    waiting: `has not begun yet: ${ready}`,
    updating: `is updating to release ${release}: ${progress}`,
    "rolling-back": `is rolling back: ${progress}`,
    scaling: `is scaling: ${ready}`,
    degraded: `is degraded: ${ready}`,
    paused: `is paused: ${progress}, ${ready}`,
    failed: `has failed: ${ready}`,
    removing: "is being removed",
    "on-hold": "is on hold",
  };
  return `${name} ${predicates[state]}.`;
}

export async function explain(store: Store, service: Service): Promise<Explanation> {
  const stack = await store.documents.get(stacks, service.stack);
  const newest = stack && (await storedRelease(store, stack.name, stack.release));
  const isMember = newest?.members.includes(shortNameOf({ stack: service.stack, service: service.name }));
  const setback = newest && isMember ? setbacks[newest.state] : undefined;

  const reasons = [...service.reasons];
  if (newest && setback) reasons.push(`Release ${newest.number} ${setback}: ${newest.reason}`);
  else if (service.state === "failed") {
    const cause = (await store.documents.get(services, service.name))?.rollout?.failure;
    if (cause) reasons.push(cause);
  }

  if (!isAtRest(service) && (await store.presence.workerCount()) === 0) {
    reasons.unshift("No worker is running, so nothing moves. Start one with: baton serve worker");
  }

  const release = newest && setback ? newest.number : service.release;
  const hasFailedToWake = service.state === "asleep" && service.reasons.length > 0;
  const tasks =
    isAtRest(service) && !setback && !hasFailedToWake ? [] : await listTasks(store, [service], { history: true });
  const task = taskToLookAt(tasks.filter((each) => each.release === release));
  const isCovered = task && !task.failed && reasons.some((reason) => reason.includes(task.message));
  const failure = isCovered ? undefined : task;
  return { service: service.name, summary: summaryOf(service), reasons: [...new Set(reasons)], failure };
}

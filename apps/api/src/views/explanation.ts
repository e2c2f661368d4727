import type * as model from "@baton/core";
import { plural, shortNameOf } from "@baton/core";
import { nodes, services, stacks, type Store } from "@baton/store";
import { TaskLog } from "../logs/task-log.ts";
import type { Explanation, Service } from "../schemas/resources.ts";
import { type MaySee, viewServiceCalls } from "./calls.ts";
import { viewReasons } from "./reasons.ts";
import { isAtRest } from "./service.ts";
import { storedRelease } from "./stacks.ts";
import { listTasks, nodeNamer, storedTasks, taskToLookAt } from "./tasks.ts";
import { withTimeLeft } from "./time-left.ts";

const LAST_LINES = 10;
const LAST_LINES_TIMEOUT_MS = 2000;

const failedOutcomes: Partial<Record<model.ReleaseState, string>> = {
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
    running: "still runs a job whose release has ended",
    asleep: "is asleep, and wakes at its next request",
    waiting: `has not begun yet: ${ready}`,
    updating: `is updating to release ${release}: ${progress}`,
    "rolling-back": `is rolling back: ${progress}`,
    scaling: `is scaling: ${ready}`,
    degraded: `is degraded: ${ready}`,
    paused: `is paused: ${progress}, ${ready}`,
    failed: `has failed: ${ready}`,
    removing: "is being removed",
    restoring: "is being compared with its containers",
    "on-hold": "is on hold",
  };
  return `${name} ${predicates[state]}.`;
}

/** A task's last lines are kept when it ends. Those of one that still runs are fetched, if that is quick. */
async function lastLinesOf(store: Store, task: model.Task): Promise<string[]> {
  const { documents } = await store.documents.listVersioned(nodes);
  const log = new TaskLog(store, task, () => documents, undefined);
  const lines: string[] = [];
  const signal = AbortSignal.timeout(LAST_LINES_TIMEOUT_MS);
  for await (const entries of log.read({ tail: LAST_LINES, follow: false }, signal))
    lines.push(...entries.flatMap(({ kind, text }) => (kind === "line" ? text : [])));
  return lines;
}

export async function explain(store: Store, service: Service, maySee: MaySee): Promise<Explanation> {
  const stack = await store.documents.get(stacks, service.stack);
  const newest = stack && (await storedRelease(store, stack.name, stack.release));
  const isMember = newest?.members.includes(shortNameOf({ stack: service.stack, service: service.name }));
  const failedOutcome = newest && isMember ? failedOutcomes[newest.state] : undefined;

  const live = await storedTasks(store, service.name, false);
  const hasWorker = (await store.presence.workerCount()) > 0;
  const outcomes: model.Reason[] = [];
  if (newest && failedOutcome)
    outcomes.push({ code: "release-failed", release: newest.number, outcome: failedOutcome, cause: newest.reason });
  else if (service.state === "failed") {
    const cause = (await store.documents.get(services, service.name))?.rollout?.failure;
    if (cause) outcomes.push({ code: "rollout-failed", cause });
  }
  if (stack?.restored?.state === "held") outcomes.push({ code: "restore-differs", difference: stack.restored.reason });
  const first = viewReasons(isAtRest(service) || hasWorker ? [] : [{ code: "no-worker" }]);
  const last = viewReasons(outcomes);
  const timed = withTimeLeft(service, live, await nodeNamer(store), store.now());
  const details = [...first.reasonDetails, ...service.reasonDetails, ...last.reasonDetails];
  const distinct = new Map([...first.reasons, ...timed, ...last.reasons].map((sentence, i) => [sentence, details[i]!]));

  const release = newest && failedOutcome ? newest.number : service.release;
  const hasFailedToWake = service.state === "asleep" && service.reasons.length > 0;
  const tasks =
    isAtRest(service) && !failedOutcome && !hasFailedToWake ? [] : await listTasks(store, [service], { history: true });
  const task = taskToLookAt(tasks.filter((each) => each.release === release));
  const running = hasWorker && !task?.lastLogs ? live.find(({ id }) => id === task?.id) : undefined;
  const lastLogs = running ? await lastLinesOf(store, running) : task?.lastLogs;
  const isCovered =
    task && !task.failed && !lastLogs?.length && service.reasonDetails.some((one) => one.task === task.id);
  const failure = task && !isCovered ? { ...task, lastLogs } : undefined;
  return {
    service: service.name,
    summary: summaryOf(service),
    reasons: [...distinct.keys()],
    reasonDetails: [...distinct.values()],
    failure,
    calls: await viewServiceCalls(store, service.name, maySee),
  };
}

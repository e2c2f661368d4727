import type * as model from "@baton/core";
import { plural, shortNameOf } from "@baton/core";
import { nodes, services, stacks, type Store } from "@baton/store";
import { TaskLog } from "../logs/task-log.ts";
import type { Explanation, Service, Task } from "../schemas/resources.ts";
import { timeOf } from "./basics.ts";
import { type MaySee, viewServiceCalls } from "./calls.ts";
import { outdatedEdgesFor } from "./edge-reasons.ts";
import { viewReasons } from "./reasons.ts";
import { secretsBehind } from "./secrets.ts";
import { isAtRest } from "./service.ts";
import { storedRelease } from "./stacks.ts";
import { listTasks, nodeNamer, storedTasks, taskToLookAt } from "./tasks.ts";
import { withTimeLeft } from "./time-left.ts";
import { listRuns } from "./runs.ts";

const LAST_LINES = 10;
const RUNS_SHOWN = 5;
const LAST_LINES_TIMEOUT_MS = 2000;

const failedOutcomes: Partial<Record<model.ReleaseState, string>> = {
  "rolling-back": "failed and is being rolled back",
  "rolled-back": "failed and was rolled back",
  paused: "failed and is paused",
  failed: "failed",
};

function summaryOf({ name, state, health, release, replicas, restarts }: Service): string {
  const ready = `${replicas.ready} of ${plural(replicas.wanted, "task")} ready`;
  const progress = `${replicas.upToDate} of ${plural(replicas.wanted, "slot")} done`;
  const predicates: Record<Service["state"], string> = {
    ready: `is ready: ${plural(replicas.ready, "task")} of release ${release}`,
    completed: `has completed, in release ${release}`,
    scheduled: `runs on a schedule, in release ${release}`,
    running: "still runs a job whose release has ended",
    asleep: "is asleep, and wakes at its next request",
    stopping: `is stopping: ${ready}`,
    stopped: "is stopped",
    suspended: "is suspended",
    starting: `is starting: ${ready}`,
    restarting: `is restarting: ${ready}`,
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
    unknown: `is in an unknown state: ${ready} when it was last seen`,
  };
  const verdicts: Record<string, string> = {
    unknown: state === "unknown" ? predicates.unknown : "is in an unknown state",
    "crash-loop": `is in a crash loop, after ${plural(restarts, "restart")}`,
    recovering: `is recovering from a crash: ${ready}`,
    down: `is down: ${ready}`,
    "no-edge": `cannot be reached from outside: ${ready}`,
    "scaled-to-0": "is scaled to 0, and runs nothing",
  };
  return `${name} ${verdicts[health.label] ?? predicates[state]}.`;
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

/** What is worth knowing of a service, though it waits for none of it. */
async function remarksOn(store: Store, { stack, target, status }: model.Service): Promise<model.Reason[]> {
  const remarks = (status?.outdated ?? []).map((version): model.Reason => ({ code: "outdated-tasks", ...version }));
  if (status?.restarts) {
    const { count, lastAt, lastCause } = status.restarts;
    remarks.push({
      code: "restarted",
      count,
      at: timeOf(lastAt),
      cause: lastCause,
    });
  }
  const secrets = await secretsBehind(store, target.spec);
  return secrets.length > 0 ? [...remarks, { code: "secrets-behind", secrets, stack }] : remarks;
}

const lastActivityOf = ({ endedAt, createdAt }: Task): number => Date.parse(endedAt ?? createdAt);

/**
 * The task that shows what went wrong last: one of a version that the service runs now, or one of the release that
 * failed. Tasks go by revision, since one that a release leaves unchanged keeps an earlier release's number.
 */
async function failureOf(
  store: Store,
  service: Service,
  record?: model.Service,
  failed?: number,
): Promise<Task | undefined> {
  const isWell = isAtRest(service) && service.restarts === 0 && service.reasons.length === 0;
  if (isWell && failed === undefined) return undefined;
  const stored = await storedTasks(store, service.name, true);
  const revisions = new Set([
    record?.target.revision,
    ...stored.filter(({ desired }) => desired !== "stopped").map(({ revision }) => revision),
  ]);
  const present = new Set(stored.flatMap(({ id, revision }) => (revisions.has(revision) && !isWell ? id : [])));
  // What ended before a change began says nothing about that change.
  const isChanging = record?.rollout?.state === "rolling";
  const since = service.restarts > 0 && !isChanging ? 0 : (record?.rollout?.startedAt ?? 0);
  const tasks = await listTasks(store, [service], { history: true });
  const groups = [
    tasks.filter((task) => present.has(task.id) && (!task.endedAt || lastActivityOf(task) >= since)),
    tasks.filter(({ release }) => release === failed),
  ];
  return groups
    .flatMap((group) => taskToLookAt(group) ?? [])
    .toSorted((a, b) => lastActivityOf(b) - lastActivityOf(a))[0];
}

export async function explain(store: Store, service: Service, maySee: MaySee): Promise<Explanation> {
  const stack = await store.documents.get(stacks, service.stack);
  const newest = stack && (await storedRelease(store, stack.name, stack.release));
  const isMember = newest?.members.includes(shortNameOf({ stack: service.stack, service: service.name }));
  const failedOutcome =
    newest && isMember && stack?.acknowledged !== newest.number ? failedOutcomes[newest.state] : undefined;

  const record = await store.documents.get(services, service.name);
  const live = await storedTasks(store, service.name, false);
  const hasWorker = (await store.presence.workerCount()) > 0;
  const outcomes = record ? [...(await remarksOn(store, record)), ...(await outdatedEdgesFor(store, record))] : [];
  if (newest && failedOutcome)
    outcomes.push({ code: "release-failed", release: newest.number, outcome: failedOutcome, cause: newest.reason });
  else if (service.state === "failed") {
    const cause = record?.rollout?.failure;
    if (cause) outcomes.push({ code: "rollout-failed", cause });
  }
  if (stack?.restored?.state === "held") outcomes.push({ code: "restore-differs", difference: stack.restored.reason });
  const isSaid = service.reasonDetails.some(({ code }) => code === "no-worker");
  const first = viewReasons(isAtRest(service) || hasWorker || isSaid ? [] : [{ code: "no-worker" }]);
  const last = viewReasons(outcomes);
  const timed = withTimeLeft(service, live, await nodeNamer(store), store.now());
  const details = [...first.reasonDetails, ...service.reasonDetails, ...last.reasonDetails];
  const distinct = new Map([...first.reasons, ...timed, ...last.reasons].map((sentence, i) => [sentence, details[i]!]));

  const task = await failureOf(store, service, record, failedOutcome ? newest?.number : undefined);
  const running = hasWorker && !task?.lastLogs ? live.find(({ id }) => id === task?.id) : undefined;
  const lastLogs = running ? await lastLinesOf(store, running) : task?.lastLogs;
  const isCovered =
    task && !task.failed && !lastLogs?.length && service.reasonDetails.some((one) => one.task === task.id);
  const failure = task && !isCovered ? { ...task, lastLogs } : undefined;
  // A console that was closed last week explains nothing about the service.
  const all = await listRuns(store, service.name);
  const runs = all.filter(({ hasOwnCommand, endedAt }) => !hasOwnCommand || !endedAt).slice(0, RUNS_SHOWN);
  return {
    service: service.name,
    summary: summaryOf(service),
    reasons: [...distinct.keys()],
    reasonDetails: [...distinct.values()],
    failure,
    schedule: service.schedule,
    runs: runs.length > 0 ? runs : undefined,
    calls: await viewServiceCalls(store, service.name, maySee),
  };
}

// Why lines are missing, and the sentences that say so.
import {
  archiveAddress,
  type GapCause,
  type KeptLog,
  LAST_LOG_LINES,
  type LogGap,
  type Node,
  plural,
} from "@baton/core";
import { askNode, RelayError, type Store } from "@baton/store";
import type { LogEntry } from "../schemas/streams.ts";
import { timeOf } from "../views/basics.ts";
import type { NodeNamer } from "../views/tasks.ts";
import type { LoggedTask } from "./logged-tasks.ts";

export type Gap = Extract<LogEntry, { kind: "gap" }>;

/** Why the whole log of a removed task is missing. */
export interface Loss {
  cause: GapCause;
  why: string;
}

/** Padded to nine decimals like Docker's timestamps, so that times can be compared as strings. */
export const logTime = (ms: number): string => timeOf(ms).replace("Z", "000000Z");

const toSecond = (at: string): string => `${at.slice(0, 19)}Z`;

const taskName = ({ service, slot, id }: LoggedTask, nameOf: NodeNamer): string => `${service}.${nameOf(slot)}.${id}`;

export const savedLogOf = ({ keptLog }: LoggedTask): Extract<KeptLog, { kind: "saved" }> | undefined =>
  keptLog?.kind === "saved" ? keptLog : undefined;

/** A worker whose host was retired does not come back, and must not make `baton logs` fail for a week. */
export function unreachableArchive(host: string, hasNode: boolean): Loss {
  const why = `the worker on ${host} that kept them does not answer`;
  return hasNode ? { cause: "unreachable", why } : { cause: "not-kept", why: `their node was removed, and ${why}` };
}

/** What a removed task's own record says is missing. */
export function recordedLoss({ keptLog, lastLogs }: LoggedTask, now: number): Loss | undefined {
  if (keptLog?.kind === "empty") return undefined;
  if (keptLog?.kind === "failed") return { cause: "not-kept", why: `they were not saved, because ${keptLog.problem}` };
  if (keptLog)
    return now < keptLog.expiresAt ? undefined : { cause: "limit", why: "they are older than BATON_LOG_MAX_AGE" };
  if (!lastLogs) return { cause: "not-kept", why: "the node was lost, or something else removed the container" };
  return lastLogs.length < LAST_LOG_LINES ? undefined : { cause: "not-kept", why: "only the last lines were kept" };
}

/** Finds out which removed tasks' logs are missing, with one question to each archive about each service. */
export function lossFinder(
  store: Store,
  nodes: ReadonlyMap<string, Node>,
): (task: LoggedTask) => Promise<Loss | undefined> {
  const held = new Map<string, Promise<Set<string> | undefined>>();
  const ask = (archive: string, service: string): Promise<Set<string> | undefined> =>
    askNode(store, archiveAddress(archive), "keptTasks", service).then(
      (ids) => new Set(ids),
      (error: Error) => (error instanceof RelayError ? undefined : Promise.reject(error)),
    );
  return async (task) => {
    const [recorded, saved] = [recordedLoss(task, store.now()), savedLogOf(task)];
    if (recorded || !saved) return recorded;
    const key = `${saved.archive} ${task.service}`;
    if (!held.has(key)) held.set(key, ask(saved.archive, task.service));
    const ids = await held.get(key);
    if (!ids) return unreachableArchive(saved.host, nodes.has(task.node));
    const why = `the worker on ${saved.host} dropped them at BATON_LOG_MAX_SIZE, or failed to save them`;
    return ids.has(task.id) ? undefined : { cause: "limit", why };
  };
}

/** One gap for all the tasks of one service that have the same loss. */
export function gapOfLoss(tasks: LoggedTask[], { cause, why }: Loss, nameOf: NodeNamer, now: number): Gap {
  const [first] = tasks as [LoggedTask];
  const at = logTime(Math.min(...tasks.map(({ startedAt, removedAt }) => startedAt ?? removedAt ?? now)));
  const end = logTime(Math.max(...tasks.map(({ removedAt }) => removedAt ?? now)));
  const whose = tasks.length === 1 ? taskName(first, nameOf) : `${plural(tasks.length, "task")} of ${first.service}`;
  const text = `Lines of ${whose} from ${toSecond(at)} to ${toSecond(end)} are missing: ${why}.`;
  return { kind: "gap", at, cause, service: first.service, node: nameOf(first.node), text };
}

/** A gap that a worker found within one task's log. */
export function gapWithin(task: LoggedTask, gap: LogGap, nameOf: NodeNamer, now: number): Gap {
  const cause = gap.gap === "gone" ? "not-kept" : gap.gap;
  if (gap.at === "") return gapOfLoss([task], { cause, why: gap.text }, nameOf, now);
  const when = `${cause === "not-kept" ? "after" : "before"} ${toSecond(gap.at)}`;
  const text = `Lines of ${taskName(task, nameOf)} ${when} ${cause === "rotation" ? "may be" : "are"} missing: ${gap.text}.`;
  return { kind: "gap", at: gap.at, cause, service: task.service, node: nameOf(task.node), text };
}

export function gapOfNode(node: string, why: string, now: number): Gap {
  const text = `Lines from the node ${node} are missing: ${why.replace(/\.$/, "")}.`;
  return { kind: "gap", at: logTime(now), cause: "unreachable", node, text };
}

export function gapOfForgotten(service: string, before: number): Gap {
  const at = logTime(before);
  const text = `Lines of ${service} before ${toSecond(at)} are missing: it has had more tasks than Baton keeps logs of.`;
  return { kind: "gap", at, cause: "limit", service, node: "", text };
}

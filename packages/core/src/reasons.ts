// Why a service is not as it should be. Code passes these around as values, and only this file words them.
import type { SuspensionCause } from "./model/suspension.ts";
import { duration, plural } from "./words.ts";

const REJECTIONS_SHOWN = 10;

const giveUp = (node: string): string => `To give it up: baton node rm --force ${node}`;

function listRejections(rejections: string[]): string {
  if (rejections.length === 0) return "there is none. Add one with: baton node add NAME ENDPOINT";
  const more = rejections.length - REJECTIONS_SHOWN;
  return rejections.slice(0, REJECTIONS_SHOWN).join("; ") + (more > 0 ? `; and ${more} more` : "");
}

export function describeSuspension(cause: SuspensionCause): string {
  if (cause.kind === "stop") return "stopped on request";
  return `suspended for ${cause.kind === "exclusive" ? cause.service : `the ${cause.operation} of ${cause.volume}`}`;
}

/** By code, which is part of the API. A reason about one slot continues a sentence that begins with "slot 2". */
const sentences = {
  "on-hold": () => "Redis lost writes, so its containers are left as they are. Deploy the stack again to resume.",
  "awaiting-resync": (r: { nodes: string[] }) => `waits for ${r.nodes.join(", ")} to list containers`,
  adopting: () => "is being compared with its container",
  "restore-differs": (r: { difference: string }) => `It was restored from a backup, but ${r.difference}.`,
  "no-worker": (r: { since?: string }) =>
    r.since
      ? `No worker has answered since ${r.since}, so this may be out of date and nothing heals. Restart it, or start one with: baton serve worker`
      : "No worker is running, so nothing moves. Start one with: baton serve worker",
  "handed-over": () => "another service has taken over its data",
  "secrets-behind": (r: { secrets: string[]; stack: string }) =>
    `keeps an earlier value of the secret ${r.secrets.join(", ")}. Only a deploy takes up the new one: baton deploy ${r.stack}`,
  "awaiting-services": (r: { services: string[]; release: number }) =>
    `waits for ${r.services.join(", ") || "its turn"} in release ${r.release}`,
  "release-failed": (r: { release: number; outcome: string; cause?: string }) =>
    `Release ${r.release} ${r.outcome}: ${r.cause}`,
  "rollout-failed": (r: { cause: string }) => r.cause,
  "keeping-data-version": () => "keeps the version that was ready on its data",
  "awaiting-former-writer": (r: { service: string }) => `waits for ${r.service}, which has its data, to exit`,
  "awaiting-dependencies": (r: { services: string[]; timeoutMs: number }) =>
    `waits up to ${duration(r.timeoutMs)} for ${r.services.join(", ")}, which it depends on`,

  suspended: (r: { cause: SuspensionCause }) =>
    r.cause.kind === "stop"
      ? "runs no task until: baton start"
      : `is ${describeSuspension(r.cause)}, and its requests are held`,
  "awaiting-turn": (r: { services: string[] }) => `waits until no task of ${r.services.join(", ")} runs`,
  "awaiting-job": () => "has a job or a run that is left to finish",
  "unconfirmed-stop": (r: { node: string }) => `may still have a task on ${r.node}, which is lost. ${giveUp(r.node)}`,

  "no-node": (r: { rejections: string[] }) => `has no node: ${listRejections(r.rejections)}`,
  "no-eligible-node": () => "no node is active and meets its constraints",
  "awaiting-node": (r: { node: string; state: string }) => `waits for ${r.node}, which is ${r.state}`,
  "node-unreachable": (r: { node: string }) => `is on ${r.node}, which does not answer`,
  "node-lost": () => "waits for that node, which is lost",
  "stranded-on-node": (r: { node: string; hasData: boolean }) =>
    `waits for ${r.node}, which is lost and ${r.hasData ? "has its data" : "may still run it (on_node_loss: wait)"}. ${giveUp(r.node)}`,
  "node-unlisted": (r: { node: string; hasData: boolean; isLost: boolean }) =>
    `waits for ${r.node} to list its containers, since it may ${r.hasData ? "have its data" : "still run it"}${r.isLost ? `. ${giveUp(r.node)}` : ""}`,
  "nodes-returning": (r: { node: string }) => `waits a moment for ${r.node}, since other nodes have just come back`,
  "pinned-to-drained-node": (r: { node: string; tiedTo?: string[] }) =>
    r.tiedTo?.length
      ? `stays on ${r.node}, which is drained, since a bridge network ties it to ${r.tiedTo.join(", ")}. To let it move, run baton network enable, and deploy again`
      : `stays on ${r.node}, which is drained but has data that it needs`,

  "no-edge": () => "no edge is running to open its ports. Start one with: baton serve edge",
  "port-opening": (r: { edge: string; port: string }) => `waits for the edge ${r.edge} to open port ${r.port}`,
  "port-failed": (r: { edge: string; port: string; error: string }) =>
    `the edge ${r.edge} cannot open port ${r.port}: ${r.error}`,
  maintenance: (r: { name: string }) =>
    `is in maintenance, so its HTTP requests get 503. To end that: baton maintenance off ${r.name}`,
  "middleware-missing": (r: { names: string[] }) =>
    `its routes answer 503 where they use ${r.names.join(", ")}, which that stack no longer defines. Define it there again, or deploy without it`,
  "edge-outdated": (r: { edge: string }) =>
    `the edge ${r.edge} runs an earlier Baton: it skips maintenance and middlewares, and answers 404 where they restrict access. Upgrade its host`,
  "awaiting-ports": () => "keeps its task until the ports are open",

  "task-not-ready": (r: { progress: string }) => `is ${r.progress}`,
  "task-stopping": (r: { progress: string }) => `has an old task: ${r.progress}`,
  "awaiting-budget": () => "waits for its turn to stop",
  "update-delay": (r: { setting: string; delayMs: number; until: number; leftMs?: number }) =>
    `waits ${duration(r.delayMs)} between replacements (${r.setting}.delay)${r.leftMs === undefined ? "" : `, ${duration(r.leftMs)} left`}`,
  "keeping-last-old-task": () => "keeps the last old task until a new one has passed monitor",
  monitoring: () => "new tasks are within their monitor period",
  "awaiting-old-job": (r: { release: number }) => `lets the job of release ${r.release} finish`,
  "job-still-running": (r: { release: number; elapsedMs: number; isOverdue: boolean }) =>
    `the job of release ${r.release} has been running for ${duration(r.elapsedMs)}${r.isOverdue ? ". To have a deploy wait that long, raise x-baton.progress_deadline" : ""}`,
  "crash-loop": (r: { cause?: string }) => `is in a crash loop${r.cause ? `: its last task ${r.cause}` : ""}`,
  recovering: (r: { cause?: string; uptimeMs: number }) =>
    `is not yet known to be stable: its last task ${r.cause} after ${duration(r.uptimeMs)}`,
  restarted: (r: { count: number; at: string; cause: string }) =>
    `has had ${plural(r.count, "restart")} in this version. At ${r.at} a task ${r.cause}`,
  "outdated-tasks": (r: { release: number; image: string; tasks: number }) =>
    `still has ${plural(r.tasks, "ready task")} of release ${r.release} (${r.image})`,
  "awaiting-run": (r: { run: string }) => `waits for the run ${r.run}, which has the same command and data, to end`,
  "run-delayed": (r: { obstacle: string }) => `its scheduled run waits, since ${r.obstacle}`,
  "not-restarted": (r: { cause: string }) => r.cause,
  "wake-failed": (r: { cause: string }) => `its last wake failed: the task ${r.cause}`,

  "canary-watched": (r: { step: string; intervalMs: number }) => `${r.step} is watched for ${duration(r.intervalMs)}`,
  "canary-awaiting-promote": (r: { step: string; service: string }) =>
    `${r.step} waits for: baton promote ${r.service}`,
  "canary-awaiting-requests": (r: { step: string; service: string; requests: number }) =>
    `${r.step} waits for ${r.requests} requests, or for: baton promote ${r.service}`,

  "canary-at-zero": (r: { step: string; service: string }) =>
    `${r.step} waits, since the service is scaled to 0. Scale it up, or run: baton abort ${r.service}`,
  "canary-alone": () => "no old task is ready, so the canary gets all the traffic",

  /** A sentence that an earlier Baton stored. */
  other: (r: { text: string }) => r.text,
};

type Sentences = typeof sentences;
export type ReasonCode = keyof Sentences;

export type Reason = {
  [Code in ReasonCode]: { code: Code } & (Parameters<Sentences[Code]> extends [infer Facts] ? Facts : unknown);
}[ReasonCode] & {
  /** How users know the slot that it is about: "slot 2", or "the task on n1". */
  subject?: string;
  /** The id of the task that it is about. */
  task?: string;
};

export function describeReason(reason: Reason): string {
  const sentence = sentences[reason.code](reason as never);
  return reason.subject === undefined ? sentence : `${reason.subject} ${sentence}`;
}

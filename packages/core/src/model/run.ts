// A run is a task outside its service's slots. A schedule or `baton run` starts it, and it gets no traffic or names.
import { z } from "zod";
import { cronProblem, isTimezone } from "../cron.ts";
import { Milliseconds } from "./basics.ts";
import type { TerminalSize } from "./relay.ts";

export const Schedule = z.strictObject({
  cron: z.string().superRefine((cron, context) => {
    const problem = cronProblem(cron);
    if (problem) context.addIssue(problem);
  }),
  timezone: z.string().refine(isTimezone, "expected a time zone such as Europe/Berlin").default("UTC"),
  /** What happens when a time comes while an earlier run is still going. */
  overlap: z.enum(["skip", "queue", "replace", "allow"]).default("skip"),
  timeoutMs: Milliseconds.positive().optional(),
  /** How late a run may still start. */
  catchUpMs: Milliseconds.default(3_600_000),
});
export type Schedule = z.infer<typeof Schedule>;

/** The `slot` of every run. */
export const RUN_SLOT = "run";
export const MAX_RUNS_AT_ONCE = 20;

/** Someone who is waiting at a terminal or a pipe for a run's output. */
export interface RunClient {
  stdin: boolean;
  terminal?: TerminalSize;
  /** The run starts only once this is set, so that none of its output is lost. */
  isAttached?: true;
  /** The API moves this on while the client is there. The run is cancelled once it has passed. */
  leaseEnd: number;
}

/** What makes a task a run. */
export interface Run {
  /** The slot whose node and volumes it uses. */
  slot: string;
  /** Unset if someone asked for it. */
  scheduledFor?: number;
  /** The name of the token that asked for it. */
  token?: string;
  /** It was given another command than the service's. */
  hasOwnCommand?: true;
  timeoutMs?: number;
  client?: RunClient;
  /** Why it is no longer wanted. */
  cancelled?: string;
  /** Its outcome is on record, or another task will run in its place. */
  isClosed?: true;
}

/**
 * A console session or a dump is for its client alone, while any token that reads may see the logs. So it has none, and
 * the webhook is not told how it ends.
 */
export const isPrivateRun = ({ client, hasOwnCommand }: Omit<Run, "slot">): boolean => Boolean(client && hasOwnCommand);

export const runOutcomes = ["succeeded", "failed", "cancelled", "skipped", "missed"] as const;
export type RunOutcome = (typeof runOutcomes)[number];

/** A run that is over, or a scheduled time that got none. */
export interface RunRecord extends Pick<Run, "scheduledFor" | "token" | "hasOwnCommand"> {
  outcome: RunOutcome;
  /** Continues a sentence that begins with "the run". */
  message: string;
  endedAt: number;
  /** Its task's id. The fields below are unset too if it had none. */
  id?: string;
  release?: number;
  /** By name, since the record may outlive the node. */
  node?: string;
  startedAt?: number;
  durationMs?: number;
  exitCode?: number;
  /** Its command ended by itself, so `exitCode` is its own. */
  hasExited?: boolean;
}

export interface RunHistory {
  /** The newest first. */
  last: RunRecord[];
  /** The rest leaves out runs with their own command, which say nothing about the service's job. */
  counts: Partial<Record<RunOutcome, number>>;
  lastSuccessAt?: number;
  /** The last that succeeded, failed or was missed. */
  lastResult?: RunRecord;
  /** When the webhook was last told of a failure. */
  notifiedAt?: number;
}

/** How far a service has come in its schedule. */
export interface ScheduleProgress {
  /** A digest of what its times were worked out from. */
  key: string;
  /** The next time, and when that was worked out. */
  next?: number;
  plannedAt: number;
  /** A time that has come, and has no task yet. It `isQueued` if it waits for its turn, and nothing is wrong. */
  due?: { at: number; obstacle?: string; isQueued?: boolean };
  /** Stretches in which every time was dealt with, so that a clock that is set back repeats none. */
  done: [first: number, last: number][];
}

import type { RunRecord } from "../../model/run.ts";
import type { Service } from "../../model/service.ts";

export interface RunNotice {
  type: "run.failed";
  at: number;
  text: string;
  data: Pick<RunRecord, "outcome" | "token" | "exitCode" | "durationMs"> & {
    stack: string;
    release: number;
    service: string;
    run?: string;
    reason: string;
  };
}

export function runNotice({ stack, name, target }: Service, record: RunRecord): RunNotice {
  const { id, release = target.release, outcome, message, token, exitCode, durationMs, scheduledFor } = record;
  const subject = scheduledFor === undefined ? "A run" : "A scheduled run";
  return {
    type: "run.failed",
    at: record.endedAt,
    text: `${subject} of ${name} ${message}.`,
    data: { stack, release, service: name, run: id, outcome, reason: message, token, exitCode, durationMs },
  };
}

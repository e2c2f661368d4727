import { duration } from "./words.ts";

/** One line of `baton doctor`. A warning or a problem comes with its fix. */
export interface Finding {
  subject: string;
  level: "ok" | "warning" | "problem";
  message: string;
  fix?: string;
}

/** An error that keeps what went wrong apart from what to do about it. Its message is both. */
export class FixableError extends Error {
  readonly what: string;
  readonly fix: string | undefined;

  constructor(what: string, fix?: string) {
    super(fix ? `${what} ${fix}` : what);
    this.what = what;
    this.fix = fix || undefined;
  }
}

const CLOCK_TOLERANCE_MS = 2000;

export const findings = {
  ok: (subject: string, message: string): Finding => ({ subject, level: "ok", message }),
  warning: (subject: string, message: string, fix: string): Finding => ({ subject, level: "warning", message, fix }),
  problem: (subject: string, message: string, fix: string): Finding => ({ subject, level: "problem", message, fix }),

  failure(subject: string, error: Error, defaultFix: string): Finding {
    const { what = error.message, fix = defaultFix } = error as Partial<FixableError>;
    return findings.problem(subject, what, fix);
  },

  /** `aheadMs` is how far `whose` clock is ahead of that of `other`. */
  clock(whose: string, other: string, aheadMs: number): Finding {
    if (Math.abs(aheadMs) < CLOCK_TOLERANCE_MS) return findings.ok("Clock", `${whose} agrees with ${other}.`);
    return findings.warning(
      "Clock",
      `${whose} is ${duration(Math.abs(aheadMs))} ${aheadMs > 0 ? "ahead of" : "behind"} ${other}, so logs and times will mislead.`,
      "Turn time synchronisation on for both: sudo timedatectl set-ntp true",
    );
  },
};

/** How far ahead another clock is at least, if it read `time` while this one went from `before` to `after`. */
export const clockLead = (time: number, before: number, after: number): number =>
  Math.max(0, time - after) + Math.min(0, time - before);

const networkCauses: [RegExp, string][] = [
  [/ECONNREFUSED|ENOENT/, "nothing listens there"],
  [/ENOTFOUND|EAI_AGAIN/, "its host name is unknown"],
  [/E(HOST|NET)UNREACH/, "there is no route to its host"],
  [/EACCES|EPERM/, "this user may not connect to it"],
  [/ETIMEDOUT|timed out|timeout/i, "it does not answer"],
  [/ECONNRESET|EPIPE|socket hang up|aborted|Premature close/, "the connection was closed"],
  [/HPE_|Parse Error/, "its answer is not HTTP"],
];

/** A clause for a user about a connection that failed, in place of the system's code. Nothing, for any other error. */
export function describeNetworkError(error: unknown): string | undefined {
  const { code = "", message = "" } = (error ?? {}) as { code?: string; message?: string };
  return networkCauses.find(([pattern]) => pattern.test(`${code} ${message}`))?.[1];
}

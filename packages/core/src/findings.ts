import { duration } from "./words.ts";

/** One line of `baton doctor`. All but `ok` come with their fix. */
export interface Finding {
  subject: string;
  level: "ok" | "warning" | "problem";
  message: string;
  fix?: string;
}

const CLOCK_TOLERANCE_MS = 2000;

export const findings = {
  ok: (subject: string, message: string): Finding => ({ subject, level: "ok", message }),
  warning: (subject: string, message: string, fix: string): Finding => ({ subject, level: "warning", message, fix }),
  problem: (subject: string, message: string, fix: string): Finding => ({ subject, level: "problem", message, fix }),

  /** For an error of Baton's own, whose first sentence is the cause and whose others are the next step. */
  failure(subject: string, { message }: Error, otherwise: string): Finding {
    const [, cause = message, fix = otherwise] = /^(.+?\.) ([A-Z].*)$/s.exec(message) ?? [];
    return findings.problem(subject, cause, fix);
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

/** How far a clock that read `time` is certainly ahead of one that read `before` and `after` around that moment. */
export const clockLead = (time: number, before: number, after: number): number =>
  Math.max(0, time - after) + Math.min(0, time - before);

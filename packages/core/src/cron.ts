// Cron expressions. croner is only asked for times here: it is given no function to call, so it sets no timer.
import { Cron } from "croner";

const MAX_LENGTH = 200;

/** Returns a function that gives the first time after another, if there is one. */
export function cronTimes({
  cron,
  timezone,
}: {
  cron: string;
  timezone: string;
}): (after: number) => number | undefined {
  const parsed = new Cron(cron, { timezone, mode: "5-or-6-parts" });
  // oxlint-disable-next-line no-restricted-globals -- It converts the time that was passed in, and reads no clock.
  return (after) => parsed.nextRun(new Date(after))?.getTime();
}

export function cronProblem(cron: string): string | undefined {
  const expected = 'expected a cron expression such as "0 3 * * *"';
  if (cron.length > MAX_LENGTH) return `${expected}, of at most ${MAX_LENGTH} characters`;
  // croner would also read a date, as a time to run once.
  if (!/^@\w+$|^[^\s:]+(\s+[^\s:]+){4,5}$/.test(cron.trim()))
    return `${expected}: five fields, or six with seconds first`;
  try {
    return cronTimes({ cron, timezone: "UTC" })(0) === undefined ? "that date never comes" : undefined;
  } catch (error) {
    return `${expected} (${(error as Error).message.replace(/^CronPattern: |\.$/g, "")})`;
  }
}

/** Offsets such as +01:00 are left out, since only some versions of Node know them. */
export function isTimezone(timeZone: string): boolean {
  try {
    return /^[a-z]/i.test(timeZone) && Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}

/** A longer wait is taken for a mistake, since it could outlast a certificate. */
const LONGEST_MS = 7 * 86_400_000;

/** The wait that a Retry-After field asks for, in seconds or as a date. */
export function retryAfterMs(value: unknown): number | undefined {
  if (typeof value !== "string") return undefined;
  const ms = /^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.min(Math.max(ms, 0), LONGEST_MS);
}

/** The authority refuses for now, as for a rate limit. */
export class RetryLaterError extends Error {
  readonly waitMs: number;

  constructor(message: string, waitMs: number) {
    super(message);
    this.waitMs = waitMs;
  }
}

// Also exported on its own, so that the CLI can read its flags without loading zod.
const unitMs: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
  w: 604_800_000,
};

/** The engine counts nanoseconds in 63 bits. */
const longestMs = 2 ** 63 / 1e6;

/** Milliseconds, from `1m30s` and the like. */
export function parseDuration(text: string): number | undefined {
  if (text === "0") return 0;
  const parts = [...text.matchAll(/(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h|d|w)/gy)];
  if (text === "" || parts.map(([whole]) => whole).join("") !== text) return undefined;
  const total = parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (unitMs[unit] ?? 0), 0);
  return total < longestMs ? Number(total.toFixed(6)) : undefined;
}

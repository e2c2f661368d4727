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

export function formatDuration(ms: number): string {
  if (ms > 0 && ms < 1000) return `${ms}ms`;
  const [hours, minutes] = [Math.floor(ms / 3_600_000), Math.floor(ms / 60_000) % 60];
  const seconds = Number(((ms % 60_000) / 1000).toFixed(9));
  return `${hours ? `${hours}h` : ""}${hours || minutes ? `${minutes}m` : ""}${seconds}s`;
}

/** Bytes, from `512m`, `1.5GB` and the like. Units are powers of 1024, and -1 is "no limit". */
export function parseBytes(text: string): number | undefined {
  if (text === "-1") return -1;
  const [, count, unit] = /^(\d+(?:\.\d*)?|\.\d+) ?(?:([kmgtp])(?:i?b)?|b)?$/i.exec(text) ?? [];
  const bytes = Math.floor(Number(count) * 1024 ** (unit ? "kmgtp".indexOf(unit.toLowerCase()) + 1 : 0));
  return Number.isSafeInteger(bytes) ? bytes : undefined;
}

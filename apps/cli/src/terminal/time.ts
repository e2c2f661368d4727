const units = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 } as const;

/** In its largest unit: `3m`. */
export function span(ms: number): string {
  const [name, size] = Object.entries(units).find(([, unit]) => ms >= unit) ?? ["s", units.s];
  return `${Math.floor(Math.max(ms, 0) / size)}${name}`;
}

export const ago = (time: string): string => `${span(Date.now() - Date.parse(time))} ago`;

export const clockTime = (time: string): string => new Date(time).toTimeString().slice(0, 8);

/** Reads `90s`, `5m` or `1h30m`, in milliseconds. */
export function parseSpan(text: string): number | undefined {
  if (!/^(\d{1,9}[dhms])+$/.test(text)) return undefined;
  const parts = [...text.matchAll(/(\d+)(\w)/g)];
  return parts.reduce((sum, [, count, unit]) => sum + Number(count) * units[unit as keyof typeof units], 0);
}

const units = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 } as const;

/** In its largest unit: `3m`. */
export function span(ms: number): string {
  const [name, size] = Object.entries(units).find(([, unit]) => ms >= unit) ?? ["s", units.s];
  return `${Math.floor(Math.max(ms, 0) / size)}${name}`;
}

export const ago = (time: string): string => `${span(Date.now() - Date.parse(time))} ago`;

export const timeUntil = (time: string): string => span(Date.parse(time) - Date.now());

export const clockTime = (time: string): string => new Date(time).toTimeString().slice(0, 8);

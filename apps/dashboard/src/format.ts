import type { Stack } from "@baton/api/client";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const time = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });

export const amount = (value: number): string => compact.format(value);
export const timeOfDay = (at: string | number): string => time.format(new Date(at));
export const moment = (at: string | number): string => dateAndTime.format(new Date(at));
export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function duration(ms: number): string {
  if (ms < 1000) return `${amount(ms)} ms`;
  if (ms < 120_000) return `${amount(Math.round(ms / 100) / 10)} s`;
  if (ms < 7_200_000) return `${Math.round(ms / 60_000)} min`;
  return ms < 172_800_000 ? `${Math.round(ms / 3_600_000)} h` : `${Math.round(ms / 86_400_000)} days`;
}

/** The newest release, unless that was rolled back. */
export const releaseInForce = ({ state, release, lastGoodRelease = release }: Stack): number =>
  state === "rolled-back" ? lastGoodRelease : release;

export const shortName = ({ name, stack }: { name: string; stack: string }): string => name.slice(stack.length + 1);

export { plainText } from "@baton/api/client";

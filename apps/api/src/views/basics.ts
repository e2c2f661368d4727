export function timeOf(ms: number): string;
export function timeOf(ms: number | undefined): string | undefined;
export function timeOf(ms: number | undefined): string | undefined {
  return ms === undefined ? undefined : new Date(ms).toISOString();
}

/** Slot 2 before slot 10. */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;

export const byName = (a: { name: string }, b: { name: string }): number => naturally(a.name, b.name);

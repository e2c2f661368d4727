/** A chart is drawn in a square of this side, and stretched to fit. */
export const SIDE = 100;

/** `undefined` is a gap. */
export type Values = (number | undefined)[];

/** Rounds up to 1, 2, 4, 6, 8 or 10 times a power of ten, so that the axis's midpoint is a round number too. */
export function ceilingFor(value: number): number {
  if (value <= 0) return 1;
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].find((factor) => factor * power >= value)! * power;
}

/** SVG paths for the line through the values and for the area under it. With `isStepped`, each value is a plateau. */
export function shapesOf(values: Values, ceiling: number, isStepped: boolean): { line: string; area: string } {
  const x = (index: number): string => ((index / values.length) * SIDE).toFixed(2);
  let line = "";
  let area = "";
  for (const [index, value] of values.entries()) {
    if (value === undefined) continue;
    const y = (SIDE - (value / ceiling) * SIDE).toFixed(2);
    const [begins, ends] = [values[index - 1] === undefined, values[index + 1] === undefined];
    const points = [...(begins || isStepped ? [index] : []), index + 0.5, ...(ends || isStepped ? [index + 1] : [])]
      .map((place) => `${x(place)},${y}`)
      .join(" ");
    line += `${begins ? "M" : " "}${points}`;
    area += `${begins ? `M${x(index)},${SIDE}` : ""} ${points}${ends ? ` ${x(index + 1)},${SIDE}Z` : ""}`;
  }
  return { line, area };
}

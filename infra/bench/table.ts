export const quantile = (values: number[], share: number): number =>
  values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))] ?? Number.NaN;

export const median = (values: number[]): number => quantile(values, 0.5);

export function printTable(title: string, [columns = [], ...rows]: (string | number)[][]): void {
  const lines = [columns, columns.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`);
  process.stdout.write(`\n${title}\n\n${lines.join("\n")}\n`);
}

export type Target = [what: string, measured: number, bound: "at least" | "at most", target: number];

export function printTargets(targets: Target[]): void {
  const rows = targets.map(([what, measured, bound, target]) => {
    const isMet = bound === "at least" ? measured >= target : measured <= target;
    return [what, measured.toFixed(2), `${bound} ${target}`, isMet ? "met" : "missed"];
  });
  printTable("Targets", [["", "Measured", "Target", ""], ...rows]);
}

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

// Every command writes through here, so that nothing reaches the terminal uncleaned.
import { clean, oneLine, safeJson, shorten } from "./text.ts";

const codes = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33 } as const;
export type Style = keyof typeof codes;

export interface Line {
  text: string;
  style?: Style;
}

/** How many lines of a panel are on the screen, just above the cursor. */
let panelHeight = 0;

const isTerminal = (stream: NodeJS.WriteStream): boolean => stream.isTTY && process.env.TERM !== "dumb";

function paint(stream: NodeJS.WriteStream, text: string, style: Style | undefined): string {
  return style && isTerminal(stream) && !process.env.NO_COLOR ? `\x1b[${codes[style]}m${text}\x1b[0m` : text;
}

function takeDownPanel(): string {
  const erase = panelHeight > 0 ? `\r\x1b[${panelHeight}A\x1b[J` : "";
  panelHeight = 0;
  return erase;
}

function write(stream: NodeJS.WriteStream, text: string): void {
  clearPanel();
  stream.write(`${text}\n`);
}

export function print(text: string, style?: Style): void {
  write(process.stdout, paint(process.stdout, clean(text), style));
}

export function printJson(value: unknown): void {
  write(process.stdout, safeJson(value, 2));
}

export function printJsonLine(value: unknown): void {
  write(process.stdout, safeJson(value, 0));
}

/** For what is not the command's result, and so must stay out of a pipe. */
export function printNote(text: string): void {
  write(process.stderr, clean(text));
}

export function warn(text: string): void {
  write(process.stderr, `${paint(process.stderr, "Warning:", "yellow")} ${clean(text)}`);
}

export function printError(text: string): void {
  write(process.stderr, `${paint(process.stderr, "Error:", "red")} ${clean(text)}`);
}

/** Some CI systems give a job a terminal, but keep all that it prints. */
export const canShowPanel = (): boolean => isTerminal(process.stdout) && !process.env.CI;

/** Draws lines in place of the last panel. Any other output takes the panel down. */
export function showPanel(lines: Line[]): void {
  const { stdout } = process;
  const room = Math.max((stdout.rows || 24) - 2, 2);
  const fitting: Line[] =
    lines.length > room
      ? [...lines.slice(0, room - 1), { text: `… ${lines.length - room + 1} more`, style: "dim" }]
      : lines;
  const drawn = fitting.map(({ text, style }) => {
    const line = shorten(clean(text).replaceAll(/[\t\n]/g, " "), (stdout.columns || 80) - 1);
    return `${paint(stdout, line, style)}\n`;
  });
  // Wrapping is turned off so that a line of wide characters takes one row, and `panelHeight` stays right.
  stdout.write(`${takeDownPanel()}\x1b[?7l${drawn.join("")}\x1b[?7h`);
  panelHeight = drawn.length;
}

export function clearPanel(): void {
  if (panelHeight > 0) process.stdout.write(takeDownPanel());
}

export function alignColumns(rows: string[][]): string[] {
  const cells = rows.map((row) => row.map(oneLine));
  const widths: number[] = [];
  for (const row of cells) row.forEach((cell, i) => (widths[i] = Math.max(widths[i] ?? 0, cell.length)));
  return cells.map((row) =>
    row
      .map((cell, i) => cell.padEnd(widths[i]!))
      .join("   ")
      .trimEnd(),
  );
}

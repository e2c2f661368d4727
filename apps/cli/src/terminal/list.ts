import { type Command, Option } from "commander";
import { alignColumns, print, printJson, printNote } from "./output.ts";

export interface FormatOptions {
  format: "text" | "json";
}

export function addFormatOption(command: Command): Command {
  return command.addOption(new Option("--format <format>", "how to print").choices(["text", "json"]).default("text"));
}

export interface ListLayout<Item> {
  /** By heading. Scripts cut these, so a released column keeps its place and new ones go last. */
  columns: Record<string, (item: Item) => string | number>;
  /** What to say when there is nothing to list. */
  empty: string;
}

export function printList<Item>(items: Item[], { format }: FormatOptions, { columns, empty }: ListLayout<Item>): void {
  if (format === "json") return printJson(items);
  if (items.length === 0) return printNote(empty);
  const rows = items.map((item) => Object.values(columns).map((cellOf) => `${cellOf(item)}`));
  const [headings = "", ...lines] = alignColumns([Object.keys(columns), ...rows]);
  print(headings, "bold");
  print(lines.join("\n"));
}

import { once } from "node:events";
import type { Client, LogEntry, LogQuery } from "@baton/api/client";
import { type Command, InvalidArgumentError } from "commander";
import { connect } from "../api/connect.ts";
import { retryForever } from "../api/retries.ts";
import { addFormatOption, type FormatOptions } from "../terminal/list.ts";
import { print, printJsonLine, warn } from "../terminal/output.ts";
import { prefixed } from "../terminal/text.ts";
import { servicesNamed, taskNamed } from "./names.ts";
import { parseName, parseSince, withExamples } from "./usage.ts";

interface LogOptions extends FormatOptions {
  follow?: boolean;
  tail?: number | "all";
  since?: number;
  timestamps?: boolean;
}

type Line = Extract<LogEntry, { kind: "line" }>;

function parseTail(text: string): number | "all" {
  if (text !== "all" && !/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Give a number of lines, or all.");
  return text === "all" ? text : Number(text);
}

async function scopeOf(client: Client, name: string): Promise<LogQuery> {
  const services = await client.services();
  const one = services.some(({ stack }) => stack === name) ? undefined : taskNamed(name, services);
  return one ?? { stack: servicesNamed(name, services)[0]!.stack };
}

function printLines(lines: Line[], { format, timestamps }: LogOptions): void {
  if (format === "json") return lines.forEach(printJsonLine);
  const texts = lines.flatMap(({ at, service, slot, task, node, text }) =>
    prefixed(`${timestamps ? `${at} ` : ""}${service}.${slot}.${task}@${node} | `, text),
  );
  if (texts.length > 0) print(texts.join("\n"));
}

export function addLogsCommand(program: Command): void {
  const command = program
    .command("logs")
    .description("show what tasks have printed, in time order")
    .argument("<stack|service>", "a stack, a service's full name, or SERVICE.SLOT", parseName)
    .option("-f, --follow", "keep printing new lines, also those of new tasks")
    .option("-n, --tail <lines>", "only each task's last lines (default: all)", parseTail)
    .option("--since <time>", "only those after a time, or within a duration such as 10m", parseSince)
    .option("-t, --timestamps", "show each line's time");
  addFormatOption(command).action(async (name: string, options: LogOptions) => {
    const client = connect();
    const { follow, tail, since } = options;
    const query = { ...(await scopeOf(client, name)), follow, since, tail: tail === "all" ? undefined : tail };
    process.stdout.on("error", () => process.exit(0));

    const newest = new Map<string, string>();
    let hasGap = false;
    const read = async (): Promise<void> => {
      // After a broken connection it starts again at the last line's millisecond, and drops what it has shown.
      const shown = new Map(newest);
      const last = [...shown.values()].toSorted().at(-1);
      const resumed = last === undefined ? query : { ...query, tail: undefined, since: Date.parse(last) };
      for await (const entries of client.logs(resumed)) {
        const lines = entries.filter(
          (entry): entry is Line => entry.kind === "line" && entry.at > (shown.get(entry.task) ?? ""),
        );
        for (const { task, at } of lines) newest.set(task, at);
        printLines(lines, options);
        for (const { kind, text } of entries) if (kind === "gap") warn(text);
        hasGap ||= entries.some(({ kind }) => kind === "gap");
        if (process.stdout.writableNeedDrain) await once(process.stdout, "drain");
      }
    };
    await (follow ? retryForever(read) : read());
    if (hasGap) process.exitCode = 1;
  });
  withExamples(command, "logs -f --tail 20 shop_web", "logs --since 10m -t shop", "logs shop_web.2");
}

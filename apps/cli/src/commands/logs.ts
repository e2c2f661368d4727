import { once } from "node:events";
import { ApiError, type Client, LogCursor, type LogEntry, type LogQuery } from "@baton/api/client";
import { type Command, InvalidArgumentError } from "commander";
import { connect } from "../api/connect.ts";
import { retryForever } from "../api/retries.ts";
import { addFormatOption, type FormatOptions } from "../terminal/list.ts";
import { print, printJsonLine, warn } from "../terminal/output.ts";
import { prefixed } from "../terminal/text.ts";
import { taskNamed, unknownService } from "./names.ts";
import { parseName, parseSince, withExamples } from "./usage.ts";

interface LogOptions extends FormatOptions {
  follow?: boolean;
  tail?: number | "all";
  since?: number;
  until?: number;
  timestamps?: boolean;
}

function parseTail(text: string): number | "all" {
  if (text !== "all" && !/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Give a number of lines, or all.");
  return text === "all" ? text : Number(text);
}

/** A pruned service is in no listing, so the API is asked about each way to read the name, the longest first. */
async function prunedNamed(client: Client, name: string): Promise<LogQuery | undefined> {
  for (let end = name.length; end > 0; end = name.lastIndexOf(".", end - 1)) {
    const service = name.slice(0, end);
    try {
      await client.logs({ service, tail: 0, until: 0 }).next();
      return { service, task: name.slice(end + 1) || undefined };
    } catch (error) {
      if (!(error instanceof ApiError && error.problem.code === "not-found")) throw error;
    }
  }
  return undefined;
}

async function scopeOf(client: Client, name: string): Promise<LogQuery> {
  const services = await client.services();
  if (services.some(({ stack }) => stack === name)) return { stack: name };
  const mayBePruned = services.some(({ stack }) => name.startsWith(`${stack}_`));
  const scope = taskNamed(name, services) ?? (mayBePruned ? await prunedNamed(client, name) : undefined);
  if (!scope) throw unknownService(name, services, ["stack", "service"]);
  return scope;
}

/** A gap goes to standard error, at its place among the lines. */
function printEntries(entries: LogEntry[], { format, timestamps }: LogOptions): void {
  const texts: string[] = [];
  const flush = (): void => void (texts.length > 0 && print(texts.splice(0).join("\n")));
  for (const entry of entries) {
    if (entry.kind === "gap") {
      flush();
      warn(entry.text);
    } else if (format === "json") printJsonLine(entry);
    else {
      const { at, service, slot, task, node, text } = entry;
      texts.push(...prefixed(`${timestamps ? `${at} ` : ""}${service}.${slot}.${task}@${node} | `, text));
    }
  }
  flush();
}

export function addLogsCommand(program: Command): void {
  const command = program
    .command("logs")
    .description("show what tasks have printed, replaced ones too, in time order")
    .argument("<stack|service>", "a stack, a service's full name, or SERVICE.SLOT", parseName)
    .option("-f, --follow", "keep printing new lines, also those of new tasks")
    .option("-n, --tail <lines>", "only each task's last lines (default: all)", parseTail)
    .option("--since <time>", "only those after a time, or within a duration such as 10m", parseSince)
    .option("--until <time>", "only those up to a time, or older than a duration", parseSince)
    .option("-t, --timestamps", "show each line's time");
  addFormatOption(command).action(async (name: string, options: LogOptions) => {
    const client = connect();
    const { follow, tail, since, until } = options;
    const query = { ...(await scopeOf(client, name)), follow, since, until, tail: tail === "all" ? undefined : tail };
    process.stdout.on("error", () => process.exit(0));

    const cursor = new LogCursor();
    let isIncomplete = false;
    const read = async (): Promise<void> => {
      const wanted = cursor.hasLines ? { ...query, tail: undefined } : query;
      for await (const entries of cursor.read(wanted, (narrowed) => client.logs(narrowed))) {
        printEntries(entries, options);
        // Lines that are gone for good are no failure of this command.
        isIncomplete ||= entries.some((entry) => entry.kind === "gap" && entry.cause === "unreachable");
        if (process.stdout.writableNeedDrain) await once(process.stdout, "drain");
      }
    };
    await (follow ? retryForever(read) : read());
    if (isIncomplete) process.exitCode = 1;
  });
  withExamples(
    command,
    "logs -f --tail 20 shop_web",
    "logs --since 10m -t shop",
    "logs --since 26h --until 24h shop_web",
    "logs shop_web.2",
  );
}

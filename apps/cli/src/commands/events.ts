import type { Client, Event } from "@baton/api/client";
import type { Command } from "commander";
import { connect } from "../api/connect.ts";
import { retryForever } from "../api/retries.ts";
import { describeEvent } from "../progress/describe.ts";
import { addFormatOption, type FormatOptions } from "../terminal/list.ts";
import { print, printJson, printJsonLine, printNote } from "../terminal/output.ts";
import { servicesNamed } from "./names.ts";
import { parseName, parseSince, withExamples } from "./usage.ts";

const WAIT_SECONDS = 25;

interface EventOptions extends FormatOptions {
  follow?: boolean;
  since?: number;
}

/** A removed stack's events are kept for a while, so a name that has some counts as a stack. */
async function scopeOf(client: Client, name: string | undefined): Promise<{ stack?: string; service?: string }> {
  if (name === undefined) return {};
  const services = await client.services();
  const isLive = services.some((service) => service.stack === name || service.name === name);
  if (!isLive && (await client.events({ stack: name })).events.length > 0) return { stack: name };
  const { stack } = servicesNamed(name, services)[0]!;
  return stack === name ? { stack } : { stack, service: name };
}

function printEvent(event: Event): void {
  for (const line of describeEvent(event)) print(`${event.at} ${line}`);
}

export function addEventsCommand(program: Command): void {
  const command = program
    .command("events")
    .description("show what has happened to releases and tasks")
    .argument("[stack|service]", "only this stack's or service's", parseName)
    .option("-f, --follow", "keep printing new events; as JSON, one to a line")
    .option("--since <time>", "only those after a time, or within a duration such as 10m", parseSince);
  addFormatOption(command).action(async (name: string | undefined, { follow, since, format }: EventOptions) => {
    const client = connect();
    const { stack, service } = await scopeOf(client, name);
    const inScope = (event: Event): boolean => service === undefined || event.service === service;
    let page = await client.events({ stack, after: since?.toString() });
    if (!follow) {
      const events = page.events.filter(inScope);
      if (format === "json") return printJson(events);
      return events.length === 0 ? printNote("There are no events.") : events.forEach(printEvent);
    }
    process.stdout.on("error", () => process.exit(0));
    for (;;) {
      page.events.filter(inScope).forEach(format === "json" ? printJsonLine : printEvent);
      const after = page.cursor;
      page = await retryForever(() => client.events({ stack, after, wait: WAIT_SECONDS }));
    }
  });
  withExamples(command, "events --since 1h shop", "events -f --format json");
}

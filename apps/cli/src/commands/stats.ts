import { type Client, type Stats, describeCores, describeFreeDisk, describeMemory } from "@baton/api/client";
import type { Command } from "commander";
import { connect } from "../api/connect.ts";
import { addFormatOption, type FormatOptions, printList } from "../terminal/list.ts";
import { print, printJson, warn } from "../terminal/output.ts";
import { servicesNamed } from "./names.ts";
import { parseName, withExamples } from "./usage.ts";

async function statsOf(client: Client, name: string | undefined): Promise<Stats> {
  if (name === undefined) return client.stats();
  const isStack = servicesNamed(name, await client.services()).some(({ stack }) => stack === name);
  return client.stats(isStack ? { stack: name } : { service: name });
}

function printStats({ tasks, nodes }: Stats, options: FormatOptions): void {
  printList(tasks, options, {
    empty: "No task is running.",
    columns: {
      ID: ({ id }) => id,
      TASK: ({ service, slot }) => `${service}.${slot}`,
      NODE: ({ node }) => node,
      "CPU (CORES)": ({ usage, limits }) => describeCores(usage, limits),
      MEMORY: ({ usage, limits }) => describeMemory(usage, limits),
    },
  });
  if (nodes.length === 0) return;
  print("");
  printList(nodes, options, {
    empty: "",
    columns: {
      NODE: ({ name }) => name,
      "CPU (CORES)": ({ usage, capacity }) => describeCores(usage, capacity),
      MEMORY: ({ usage, capacity }) => describeMemory(usage, capacity),
      "FREE DISK": ({ disk }) => describeFreeDisk(disk),
    },
  });
}

export function addStatsCommand(program: Command): void {
  const command = program
    .command("stats")
    .description("show the CPU and memory that tasks and nodes use")
    .argument("[stack|service]", "only this stack's or service's tasks", parseName);
  addFormatOption(command).action(async (name: string | undefined, options: FormatOptions) => {
    const stats = await statsOf(connect(), name);
    if (options.format === "json") printJson(stats);
    else printStats(stats, options);
    for (const warning of stats.warnings) warn(warning);
    if (stats.warnings.length > 0) process.exitCode = 1;
  });
  withExamples(command, "stats", "stats shop_web --format json");
}

import type { Task } from "@baton/api/client";
import type { Command } from "commander";
import { connect } from "../api/connect.ts";
import { describeCalls } from "../progress/calls.ts";
import { describeFailure } from "../progress/describe.ts";
import { addFormatOption, type FormatOptions } from "../terminal/list.ts";
import { print, printJson } from "../terminal/output.ts";
import { oneLine } from "../terminal/text.ts";
import { ago } from "../terminal/time.ts";
import { servicesNamed } from "./names.ts";
import { parseName, withExamples } from "./usage.ts";
import { describeRuns, describeSchedule } from "../progress/runs.ts";

/** The task may be of a release that no longer runs, and may have ended long ago. */
const describeWithOrigin = (task: Task): string[] =>
  describeFailure(task).toSpliced(
    1,
    0,
    `  Release ${task.release}${task.endedAt ? `, ended ${ago(task.endedAt)}` : ""}`,
  );

export function addWhyCommand(program: Command): void {
  const command = program
    .command("why")
    .description("say what a service waits for or why it failed, and who calls it")
    .argument("<service|stack>", "a service's full name, or a stack for all of its services", parseName);
  addFormatOption(command).action(async (name: string, { format }: FormatOptions) => {
    const client = connect();
    const services = servicesNamed(name, await client.services());
    const explanations = [];
    for (const service of services) explanations.push(await client.why(service.name));
    if (format === "json") return printJson(explanations);
    for (const { service, summary, reasons, failure, calls, schedule, runs = [] } of explanations) {
      print(summary, "bold");
      for (const line of [...reasons.map(oneLine), ...(failure ? describeWithOrigin(failure) : [])]) print(`  ${line}`);
      for (const line of [...(schedule ? [describeSchedule(schedule)] : []), ...describeRuns(runs)]) print(`  ${line}`);
      for (const line of calls ? describeCalls(service, calls) : []) print(`  ${line}`);
    }
  });
  withExamples(command, "why shop_web", "why shop");
}

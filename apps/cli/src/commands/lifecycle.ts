import type { Command } from "commander";
import { connect } from "../api/connect.ts";
import { retryBriefly } from "../api/retries.ts";
import { runChanges } from "../progress/follow.ts";
import { addWaitOptions, type WaitOptions } from "../progress/waiting.ts";
import { servicesNamed, shortName } from "./names.ts";
import { parseName, withExamples } from "./usage.ts";

function addCommand(program: Command, kind: "stop" | "start" | "restart", description: string): Command {
  const command = program
    .command(kind)
    .description(description)
    .argument("<stack|service>", "a service's full name, or a stack for all of its services", parseName);
  return addWaitOptions(command).action(async (name: string, options: WaitOptions & { spread?: boolean }) => {
    const client = connect();
    const first = servicesNamed(name, await retryBriefly(() => client.services()))[0]!;
    const request = { service: first.stack === name ? undefined : shortName(first), spread: options.spread };
    await runChanges(client, options, (submitting) => client.lifecycle(first.stack, kind, request, submitting));
  });
}

export function addLifecycleCommands(program: Command): void {
  const stop = addCommand(program, "stop", "drain and stop a stack or a service, keeping its releases and counts");
  withExamples(stop, "stop shop", "stop shop_worker");
  const start = addCommand(program, "start", "start what was stopped, and what it depends on");
  withExamples(start, "start shop");
  const restart = addCommand(program, "restart", "replace the tasks in a rolling restart, with no new release");
  restart.option("--spread", "also even the tasks out over the nodes");
  withExamples(restart, "restart shop_web", "restart --spread shop");
}

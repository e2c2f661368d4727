import type { Client } from "@baton/api/client";
import type { Command } from "commander";
import { connect } from "../api/connect.ts";
import { retryForever } from "../api/retries.ts";
import { CliError } from "../cli-error.ts";
import { runLayout } from "../progress/runs.ts";
import { addFormatOption, type FormatOptions, printList } from "../terminal/list.ts";
import { print, printNote } from "../terminal/output.ts";
import { addExecOptions, commandOf, type ExecOptions } from "./exec.ts";
import { unknownService } from "./names.ts";
import { parseName, withExamples } from "./usage.ts";

interface RunOptions extends ExecOptions {
  detach?: boolean;
  entrypoint?: string;
}

async function connectFor(service: string): Promise<Client> {
  const client = connect();
  const services = await client.services();
  if (!services.some(({ name }) => name === service)) throw unknownService(service, services);
  return client;
}

/** Such as `-it` or `--user=app`. */
function isFlagOf({ options }: Command, word: string): boolean {
  const flags = /^-\w+$/.test(word) ? word.match(/\w/g)!.map((letter) => `-${letter}`) : word.split("=", 1);
  return flags.every((flag) => options.some(({ short, long }) => flag === short || flag === long));
}

async function run(service: string, words: string[], options: RunOptions, self: Command): Promise<void> {
  const { interactive, tty, user, workdir, env = [], detach, entrypoint } = options;
  // The words go to an entrypoint, so they may well begin with a flag, as in `--entrypoint sh SERVICE -c SCRIPT`.
  const isMisplaced = (word: string): boolean => entrypoint === undefined && isFlagOf(self, word);
  const command = commandOf(words, options, `run -it ${service} sh`, isMisplaced);
  if (detach && (interactive || tty))
    throw new CliError("A detached run has no input or terminal. Leave out -i and -t.", 2);
  const client = await connectFor(service);
  const request = {
    command: command.length > 0 ? command : undefined,
    entrypoint: entrypoint === undefined ? undefined : [entrypoint].filter(Boolean),
    environment: Object.fromEntries(env),
    user,
    workingDir: workdir,
  };
  if (detach) {
    const { id } = await client.startRun(service, request);
    print(id!);
    return printNote(`Follow it with: baton logs -f ${service}.run.${id}`);
  }
  const { attach, terminalSize } = await import("../api/attach.ts");
  const streams = { stdin: interactive, terminal: tty ? terminalSize() : undefined };
  const { id } = await client.startRun(service, { ...request, attach: streams });
  process.exitCode = await attach(client.runAddress(service, id!), { hasInput: interactive, tty });
}

function addRunCommand(program: Command): void {
  const command = program
    .command("run")
    .description("run a command in a new task, or start a scheduled job now")
    .argument("<service>", "a service's full name", parseName)
    .argument("[command...]", "the command and its arguments (default: the service's own)");
  addExecOptions(command)
    .option("-d, --detach", "print the run's id, and let it go on without this command")
    .option("--entrypoint <program>", "replace the image's entrypoint")
    .action(run);
  withExamples(command, "run shop_web rake db:seed", "run -it shop_web sh", "run --detach shop_report");
}

function addRunsCommand(program: Command): void {
  const command = program
    .command("runs")
    .description("list a service's runs, the newest first")
    .argument("<service>", "a service's full name", parseName);
  addFormatOption(command).action(async (service: string, options: FormatOptions) => {
    printList(await (await connectFor(service)).runs(service), options, runLayout);
  });
  withExamples(command, "runs shop_report");
}

function addCancelCommand(program: Command): void {
  const command = program
    .command("cancel")
    .description("stop a run, and wait until it has ended")
    .argument("<service>", "a service's full name", parseName)
    .argument("<run>", "the run's id, as baton runs lists it", parseName)
    .action(async (service: string, id: string) => {
      const client = await connectFor(service);
      await client.cancelRun(service, id);
      for (const watch = { wait: 30 }; ;) {
        const found = (await retryForever(() => client.runs(service, watch))).find((one) => one.id === id);
        if (!found || found.endedAt) return print(`The run ${id} ${found?.message ?? "has ended"}.`);
      }
    });
  withExamples(command, "cancel shop_report 3f9c2a71b0de");
}

export const runCommands = [addRunCommand, addRunsCommand, addCancelCommand];

import { type Command, InvalidArgumentError } from "commander";
import { connect } from "../api/connect.ts";
import { CliError } from "../cli-error.ts";
import { taskNamed, unknownService } from "./names.ts";
import { each, parseName, withExamples } from "./usage.ts";

export interface ExecOptions {
  interactive?: boolean;
  tty?: boolean;
  user?: string;
  workdir?: string;
  env?: [string, string][];
}

function parseVariable(text: string): [string, string] {
  const [, name, value] = /^([^=]+)(?:=(.*))?$/s.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError("Give NAME=VALUE, or NAME for your own value of it.");
  return [name, value ?? process.env[name] ?? ""];
}

/** The flags that `exec` and `run` share with Docker's. All that follows the service belongs to the command. */
export const addExecOptions = (command: Command): Command =>
  command
    .option("-i, --interactive", "pass standard input on")
    .option("-t, --tty", "give the command a terminal")
    .option("-u, --user <user>", "run it as this user")
    .option("-w, --workdir <path>", "run it in this folder")
    .option("-e, --env <name=value>", "set a variable", each(parseVariable))
    .passThroughOptions();

/**
 * Checks what was typed after the service. `example` shows the right order, and `isFlag` tells whether the first word
 * was meant for Baton.
 */
export function commandOf(
  words: string[],
  { interactive, tty }: ExecOptions,
  example: string,
  isFlag = (word: string): boolean => word.startsWith("-"),
): string[] {
  const args = words[0] === "--" ? words.slice(1) : words;
  if (words.length > 0 && (args.length === 0 || (words[0] !== "--" && isFlag(args[0]!))))
    throw new CliError(`Give flags before the service, and then the command: baton ${example}`, 2);
  if (interactive && tty && !process.stdin.isTTY)
    throw new CliError("Standard input is not a terminal. Leave out -t.", 2);
  return args;
}

export function addExecCommand(program: Command): void {
  const command = program
    .command("exec")
    .description("run a command in a task, on whichever node it is")
    .argument("<service>", "a service's full name, or SERVICE.SLOT", parseName)
    .argument("<command...>", "the command and its arguments");
  addExecOptions(command).action(async (name: string, words: string[], options: ExecOptions) => {
    const { interactive, tty, user, workdir, env = [] } = options;
    const args = commandOf(words, options, `exec -it ${name} sh`);
    const client = connect();
    const services = await client.services();
    const place = taskNamed(name, services);
    if (!place) throw unknownService(name, services);
    const { attach } = await import("../api/attach.ts");
    const start = { command: args, user, workingDir: workdir, environment: Object.fromEntries(env) };
    process.exitCode = await attach(client.execAddress(place), { start, hasInput: interactive, tty });
  });
  withExamples(command, "exec -it shop_web sh", "exec shop_web.2 env", "exec -i shop_db psql -U shop < dump.sql");
}

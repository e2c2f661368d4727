import { type Command, InvalidArgumentError } from "commander";
import { connect } from "../api/connect.ts";
import { CliError } from "../cli-error.ts";
import { taskNamed, unknownService } from "./names.ts";
import { each, parseName, withExamples } from "./usage.ts";

interface ExecOptions {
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

export function addExecCommand(program: Command): void {
  const command = program
    .command("exec")
    .description("run a command in a task, on whichever node it is")
    .argument("<service>", "a service's full name, or SERVICE.SLOT", parseName)
    .argument("<command...>", "the command and its arguments")
    .option("-i, --interactive", "pass standard input on")
    .option("-t, --tty", "give the command a terminal")
    .option("-u, --user <user>", "run it as this user")
    .option("-w, --workdir <path>", "run it in this folder")
    .option("-e, --env <name=value>", "set a variable", each(parseVariable))
    .passThroughOptions()
    .action(async (name: string, words: string[], { interactive, tty, user, workdir, env = [] }: ExecOptions) => {
      const args = words[0] === "--" ? words.slice(1) : words;
      if (args.length === 0 || args[0]!.startsWith("-")) {
        throw new CliError(`Give flags before the service, and then the command: baton exec -it ${name} sh`, 2);
      }
      if (interactive && tty && !process.stdin.isTTY) {
        throw new CliError("Standard input is not a terminal. Leave out -t.", 2);
      }
      const client = connect();
      const services = await client.services();
      const place = taskNamed(name, services);
      if (!place) throw unknownService(name, services);
      const { attach } = await import("../api/attach.ts");
      const environment = Object.fromEntries(env);
      const start = { command: args, stdin: interactive, user, workingDir: workdir, environment };
      process.exitCode = await attach(client.execAddress(place), start, { tty: tty === true });
    });
  withExamples(command, "exec -it shop_web sh", "exec shop_web.2 env", "exec -i shop_db psql -U shop < dump.sql");
}

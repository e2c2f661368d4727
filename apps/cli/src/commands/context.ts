import { type Command, Option } from "commander";
import { CliError } from "../cli-error.ts";
import { DEFAULT_CONTEXT, readContexts, unknownContext, writeContexts } from "../contexts/file.ts";
import { DEFAULT_API } from "../ssh/address.ts";
import { addFormatOption, type FormatOptions, printList } from "../terminal/list.ts";
import { print, warn } from "../terminal/output.ts";
import { each, parseName, withExamples } from "./usage.ts";

export function warnIfOverridden(env: NodeJS.ProcessEnv): void {
  const variable = ["BATON_URL", "BATON_CONTEXT", "BATON_TOKEN"].find((name) => env[name]);
  if (variable) warn(`${variable} is set, and wins over the current context.`);
}

function list(options: FormatOptions): void {
  const { current, contexts } = readContexts(process.env);
  const rows = [{ name: DEFAULT_CONTEXT, url: DEFAULT_API }, ...contexts].map(({ name, url }) => ({
    name,
    url,
    current: name === current,
  }));
  printList(rows, options, {
    empty: "",
    columns: { CONTEXT: ({ name }) => name, CURRENT: (row) => (row.current ? "*" : ""), URL: ({ url }) => url },
  });
  warnIfOverridden(process.env);
}

function use(name: string): void {
  const saved = readContexts(process.env);
  if (name !== DEFAULT_CONTEXT && !saved.contexts.some((one) => one.name === name)) throw unknownContext(name, saved);
  writeContexts(process.env, { ...saved, current: name });
  print(`Commands now go to ${name}.`);
  warnIfOverridden(process.env);
}

function remove(names: string[]): void {
  const saved = readContexts(process.env);
  if (names.includes(DEFAULT_CONTEXT)) throw new CliError("The context default is this machine, and stays.", 2);
  const unknown = names.find((name) => !saved.contexts.some((one) => one.name === name));
  if (unknown) throw unknownContext(unknown, saved);
  const current = names.includes(saved.current) ? DEFAULT_CONTEXT : saved.current;
  writeContexts(process.env, {
    ...saved,
    current,
    contexts: saved.contexts.filter(({ name }) => !names.includes(name)),
  });
  for (const name of new Set(names)) print(`Removed the context ${name}. Its cluster keeps running.`);
  if (current !== saved.current) print(`Commands now go to ${current}.`);
}

export function addContextCommand(program: Command): void {
  const context = program.command("context").description("list, choose and remove saved clusters");
  addFormatOption(context.command("ls").description("list the contexts")).action(list);
  context
    .command("use")
    .description("send commands to this cluster from now on")
    .argument("<name>", "a context's name; default is this machine", parseName)
    .action(use);
  context
    .command("rm")
    .description("forget contexts and their tokens; the clusters keep running")
    .argument("<name...>", "a context's name", each(parseName))
    .action(remove);
  withExamples(context, "context use production", "--context staging ls");
}

/** Accepts `--context` before any command and after it. Call it once all commands are added. */
export function addContextOption(program: Command): void {
  const add = (command: Command): void => {
    const option = new Option("--context <name>", "talk to this saved cluster").argParser(parseName);
    command.addOption(option.hideHelp(command !== program));
    command.commands.forEach(add);
  };
  add(program);
  program.hook("preAction", (_program, command) => {
    const { context } = command.optsWithGlobals<{ context?: string }>();
    if (context === undefined) return;
    if (process.env.BATON_URL) warn(`BATON_URL is set, and wins over --context ${context}.`);
    process.env.BATON_CONTEXT = context;
    // Some commands send their options to the API, or count them.
    delete command.opts().context;
  });
}

import type { Command, Option } from "commander";
import { type NameKind, nameKinds } from "../cli-error.ts";

export interface Suggestion {
  word: string;
  description?: string;
}

type Names = (kinds: NameKind[]) => Promise<string[]>;

interface Place {
  command: Command;
  /** How many of its arguments are there already. */
  given: number;
  /** The option whose value comes next. */
  option?: Option;
}

function placeAfter(program: Command, words: string[]): Place {
  let place: Place = { command: program, given: 0 };
  for (const word of words) {
    const { command, given, option } = place;
    const child = command.commands.find((one) => one.name() === word);
    const flag = command.options.find(({ long, short }) => word === long || word === short);
    // Bash makes three words of --format=json.
    if (option) place = word === "=" ? place : { command, given };
    else if (child) place = { command: child, given: 0 };
    else if (word.startsWith("-")) place = { command, given, option: flag?.required ? flag : undefined };
    else place = { command, given: given + 1 };
  }
  return place;
}

/** Derives the kinds from the argument's name. `<name>` under `node rm` is a node, but under `node add` is new. */
function kindsOf(command: Command, argument: string): NameKind[] {
  const isExisting = argument === "name" && !["add", "create"].includes(command.name());
  const what = isExisting ? command.parent!.name() : argument;
  return nameKinds.filter((kind) => what.split(/[|=]/).includes(kind));
}

async function candidates({ command, given, option }: Place, typed: string, names: Names): Promise<Suggestion[]> {
  const values = async (choices: readonly string[] | undefined, kinds: NameKind[]): Promise<Suggestion[]> =>
    (choices ?? (kinds.length > 0 ? await names(kinds) : [])).map((word) => ({ word }));
  const help = command.createHelp();
  if (option) return values(option.argChoices, kindsOf(command, option.name()));
  if (typed.startsWith("-"))
    return help.visibleOptions(command).map(({ long, description }) => ({ word: long!, description }));
  if (command.commands.length > 0) {
    return help.visibleCommands(command).map((child) => ({ word: child.name(), description: child.description() }));
  }
  const argument = command.registeredArguments[given] ?? command.registeredArguments.find(({ variadic }) => variadic);
  return argument ? values(argument.argChoices, kindsOf(command, argument.name())) : [];
}

/** `words` are those after `baton`, up to and with the one that is being typed. */
export async function suggest(program: Command, words: string[], names: Names): Promise<Suggestion[]> {
  const typed = words.at(-1) ?? "";
  const all = await candidates(placeAfter(program, words.slice(0, -1)), typed, names);
  // Names come from the server, so drop any that a shell could interpret.
  return all.filter(({ word }) => word.startsWith(typed) && /^[\w.-]+$/.test(word));
}

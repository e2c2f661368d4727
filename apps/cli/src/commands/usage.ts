import { parseDuration } from "@baton/core/duration";
import { type Command, InvalidArgumentError } from "commander";

export function withExamples(command: Command, ...examples: string[]): Command {
  return command.addHelpText("after", `\nExamples:\n${examples.map((example) => `  baton ${example}`).join("\n")}`);
}

/** A name becomes part of a URL, in which an empty one or `..` would lead to another route. */
export function parseName(text: string): string {
  if (!/^[a-zA-Z0-9][\w.-]*$/.test(text)) {
    throw new InvalidArgumentError("A name has letters, digits, '_', '.' and '-', with a letter or digit first.");
  }
  return text;
}

/** For an option that may be repeated, or an argument that takes several values. */
export function each<Value>(parse: (text: string) => Value): (text: string, earlier?: Value[]) => Value[] {
  return (text, earlier = []) => [...earlier, parse(text)];
}

export function parseSince(text: string): number {
  const span = parseDuration(text);
  const time = span !== undefined ? Date.now() - span : /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(text) : Number.NaN;
  if (Number.isNaN(time)) throw new InvalidArgumentError("Give a duration such as 10m, or an ISO 8601 time.");
  return Math.max(Math.floor(time), 0);
}

export function parseRelease(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Give a number from: baton releases STACK");
  return Number(text);
}

/** In seconds. */
export function parseLifetime(text: string): number {
  const ms = parseDuration(text);
  if (!ms) throw new InvalidArgumentError("Give a duration such as 12h or 90d.");
  return Math.ceil(ms / 1000);
}

import { parseDuration } from "@baton/core";
import { quote } from "../problems.ts";

/** Its message continues a sentence that begins with a middleware's name. */
export class UnreadableError extends Error {}

export function unreadable(problem: string): never {
  throw new UnreadableError(problem);
}

export const listOf = (text = ""): string[] =>
  text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);

export const isTrue = (text = ""): boolean => /^(true|t|1)$/i.test(text);

/** The options of one middleware, by their names in lower case. It notes which were read. */
export class Options {
  readonly #kind: string;
  readonly #given: Map<string, string>;
  readonly #unread: Set<string>;

  constructor(kind: string, given: Map<string, string>) {
    this.#kind = kind;
    this.#given = given;
    this.#unread = new Set(given.keys());
  }

  get firstUnread(): string | undefined {
    return [...this.#unread][0];
  }

  /** The name "" is the label of the kind itself, as in `compress=true`. */
  text(name: string): string | undefined {
    const key = name === "" ? this.#kind : `${this.#kind}.${name}`;
    this.#unread.delete(key);
    return this.#given.get(key) || undefined;
  }

  flag(name: string): true | undefined {
    const isSet = this.#parsed(name, "true or false", (text) =>
      /^(false|f|0)$/i.test(text) ? false : isTrue(text) || undefined,
    );
    return isSet || undefined;
  }

  count(name: string): number | undefined {
    return this.#parsed(name, "a whole number", (text) => (/^\d{1,15}$/.test(text) ? Number(text) : undefined));
  }

  /** A bare number is seconds. */
  milliseconds(name: string): number | undefined {
    return this.#parsed(name, "a duration", (text) => parseDuration(/^\d+$/.test(text) ? `${text}s` : text));
  }

  list(name: string): string[] | undefined {
    const items = listOf(this.text(name));
    return items.length > 0 ? items : undefined;
  }

  /** The options under `name`, by the rest of their names. */
  entries(name: string): [string, string][] {
    const prefix = `${this.#kind}.${name}.`;
    const keys = [...this.#given.keys()].filter((key) => key.startsWith(prefix)).map((key) => key.slice(prefix.length));
    return keys.map((key) => [key, this.text(`${name}.${key}`) ?? ""]);
  }

  /** For options that change nothing here. */
  ignore(...names: string[]): void {
    for (const name of names) this.text(name);
  }

  #parsed<Value>(name: string, expected: string, parse: (text: string) => Value | undefined): Value | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    return parse(text) ?? unreadable(`has ${quote(text)} as its ${name}, where ${expected} belongs`);
  }
}

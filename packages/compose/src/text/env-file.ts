import type { Report } from "../problems.ts";
import { cut } from "../records.ts";
import { interpolate, type Scope } from "./interpolate.ts";

export interface FileScope extends Scope {
  /** The variables of the files that were read before this one. */
  earlier: ReadonlyMap<string, string>;
}

const escapes: Record<string, string> = {
  a: "\x07",
  b: "\b",
  f: "\f",
  n: "\n",
  r: "\r",
  t: "\t",
  v: "\v",
  '"': '"',
  "\\": "\\",
  $: "$$",
};

const unescapeDouble = (text: string): string =>
  text.replace(/\\(0[0-7]{3}|.)/gs, (whole, code: string) =>
    code.length > 1 ? String.fromCharCode(Number.parseInt(code, 8)) : (escapes[code] ?? whole),
  );

const unescapeSingle = (text: string): string => text.replace(/\\(.)/gs, (whole, char) => (char === "'" ? "'" : whole));

function closingQuote(text: string, start: number): number {
  for (let i = start + 1; i < text.length; i += text[i] === "\\" ? 2 : 1) if (text[i] === text[start]) return i;
  return -1;
}

/**
 * Compose's `.env` grammar. A value may use the variables of `scope`, else those above it, else those of earlier files.
 * No message repeats a line, since any may hold a password.
 */
export function parseEnvFile(text: string, file: string, scope: FileScope, report: Report): Map<string, string> {
  const values = new Map<string, string>();
  const inner: Scope = {
    ...scope,
    lookup: (name) => scope.lookup(name) ?? values.get(name) ?? scope.earlier.get(name),
  };
  const blank = /\s+|#[^\n]*/y;
  const head = /(?:export[ \t]+)?([\p{L}\p{N}_.[\]-]+)[^\S\n]*(?:([=:])([^\S\n]*)|(?=\n|$))/uy;
  let [position, line] = [0, 1];
  const take = (end: number): string => {
    const taken = text.slice(position, end);
    line += taken.split("\n").length - 1;
    position = end;
    return taken;
  };

  while (position < text.length) {
    blank.lastIndex = head.lastIndex = position;
    if (blank.test(text)) {
      take(blank.lastIndex);
      continue;
    }
    const here = report.on({ file, line });
    const [, name = "", separator] = head.exec(text) ?? here.fail("expected NAME=VALUE, with no space in the name");
    take(head.lastIndex);
    scope.budget.spend(1, 0, here);
    const opening = text[position];
    if (separator === undefined) {
      const inherited = scope.lookup(name);
      if (inherited !== undefined) values.set(name, inherited);
    } else if (opening === '"' || opening === "'") {
      const end = closingQuote(text, position);
      if (end < 0) here.at(name).fail(`the opening ${opening} is never closed`);
      const quoted = take(end + 1).slice(1, -1);
      values.set(
        name,
        opening === "'" ? unescapeSingle(quoted) : interpolate(unescapeDouble(quoted), inner, here.at(name)),
      );
    } else {
      const end = text.indexOf("\n", position);
      const [value] = cut(take(end < 0 ? text.length : end), " #");
      values.set(name, interpolate(value.trimEnd(), inner, here.at(name)));
    }
  }
  return values;
}

/** `format: raw`, as `docker run --env-file` reads: quotes and `$` are part of the value. */
export function parseRawEnvFile(text: string, file: string, scope: Scope, report: Report): Map<string, string> {
  const values = new Map<string, string>();
  for (const [i, line] of text.split("\n").entries()) {
    const [name, given] = cut(line.trimStart(), "=");
    if (name.startsWith("#") || line.trim() === "") continue;
    const here = report.on({ file, line: i + 1 });
    if (!/^\S+$/.test(name)) here.fail("expected NAME=VALUE, with no space in the name");
    scope.budget.spend(1, 0, here);
    const value = given ?? scope.lookup(name);
    if (value !== undefined) values.set(name, value);
  }
  return values;
}

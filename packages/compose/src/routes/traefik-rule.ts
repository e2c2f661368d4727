// Reads a Traefik rule as the hosts and paths that it matches.
import { quote } from "../problems.ts";
import { hostOf, pathOf } from "./addresses.ts";

/** With no `host`, any. Unless `exact`, every path that starts with `path`. */
export interface Scope {
  host: string | undefined;
  path: string;
  exact: boolean;
}

export interface Rule {
  /** With a `problem`, these cover more than the rule does, never less. */
  scopes: Scope[];
  problem: string | undefined;
}

const EVERYTHING: Scope = { host: undefined, path: "/", exact: false };
const TOKEN = /\s*(&&|\|\||[(),!]|\w+|`[^`]*`|"[^"\\]*"|\S)/gy;
const MAX_SCOPES = 200;
const MAX_DEPTH = 32;

class Unreadable extends Error {}

const coversPath = (a: Scope, b: Scope): boolean =>
  a.exact ? b.exact && a.path === b.path : b.path.startsWith(a.path);

export const covers = (a: Scope, b: Scope): boolean => (a.host === undefined || a.host === b.host) && coversPath(a, b);

/** What both match, if anything. */
export function overlap(a: Scope, b: Scope): Scope[] {
  if (a.host !== undefined && b.host !== undefined && a.host !== b.host) return [];
  const narrower = coversPath(a, b) ? b : coversPath(b, a) ? a : undefined;
  return narrower ? [{ ...narrower, host: a.host ?? b.host }] : [];
}

function bounded(scopes: Scope[]): Scope[] {
  if (scopes.length > MAX_SCOPES) throw new Unreadable(`its rule has more than ${MAX_SCOPES} hosts and paths`);
  return scopes;
}

class RuleReader {
  problem: string | undefined;
  readonly #tokens: string[];
  #at = 0;

  constructor(text: string) {
    this.#tokens = [...text.matchAll(TOKEN)].map(([, token = ""]) => token);
  }

  whole(): Scope[] {
    const scopes = this.#either(0);
    if (this.#at < this.#tokens.length) throw this.#unexpected();
    return scopes;
  }

  #either(depth: number): Scope[] {
    let scopes = this.#both(depth);
    while (this.#take("||")) scopes = bounded([...scopes, ...this.#both(depth)]);
    return scopes;
  }

  #both(depth: number): Scope[] {
    let scopes = this.#single(depth);
    while (this.#take("&&")) {
      const others = this.#single(depth);
      scopes = bounded(scopes.flatMap((a) => others.flatMap((b) => overlap(a, b))));
    }
    return scopes;
  }

  #single(depth: number): Scope[] {
    if (depth > MAX_DEPTH) throw new Unreadable(`its rule is nested more than ${MAX_DEPTH} deep`);
    if (this.#take("!")) {
      this.#single(depth + 1);
      return this.#unsupported('its rule uses "!"');
    }
    if (this.#take("(")) {
      const scopes = this.#either(depth + 1);
      this.#expect(/^\)$/);
      return scopes;
    }
    const name = this.#expect(/^\w+$/);
    const values: string[] = [];
    this.#expect(/^\($/);
    do values.push(this.#expect(/^[`"]./s).slice(1, -1));
    while (this.#take(","));
    this.#expect(/^\)$/);
    return bounded(values.flatMap((value) => this.#matcher(name, value)));
  }

  #matcher(name: string, value: string): Scope[] {
    const kind = name.toLowerCase();
    if (kind === "host") {
      const host = value.includes("*") ? undefined : hostOf(value);
      return host ? [{ ...EVERYTHING, host }] : this.#unsupported(`${quote(value)} is not a plain host name`);
    }
    if (kind !== "path" && kind !== "pathprefix") return this.#unsupported(`its rule uses ${quote(name)}`);
    const path = pathOf(value);
    return path
      ? [{ host: undefined, path, exact: kind === "path" }]
      : this.#unsupported(`${quote(value)} is not a plain path`);
  }

  #unsupported(problem: string): Scope[] {
    this.problem ??= `${problem}; Baton reads Host, Path and PathPrefix with && and ||`;
    return [EVERYTHING];
  }

  #take(token: string): boolean {
    if (this.#tokens[this.#at] !== token) return false;
    this.#at++;
    return true;
  }

  #expect(pattern: RegExp): string {
    const token = this.#tokens[this.#at] ?? "";
    if (!pattern.test(token)) throw this.#unexpected();
    this.#at++;
    return token;
  }

  #unexpected(): Unreadable {
    const token = this.#tokens[this.#at];
    return new Unreadable(
      token === undefined ? "its rule ends too soon" : `its rule cannot be read at ${quote(token)}`,
    );
  }
}

export function readRule(text: string): Rule {
  const reader = new RuleReader(text);
  try {
    const scopes = reader.whole();
    return { scopes, problem: reader.problem ?? (scopes.length === 0 ? "its rule matches no request" : undefined) };
  } catch (error) {
    if (error instanceof Unreadable) return { scopes: [EVERYTHING], problem: error.message };
    throw error;
  }
}

// Reads a Traefik rule as the hosts and paths that it matches.
import { quote } from "../problems.ts";
import { hostOf, pathOf } from "./addresses.ts";

/** Matches any host if `host` is unset, and `path` as a prefix unless `exact` is set. */
export interface Matcher {
  host: string | undefined;
  path: string;
  exact: boolean;
}

export interface Rule {
  /** With a `problem`, these cover more than the rule does, never less. */
  matchers: Matcher[];
  problem: string | undefined;
}

const EVERYTHING: Matcher = { host: undefined, path: "/", exact: false };
const TOKEN = /\s*(&&|\|\||[(),!]|\w+|`[^`]*`|"[^"\\]*"|\S)/gy;
const MAX_MATCHERS = 200;
const MAX_DEPTH = 32;

class RuleError extends Error {}

const coversPath = (a: Matcher, b: Matcher): boolean =>
  a.exact ? b.exact && a.path === b.path : b.path.startsWith(a.path);

export const covers = (a: Matcher, b: Matcher): boolean =>
  (a.host === undefined || a.host === b.host) && coversPath(a, b);

/** What both match, if anything. */
export function overlap(a: Matcher, b: Matcher): Matcher[] {
  if (a.host !== undefined && b.host !== undefined && a.host !== b.host) return [];
  const narrower = coversPath(a, b) ? b : coversPath(b, a) ? a : undefined;
  return narrower ? [{ ...narrower, host: a.host ?? b.host }] : [];
}

function bounded(matchers: Matcher[]): Matcher[] {
  if (matchers.length > MAX_MATCHERS) throw new RuleError(`its rule has more than ${MAX_MATCHERS} hosts and paths`);
  return matchers;
}

class RuleReader {
  problem: string | undefined;
  readonly #tokens: string[];
  #at = 0;

  constructor(text: string) {
    this.#tokens = [...text.matchAll(TOKEN)].map(([, token = ""]) => token);
  }

  whole(): Matcher[] {
    const matchers = this.#either(0);
    if (this.#at < this.#tokens.length) throw this.#unexpected();
    return matchers;
  }

  #either(depth: number): Matcher[] {
    let matchers = this.#both(depth);
    while (this.#take("||")) matchers = bounded([...matchers, ...this.#both(depth)]);
    return matchers;
  }

  #both(depth: number): Matcher[] {
    let matchers = this.#single(depth);
    while (this.#take("&&")) {
      const others = this.#single(depth);
      matchers = bounded(matchers.flatMap((a) => others.flatMap((b) => overlap(a, b))));
    }
    return matchers;
  }

  #single(depth: number): Matcher[] {
    if (depth > MAX_DEPTH) throw new RuleError(`its rule is nested more than ${MAX_DEPTH} deep`);
    if (this.#take("!")) {
      this.#single(depth + 1);
      return this.#unsupported('its rule uses "!"');
    }
    if (this.#take("(")) {
      const matchers = this.#either(depth + 1);
      this.#expect(/^\)$/);
      return matchers;
    }
    const name = this.#expect(/^\w+$/);
    const values: string[] = [];
    this.#expect(/^\($/);
    do values.push(this.#expect(/^[`"]./s).slice(1, -1));
    while (this.#take(","));
    this.#expect(/^\)$/);
    return bounded(values.flatMap((value) => this.#matcher(name, value)));
  }

  #matcher(name: string, value: string): Matcher[] {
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

  #unsupported(problem: string): Matcher[] {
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

  #unexpected(): RuleError {
    const token = this.#tokens[this.#at];
    return new RuleError(token === undefined ? "its rule ends too soon" : `its rule cannot be read at ${quote(token)}`);
  }
}

export function readRule(text: string): Rule {
  const reader = new RuleReader(text);
  try {
    const matchers = reader.whole();
    return { matchers, problem: reader.problem ?? (matchers.length === 0 ? "its rule matches no request" : undefined) };
  } catch (error) {
    if (error instanceof RuleError) return { matchers: [EVERYTHING], problem: error.message };
    throw error;
  }
}

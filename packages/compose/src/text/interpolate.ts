import { type Budget, limits } from "../limits.ts";
import type { Report } from "../problems.ts";
import { isMapping, mapValues } from "../records.ts";

export type Lookup = (name: string) => string | undefined;

export interface Scope {
  lookup: Lookup;
  budget: Budget;
}

/** Where the `${` at `start` closes. Braces pair up, so a default may hold JSON or another variable. */
function closingBrace(text: string, start: number): number {
  let depth = 0;
  for (let i = start; i < text.length; i++) {
    if (text[i] === "{") depth++;
    else if (text[i] === "}" && --depth === 0) return i;
  }
  return text.lastIndexOf("}");
}

function valueOf(name: string, scope: Scope, report: Report): string {
  const value = scope.lookup(name);
  if (value === undefined) report.warn(`the variable ${name} is not set, so it reads as empty; write $$ for a plain $`);
  return value ?? "";
}

/** The value of what stands between `${` and `}`. */
function evaluate(expression: string, scope: Scope, report: Report, depth: number): string {
  const [, name, colon, operator, operand = ""] = /^([a-z_]\w*)(?:(:?)([-+?])(.*))?$/is.exec(expression) ?? [];
  if (name === undefined) {
    report.error("expected ${NAME}, or NAME followed by :- - :? ? :+ or + and a text; write $$ for a plain $");
    return "";
  }
  if (operator === undefined) return valueOf(name, scope, report);
  const value = scope.lookup(name);
  const isSet = value !== undefined && !(colon && value === "");
  if (operator === "+") return isSet ? interpolate(operand, scope, report, depth + 1) : "";
  if (isSet) return value;
  const fallback = interpolate(operand, scope, report, depth + 1);
  if (operator === "-") return fallback;
  report.error(`the variable ${name} is required${fallback && ` (${fallback})`}; set it in the environment or in .env`);
  return "";
}

export function interpolate(text: string, scope: Scope, report: Report, depth = 0): string {
  if (depth > limits.nesting) report.fail(`variables are nested deeper than the limit of ${limits.nesting} levels`);
  const reference = /\$(\$|\{|[a-z_]\w*)/gi;
  let result = "";
  let done = 0;
  for (let match = reference.exec(text); match; match = reference.exec(text)) {
    const [, token = ""] = match;
    let value = "$";
    if (token === "{") {
      const end = closingBrace(text, match.index);
      if (end < match.index) report.fail('"${" is not closed by "}"; write $$ for a plain $');
      value = evaluate(text.slice(match.index + 2, end), scope, report, depth);
      reference.lastIndex = end + 1;
    } else if (token !== "$") value = valueOf(token, scope, report);
    scope.budget.spend(1, value.length, report);
    result += text.slice(done, match.index) + value;
    done = reference.lastIndex;
  }
  return result + text.slice(done);
}

/** Interpolates every value, and no key. */
export function interpolateAll(value: unknown, scope: Scope, report: Report): unknown {
  if (typeof value === "string") return interpolate(value, scope, report);
  if (Array.isArray(value)) return value.map((item, i) => interpolateAll(item, scope, report.at(i)));
  return isMapping(value) ? mapValues(value, (item, key) => interpolateAll(item, scope, report.at(key))) : value;
}

// Words for what a schema finds wrong, in place of zod's own. They name keys and expectations, never the values sent.
import type { z } from "zod";

const types: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  tuple: "a list",
  object: "a mapping",
  record: "a mapping",
};

const formats: Record<string, string> = {
  base64: "text in base64",
  cidrv4: "an IPv4 block such as 10.0.0.0/24",
  cidrv6: "an IPv6 block such as fd00::/64",
  datetime: "a time such as 2030-01-31T12:00:00Z",
  ipv4: "an IPv4 address such as 10.0.0.11",
  ipv6: "an IPv6 address such as fd00::11",
  url: "a URL",
};

const units: Record<string, string> = { string: "character", array: "item", set: "item" };
const KEYS_NAMED = 5;

function oneOf(choices: unknown[]): string {
  const words = choices.map(String);
  return words.length > 1 ? `${words.slice(0, -1).join(", ")} or ${words.at(-1)}` : words.join("");
}

function amount(count: number | bigint, origin: string): string {
  const unit = units[origin];
  return unit ? `${count} ${unit}${count === 1 ? "" : "s"}` : `${count}`;
}

function expectation(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "invalid_type": {
      const type = types[issue.expected];
      return type && `${type}${issue.input === undefined ? ", but it is missing" : ""}`;
    }
    case "too_big":
      return `${issue.exact ? "exactly" : issue.inclusive === false ? "less than" : "at most"} ${amount(issue.maximum, issue.origin)}`;
    case "too_small":
      return `${issue.exact ? "exactly" : issue.inclusive === false ? "more than" : "at least"} ${amount(issue.minimum, issue.origin)}`;
    case "not_multiple_of":
      return `a multiple of ${issue.divisor}`;
    case "invalid_value":
      return oneOf(issue.values);
    case "invalid_format":
      return typeof issue.prefix === "string" ? `text that begins with ${issue.prefix}` : formats[issue.format];
    case "invalid_union":
      return Array.isArray(issue.options) ? oneOf(issue.options) : undefined;
    default:
      return undefined;
  }
}

export function describeIssue(issue: z.core.$ZodRawIssue): string {
  if (issue.code === "invalid_key" && issue.issues[0]) return issue.issues[0].message;
  if (issue.code === "unrecognized_keys") {
    const named = issue.keys.slice(0, KEYS_NAMED).map((key) => JSON.stringify(key));
    return `it takes no key ${oneOf(named)}`;
  }
  return `expected ${expectation(issue) ?? "a value of the form that the manual gives"}`;
}

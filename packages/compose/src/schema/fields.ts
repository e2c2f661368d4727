import { parseBytes, parseDuration } from "@baton/core";
import { z } from "zod";
import { type Path, quote, type Report } from "../problems.ts";
import { cut, isMapping } from "../records.ts";
import { splitWords } from "../text/shell-words.ts";
import { suggestion } from "../text/suggest.ts";
import { formatDuration } from "../text/units.ts";

function kindOf(value: unknown): string {
  if (value === undefined || value === null) return "nothing";
  if (typeof value === "object") return Array.isArray(value) ? "a list" : "a mapping";
  return typeof value === "string" ? "text" : `the ${typeof value} ${JSON.stringify(value)}`;
}

/** A single value. `read` gives undefined for a wrong one. */
export function scalar<Value>(expected: string, read: (value: unknown) => Value | undefined): z.ZodType<Value> {
  return z.unknown().transform((value, context) => {
    const result = read(value);
    if (result !== undefined) return result;
    context.addIssue(`expected ${expected}, not ${typeof value === "string" ? quote(value) : kindOf(value)}`);
    return z.NEVER;
  });
}

export const asText = (value: unknown): string | undefined =>
  typeof value === "string" || typeof value === "number" ? String(value) : undefined;

function asNumber(value: unknown): number | undefined {
  if (typeof value === "number") return value;
  return typeof value === "string" && /^[-+]?(\d{1,18}(\.\d*)?|\.\d+)$/.test(value) ? Number(value) : undefined;
}

export const numberWhere = (expected: string, holds: (value: number) => boolean): z.ZodType<number> =>
  scalar(expected, (value) => {
    const parsed = asNumber(value);
    return parsed !== undefined && holds(parsed) ? parsed : undefined;
  });

export const text = scalar("text (in quotes, if YAML would read it as something else)", (value) =>
  typeof value === "string" ? value : undefined,
);
export const textOrNumber = scalar("text or a number", asText);
export const integer = numberWhere("a whole number", Number.isSafeInteger);
export const count = numberWhere("a whole number, 0 or more", (value) => Number.isSafeInteger(value) && value >= 0);
export const amount = numberWhere("a number, 0 or more", (value) => value >= 0);

export const flag = scalar("true or false", (value) => {
  if (typeof value !== "string") return typeof value === "boolean" ? value : undefined;
  if (/^(true|yes|y|on)$/i.test(value)) return true;
  return /^(false|no|n|off)$/i.test(value) ? false : undefined;
});

export const milliseconds = scalar("a duration with its unit, such as 30s or 1m30s", (value) =>
  parseDuration(asText(value) ?? ""),
);
export const duration = milliseconds.transform(formatDuration);

/** A count of bytes, as text: that is how Compose prints it. */
export const size = scalar("a size such as 512m or 2g", (value) => parseBytes(asText(value) ?? "")?.toString());

export const oneOf = <const Choice extends string>(...choices: Choice[]): z.ZodType<Choice> =>
  scalar(`${choices.slice(0, -1).join(", ")} or ${choices.at(-1)}`, (value) =>
    choices.find((choice) => choice === value),
  );

/** Text is octal whether or not it starts with 0. YAML has already read a number. */
export const fileMode = scalar("an octal mode such as 0440", (value) => {
  if (typeof value === "number") return Number.isInteger(value) && value >= 0 ? value : undefined;
  const [, digits] = /^(?:0o)?([0-7]{1,6})$/.exec(asText(value) ?? "") ?? [];
  return digits === undefined ? undefined : Number.parseInt(digits, 8);
});

type Section<Shape extends z.ZodRawShape, Needed extends keyof Shape> = {
  [Key in Exclude<keyof Shape, Needed>]?: z.output<Shape[Key]>;
} & { [Key in Needed]: z.output<Shape[Key]> };

interface SectionOptions<Needed> {
  required?: Needed[];
  /** Hints for keys that are often put here by mistake. */
  misplaced?: (key: string) => string | undefined;
}

/** A mapping with the keys of `shape`, and any that start with `x-`. */
export function section<Shape extends z.ZodRawShape, Needed extends keyof Shape & string = never>(
  shape: Shape,
  { required = [], misplaced }: SectionOptions<Needed> = {},
): z.ZodType<Section<Shape, Needed>> {
  const checkKeys = (value: object, context: z.RefinementCtx): void => {
    for (const key of Object.keys(value)) {
      if (Object.hasOwn(shape, key) || key.startsWith("x-")) continue;
      const hint = misplaced?.(key);
      const known = Object.keys(shape);
      const advice = hint
        ? `; ${hint}`
        : suggestion(key, known) || (known.length < 10 ? `; expected ${known.join(", ")}` : "");
      context.addIssue({ code: "custom", path: [key], message: `unknown key${advice}` });
    }
    for (const key of required.filter((name) => !Object.hasOwn(value, name)))
      context.addIssue({ code: "custom", path: [key], message: "this key is required" });
  };
  const schema = z.looseObject(shape).partial();
  return schema.superRefine(checkKeys, { when: ({ value }) => isMapping(value) }) as z.ZodType<Section<Shape, Needed>>;
}

/** A value with a short syntax, which `expand` rewrites to the long one. It gives undefined for a wrong one. */
export const withShortForm = <Value>(
  long: z.ZodType<Value>,
  expand: (short: string) => unknown,
  expected = "text or a mapping",
): z.ZodType<Value> =>
  z.preprocess((value, context) => {
    const short = asText(value);
    if (short === undefined) return value;
    const expanded = expand(short);
    if (expanded === undefined) context.addIssue(`expected ${expected}, not ${quote(short)}`);
    return expanded;
  }, long);

/** Picks a schema by the value's form, so that errors describe only that form. A union would list them all. */
export const mappingOr = <Long, Short>(long: z.ZodType<Long>, short: z.ZodType<Short>): z.ZodType<Long | Short> =>
  z
    .unknown()
    .transform((value, context) => {
      const result = (isMapping(value) ? long : short).safeParse(value, { error: explain });
      for (const { path, message } of result.error?.issues ?? []) context.addIssue({ code: "custom", path, message });
      return result.success ? result.data : z.NEVER;
    })
    .meta({ long });

export const orEmpty = <Value>(schema: z.ZodType<Value>): z.ZodType<Value> =>
  z.preprocess((value) => value ?? {}, schema);

export const oneOrMany = <Item>(item: z.ZodType<Item>): z.ZodType<Item[]> =>
  z.preprocess((value) => (typeof value === "string" ? [value] : value), z.array(item));

export const texts = z.array(text);

/** A mapping that may also be written as a list, each entry of which `split` makes a key and a value. */
export const listOrMapping = <Value>(
  value: z.ZodType<Value>,
  expected: string,
  split: (entry: string) => [string, unknown],
): z.ZodType<Record<string, Value>> =>
  z.preprocess(
    (given, context) => {
      if (!Array.isArray(given)) return given;
      const entries = given.map((entry: unknown, i) => {
        const pair = typeof entry === "string" ? split(entry) : undefined;
        if (!pair || pair[0] === "__proto__")
          context.addIssue({ code: "custom", path: [i], message: `expected ${expected}, not ${kindOf(entry)}` });
        return pair ?? ["", ""];
      });
      return Object.fromEntries(entries.filter(([key]) => key !== ""));
    },
    z.record(z.string(), value),
  );

const setting = scalar("text, a number or a boolean", (value) =>
  value === null ? null : typeof value === "boolean" ? String(value) : asText(value),
);

/** A name with no value is null: it takes the value that the variable has where the file is read. */
export const variables = listOrMapping(setting, "NAME=VALUE", (entry) => {
  const [name, value] = cut(entry, "=");
  return [name, value ?? null];
});

export const pairs = listOrMapping(
  setting.transform((value) => value ?? ""),
  "NAME=VALUE",
  (entry) => {
    const [name, value] = cut(entry, "=");
    return [name, value ?? ""];
  },
);

export const command = z.preprocess((value, context) => {
  if (typeof value !== "string") return value;
  const split = splitWords(value);
  if (!split) context.addIssue("a quote is never closed, or a backslash comes last");
  return split?.words;
}, texts.nullable());

export const named = <Value>(value: z.ZodType<Value>): z.ZodType<Record<string, Value>> =>
  z.record(z.string().regex(/^[\w.-]+$/), value);

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "invalid_key") return "expected a name of letters, digits, '_', '.' and '-'";
  if (issue.code !== "invalid_type") return undefined;
  const expected = { array: "a list", object: "a mapping", record: "a mapping" }[issue.expected as string];
  return expected && `expected ${expected}, not ${kindOf(issue.input)}`;
}

/** `value` as `schema` reads it, or undefined after reporting all that is wrong with it. */
export function readAs<Value>(schema: z.ZodType<Value>, value: unknown, report: Report): Value | undefined {
  const result = schema.safeParse(value, { error: explain });
  for (const { path, message } of result.error?.issues ?? []) report.at(...(path as Path)).error(message);
  return result.data;
}

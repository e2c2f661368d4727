// What translated scripts call. Tables are arrays or objects, and nil is undefined.

function refuse(value: unknown, use: string): never {
  throw new TypeError(`Lua cannot ${use} ${String(value)}`);
}

function toNumber(value: unknown): number | undefined {
  if (typeof value === "number") return value;
  const number = typeof value === "string" && value !== "" ? Number(value) : NaN;
  return Number.isNaN(number) ? undefined : number;
}

const number = (value: unknown): number => toNumber(value) ?? refuse(value, "reckon with");

function text(value: unknown): string {
  if (typeof value === "string") return value;
  return typeof value === "number" ? `${value}` : refuse(value, "concatenate");
}

const patterns = new Map<string, RegExp>();
const classes: Record<string, string> = { a: "[A-Za-z]", d: "\\d", s: "\\s" };

function match(subject: string, pattern: string): string | undefined {
  if (!patterns.has(pattern)) {
    patterns.set(
      pattern,
      new RegExp(pattern.replace(/%(.)/g, (_, letter: string) => classes[letter] ?? `\\${letter}`)),
    );
  }
  const found = patterns.get(pattern)!.exec(subject);
  return found?.[1] ?? found?.[0];
}

export const luaRuntime = {
  number,
  text,
  isTrue: (value: unknown): boolean => value !== undefined && value !== false,
  ordered: (value: unknown): unknown =>
    typeof value === "number" || typeof value === "string" ? value : refuse(value, "compare"),
  key: (value: unknown): unknown => (typeof value === "number" ? value - 1 : value),
  $tonumber: toNumber,
  $tostring: text,
  $unpack: (table: unknown[]): unknown[] => table,
  $ipairs: (table: unknown[]): unknown[][] => table.map((value, i) => [i + 1, value]),
  $pairs: (table: object): unknown[][] => Object.entries(table),
  $cjson: { decode: JSON.parse },
  $math: { floor: Math.floor, ceil: Math.ceil, min: Math.min, max: Math.max },
  $table: { insert: (table: unknown[], value: unknown): void => void table.push(value) },
  $string: {
    match,
    format: (format: string, value: unknown): string =>
      format === "%.0f" ? `${Math.round(number(value))}` : refuse(format, "format"),
  },
};

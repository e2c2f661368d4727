export type Mapping = Record<string, unknown>;

export const isMapping = (value: unknown): value is Mapping =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Ignores inherited properties, since a user may choose a name such as `constructor`. */
export const own = <Value>(record: Record<string, Value> | undefined, key: string): Value | undefined =>
  record && Object.hasOwn(record, key) ? record[key] : undefined;

export const mapValues = <From, To>(
  record: Record<string, From> | undefined,
  change: (value: From, key: string) => To,
): Record<string, To> =>
  Object.fromEntries(Object.entries(record ?? {}).map(([key, item]) => [key, change(item, key)]));

export const sortedBy = <Item>(items: readonly Item[], key: (item: Item) => string): Item[] =>
  items.toSorted((a, b) => (key(a) < key(b) ? -1 : Number(key(a) > key(b))));

export const sortedEntries = <Value>(record: Record<string, Value> | undefined): [string, Value][] =>
  sortedBy(Object.entries(record ?? {}), ([key]) => key);

export const sortedSet = (items: readonly string[] = []): string[] => [...new Set(items)].toSorted();

/** Keeps the last item for each key, at the position of the first. */
export const uniqueBy = <Item>(items: readonly Item[], key: (item: Item) => unknown): Item[] => [
  ...new Map(items.map((item) => [key(item), item])).values(),
];

/** Undefined for an empty list or mapping, which means the same as leaving it out. */
export const filled = <Value extends object>(value: Value | undefined): Value | undefined =>
  value && Object.values(value).some((item) => item !== undefined) ? value : undefined;

/** The parts before and after the first `separator`. */
export function cut(text: string, separator: string): [string, string | undefined] {
  const at = text.indexOf(separator);
  return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + separator.length)];
}

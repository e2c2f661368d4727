/** Bytes, from `512m`, `1.5GB` and the like. Units are powers of 1024, and -1 is "no limit". */
export function parseBytes(text: string): number | undefined {
  if (text === "-1") return -1;
  const [, count, unit] = /^(\d+(?:\.\d*)?|\.\d+) ?(?:([kmgtp])(?:i?b)?|b)?$/i.exec(text) ?? [];
  const bytes = Math.floor(Number(count) * 1024 ** (unit ? "kmgtp".indexOf(unit.toLowerCase()) + 1 : 0));
  return Number.isSafeInteger(bytes) ? bytes : undefined;
}

export interface JsonLimits {
  /** Objects, arrays, strings, numbers and the like, at any depth. Keys are not counted. */
  values: number;
  /** In any one object or array. */
  entries?: number;
}

const MAX_DEPTH = 32;
/** V8 hashes very long strings by their length alone, so parsing many such keys takes quadratic time. */
const MAX_KEY_BYTES = 4096;

const [QUOTE, BACKSLASH, COMMA, COLON, SPACE] = [0x22, 0x5c, 0x2c, 0x3a, 0x20];
const opens = (byte: number): boolean => byte === 0x5b || byte === 0x7b;
const closes = (byte: number): boolean => byte === 0x5d || byte === 0x7d;

/**
 * The first limit that a JSON text exceeds, worded to follow "it has". `JSON.parse` has no limits of its own, and can
 * need sixty times the text's size. This allocates nothing, and leaves syntax errors to the parser.
 */
export function exceededJsonLimit(bytes: Uint8Array, limits: JsonLimits): string | undefined {
  const { values: maxValues, entries: maxEntries = maxValues } = limits;
  const entriesByDepth = new Uint32Array(MAX_DEPTH + 1);
  let values = 1;
  let depth = 0;
  let stringBytes = 0;
  let hasJustOpened = false;
  for (let i = 0; i < bytes.length; i++) {
    const byte = bytes[i]!;
    if (byte <= SPACE) continue;
    if (byte === COMMA || (hasJustOpened && !closes(byte))) {
      if (++values > maxValues) return `more than ${maxValues} JSON values`;
      if (++entriesByDepth[depth]! > maxEntries) return `more than ${maxEntries} entries in one object or array`;
    }
    hasJustOpened = opens(byte);
    if (hasJustOpened) {
      if (++depth > MAX_DEPTH) return `more than ${MAX_DEPTH} levels of nesting`;
      entriesByDepth[depth] = 0;
    } else if (closes(byte)) {
      if (--depth < 0) return undefined;
    } else if (byte === QUOTE) {
      const start = ++i;
      while (i < bytes.length && bytes[i] !== QUOTE) i += bytes[i] === BACKSLASH ? 2 : 1;
      stringBytes = i - start;
    } else if (byte === COLON && stringBytes > MAX_KEY_BYTES) return `a key of more than ${MAX_KEY_BYTES} bytes`;
  }
  return undefined;
}

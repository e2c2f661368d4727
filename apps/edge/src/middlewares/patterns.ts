// Patterns come from Compose files and run on clients' text. RE2 takes linear time, so neither can stall the edge.
import { createRequire } from "node:module";
import type { RE2JS } from "re2js";

const MAX_CACHED = 1000;
/** Each further match may search the whole text again. */
const MAX_REPLACEMENTS = 100;
const GROUP_REFERENCE = /\$(?:\$|(\w+)|\{(\w+)\})/g;

export type Pattern = RE2JS;

const cache = new Map<string, Pattern>();

/** Throws if the pattern is not valid. The library is loaded here, since most edges never need it. */
export function compilePattern(source: string): Pattern {
  const known = cache.get(source);
  if (known) return known;
  const library = createRequire(import.meta.url)("re2js") as { RE2JS: typeof RE2JS };
  const pattern = library.RE2JS.compile(source);
  if (cache.size >= MAX_CACHED) cache.clear();
  cache.set(source, pattern);
  return pattern;
}

/**
 * Does what Go's `ReplaceAllString` does: `$1x` names the group `1x`, and a group that does not exist is empty.
 * Returns undefined if there are too many matches.
 */
export function replaceAll(pattern: Pattern, text: string, replacement: string): string | undefined {
  const matcher = pattern.matcher(text);
  const group = (name: string): string => {
    const index = /^(?:0|[1-9]\d*)$/.test(name) ? Number(name) : pattern.namedGroups()[name];
    return index === undefined || index > pattern.groupCount() ? "" : (matcher.group(index) ?? "");
  };
  let result = "";
  let end = 0;
  for (let count = 0; matcher.find(); count++) {
    if (count === MAX_REPLACEMENTS) return undefined;
    // Go skips an empty match that directly follows another.
    if (count > 0 && matcher.end() === end) continue;
    result += text.slice(end, matcher.start());
    result += replacement.replace(GROUP_REFERENCE, (all, bare?: string, braced?: string) =>
      all === "$$" ? "$" : group(bare ?? braced!),
    );
    end = matcher.end();
  }
  return result + text.slice(end);
}

import { distance } from "fastest-levenshtein";

const plain = (word: string): string => word.toLowerCase().replace(/[-_]/g, "");
const letters = (word: string): string => word.split("").toSorted().join("");

/** `; did you mean …?` if one of `known` is close to `word`, else nothing. */
export function suggestion(word: string, known: Iterable<string>): string {
  if (word.length > 100) return "";
  const typed = plain(word);
  let best: string | undefined;
  let least = Math.floor(typed.length / 3) + 1;
  for (const candidate of known) {
    const meant = plain(candidate);
    const edits = distance(typed, meant);
    // Two swapped letters count as one typo, although their edit distance is two.
    const typos = edits === 2 && letters(typed) === letters(meant) ? 1 : edits;
    if (typos < least) [best, least] = [candidate, typos];
  }
  return best === undefined ? "" : `; did you mean "${best}"?`;
}

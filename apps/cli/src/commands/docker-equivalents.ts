/** Commands that Docker users may try, and that Commander's spelling suggestions would not match. */
const equivalents = new Map([
  ["stack", "baton deploy, baton ls or baton rm"],
  ["service", "baton ls, baton ps, baton logs, baton scale or baton update"],
  ["up", "baton deploy STACK"],
  ["down", "baton rm STACK, or baton stop STACK to keep its history"],
  ["kill", "baton stop or baton restart"],
  ["status", "baton ls or baton why STACK"],
  ["version", "baton --version"],
]);

/** Adds Baton's equivalent to Commander's error about such a command. */
export function withEquivalent(message: string): string {
  const [start, word = ""] = /^unknown command '(\w+)'/.exec(message) ?? [];
  return equivalents.has(word) ? `${start}. Use ${equivalents.get(word)}.` : message;
}

/** Commands that Docker has, or that are a fair guess, and which no likeness in spelling would lead from. */
const equivalents = new Map([
  ["stack", "baton deploy, baton ls or baton rm"],
  ["service", "baton ls, baton ps, baton logs, baton scale or baton update"],
  ["up", "baton deploy STACK"],
  ["down", "baton rm STACK"],
  ["restart", "baton update --force SERVICE"],
  ["status", "baton ls or baton why STACK"],
  ["version", "baton --version"],
]);

/** Rewords Commander's complaint about such a command. */
export function withEquivalent(complaint: string): string {
  const [start, word = ""] = /^unknown command '(\w+)'/.exec(complaint) ?? [];
  return equivalents.has(word) ? `${start}. Use ${equivalents.get(word)}.` : complaint;
}

/** The roots, and all that they lead to. */
export function reachable(roots: string[], next: (name: string) => string[]): Set<string> {
  const found = new Set(roots);
  for (const name of found) for (const other of next(name)) found.add(other);
  return found;
}

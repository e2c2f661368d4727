import type { ServiceRoutes, Backend } from "@baton/core";

/** A port or route, with the service that declares it. */
export interface OwnedEntry<Entry> {
  owner: ServiceRoutes;
  entry: Entry;
}

type Routed = { targets: Backend[] };

/** Two services list a port or route while it moves. Prefer one with tasks, then one expecting some, then the newer. */
function outranks(a: OwnedEntry<Routed>, b: OwnedEntry<Routed>): boolean {
  const rank = ({ owner, entry }: OwnedEntry<Routed>): number =>
    entry.targets.length > 0 ? 2 : Number(owner.expected);
  return (rank(a) - rank(b) || a.owner.release - b.owner.release) > 0;
}

export function resolveConflicts<Entry extends Routed>(
  services: ServiceRoutes[],
  entriesOf: (service: ServiceRoutes) => Entry[],
  keyOf: (entry: Entry) => string,
): Map<string, OwnedEntry<Entry>> {
  const winners = new Map<string, OwnedEntry<Entry>>();
  for (const owner of services) {
    for (const entry of entriesOf(owner)) {
      const candidate = { owner, entry };
      const current = winners.get(keyOf(entry));
      if (!current || outranks(candidate, current)) winners.set(keyOf(entry), candidate);
    }
  }
  return winners;
}

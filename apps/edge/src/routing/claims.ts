import type { ServiceRoutes, Target } from "@baton/core";

/** A service's port or route. */
export interface Claim<Entry> {
  owner: ServiceRoutes;
  entry: Entry;
}

type Routed = { targets: Target[] };

/** While a port or route passes between services: the one with tasks, else the one expecting some, else the newer. */
function outranks(a: Claim<Routed>, b: Claim<Routed>): boolean {
  const standing = ({ owner, entry }: Claim<Routed>): number => (entry.targets.length > 0 ? 2 : Number(owner.expected));
  return (standing(a) - standing(b) || a.owner.release - b.owner.release) > 0;
}

export function winningClaims<Entry extends Routed>(
  services: ServiceRoutes[],
  entriesOf: (service: ServiceRoutes) => Entry[],
  keyOf: (entry: Entry) => string,
): Map<string, Claim<Entry>> {
  const winners = new Map<string, Claim<Entry>>();
  for (const owner of services) {
    for (const entry of entriesOf(owner)) {
      const claim = { owner, entry };
      const rival = winners.get(keyOf(entry));
      if (!rival || outranks(claim, rival)) winners.set(keyOf(entry), claim);
    }
  }
  return winners;
}

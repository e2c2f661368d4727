import { isWildcardAddress } from "../model/ingress-keys.ts";
import type { Claims, NodeClaim } from "../model/service.ts";
import type { Task } from "../model/task.ts";
import type { Template } from "../model/template.ts";

export const emptyClaim = (): NodeClaim => ({ tasks: 0, nanoCpus: 0, memoryBytes: 0, hostPorts: [], addresses: [] });

/** Each is `8080/tcp`, or `8080/tcp@127.0.0.1` when bound to one address. */
export function fixedHostPorts({ hostPorts }: Template): string[] {
  return hostPorts.flatMap(({ hostIp, published, protocol }) =>
    published === undefined ? [] : `${published}/${protocol}${isWildcardAddress(hostIp) ? "" : `@${hostIp}`}`,
  );
}

export function hostPortsClash(a: string, b: string): boolean {
  const [[portA, addressA], [portB, addressB]] = [a.split("@"), b.split("@")];
  return portA === portB && (!addressA || !addressB || addressA === addressB);
}

/** Adds up everything but the addresses, which placement does not need. */
export function addClaim(sum: NodeClaim, claim: NodeClaim): void {
  sum.tasks += claim.tasks;
  sum.nanoCpus += claim.nanoCpus;
  sum.memoryBytes += claim.memoryBytes;
  if (claim.hostPorts.length > 0) sum.hostPorts.push(...claim.hostPorts);
}

/** Guarantee 5: stop-first tasks of one slot never run together, so they share one place. */
function claimOfSlot(tasks: Task[], sharePlace: boolean): NodeClaim {
  const total = (amountOf: (task: Task) => number | undefined): number => {
    const amounts = tasks.map((task) => amountOf(task) ?? 0);
    return sharePlace ? Math.max(...amounts) : amounts.reduce((sum, amount) => sum + amount);
  };
  return {
    // A task abandoned on a lost node still reserves its ports, but does not count when replicas are spread.
    tasks: Number(tasks.some(({ abandoned }) => !abandoned)),
    nanoCpus: total(({ template }) => template.reservations.nanoCpus),
    memoryBytes: total(({ template }) => template.reservations.memoryBytes),
    hostPorts: [...new Set(tasks.flatMap(({ template }) => fixedHostPorts(template)))],
    addresses: [...new Set(tasks.flatMap((task) => Object.values(task.addresses ?? task.inherited ?? {})))],
  };
}

/** What these tasks take up, by node. */
export function claimsByNode(slots: Iterable<Task[]>, sharePlace: boolean): Record<string, NodeClaim> {
  const claims: Record<string, NodeClaim> = {};
  for (const tasks of slots) {
    for (const node of new Set(tasks.map((task) => task.node))) {
      const here = tasks.filter((task) => task.node === node);
      const claim = claimOfSlot(here, sharePlace);
      addClaim((claims[node] ??= emptyClaim()), claim);
      claims[node].addresses.push(...claim.addresses);
    }
  }
  return claims;
}

/** A cache of `Object.entries`, which would otherwise cost more than the sums. Claims are never modified. */
const listed = new WeakMap<Claims, [node: string, claim: NodeClaim][]>();

export function sumClaims(all: Claims[]): Record<string, NodeClaim> {
  const sums = new Map<string, NodeClaim>();
  for (const claims of all) {
    if (!listed.has(claims)) listed.set(claims, Object.entries(claims.nodes));
    for (const [node, claim] of listed.get(claims)!) {
      let sum = sums.get(node);
      if (!sum) sums.set(node, (sum = emptyClaim()));
      addClaim(sum, claim);
    }
  }
  return Object.fromEntries(sums);
}

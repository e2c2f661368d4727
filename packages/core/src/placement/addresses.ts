import type { Node } from "../model/node.ts";
import type { Claims } from "../model/service.ts";
import type { Task } from "../model/task.ts";

export const ipv4ToNumber = (address: string): number =>
  address.split(".").reduce((sum, part) => sum * 256 + Number(part), 0);

export const numberToIpv4 = (value: number): string => [24, 16, 8, 0].map((shift) => (value >>> shift) & 255).join(".");

export interface AddressBlock {
  first: string;
  count: number;
}

/** The addresses of one network that Baton hands out. */
export interface AddressPool {
  range: AddressBlock;
  /** An overlay is one network for all nodes. A bridge is a separate one on each. */
  spansNodes: boolean;
  /** Those that the engine lists as taken. */
  inUse: string[];
  /** How many have been handed out, if that is known. */
  counter?: number;
}

export function isInRange(address: string, { first, count }: AddressBlock): boolean {
  const offset = ipv4ToNumber(address) - ipv4ToNumber(first);
  return offset >= 0 && offset < count;
}

const indexed = new WeakMap<Claims, Map<string, string[]>>();

/** The nodes on which a service has each address. Cached, since every new task asks this of every service. */
function holdersIn(claim: Claims): Map<string, string[]> {
  let holders = indexed.get(claim);
  if (holders) return holders;
  indexed.set(claim, (holders = new Map<string, string[]>()));
  for (const [node, { addresses }] of Object.entries(claim.nodes)) {
    for (const address of addresses) holders.set(address, [...(holders.get(address) ?? []), node]);
  }
  return holders;
}

/**
 * Addresses are handed out in turn, so one that was freed is reused as late as possible. An edge with a stale table
 * then finds nobody at it, and not another service. If all are taken, this returns nothing and the engine picks.
 */
export function nextAddress(
  { range, spansNodes, inUse, counter }: AddressPool,
  task: Pick<Task, "id" | "node">,
  claims: Claims[],
  nodes: Node[],
): { address: string; counter: number } | undefined {
  // A count that was lost restarts at a random point, since a stale table may still have the earliest addresses.
  const start = counter ?? Number.parseInt(task.id.slice(0, 6), 16);
  const inScope = nodes.filter(({ id }) => spansNodes || id === task.node);
  const taken = new Set([...inUse, ...inScope.flatMap(({ foundAddresses }) => foundAddresses ?? [])]);
  for (let turn = start; turn < start + range.count; turn++) {
    const address = numberToIpv4(ipv4ToNumber(range.first) + (turn % range.count));
    const isClaimed = (claim: Claims): boolean =>
      holdersIn(claim)
        .get(address)
        ?.some((node) => spansNodes || node === task.node) ?? false;
    if (!taken.has(address) && !claims.some(isClaimed)) return { address, counter: turn + 1 };
  }
  return undefined;
}

import ipaddr from "ipaddr.js";
import type { Node } from "../model/node.ts";
import type { Claims } from "../model/service.ts";
import type { Task } from "../model/task.ts";

const { IPv4 } = ipaddr;

export const ipv4ToNumber = (address: string): number => IPv4.parse(address).octets.reduce((sum, n) => sum * 256 + n);
export const numberToIpv4 = (value: number): string => IPv4.parse(`${value}`).toString();
export const addressAfter = (address: string, steps: number): string => numberToIpv4(ipv4ToNumber(address) + steps);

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

/** Returns nothing for text that is not an IPv4 block in CIDR notation. */
export function parseBlock(cidr: string): AddressBlock | undefined {
  if (!IPv4.isValidCIDRFourPartDecimal(cidr)) return undefined;
  return { first: IPv4.networkAddressFromCIDR(cidr).toString(), count: 2 ** (32 - IPv4.parseCIDR(cidr)[1]) };
}

export function isInRange(address: string, { first, count }: AddressBlock): boolean {
  if (!IPv4.isValidFourPartDecimal(address)) return false;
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
 * then finds nothing at it, and not another service. If all are taken, this returns nothing and the engine picks.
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
    const address = addressAfter(range.first, turn % range.count);
    const isClaimed = (claim: Claims): boolean =>
      holdersIn(claim)
        .get(address)
        ?.some((node) => spansNodes || node === task.node) ?? false;
    if (!taken.has(address) && !claims.some(isClaimed)) return { address, counter: turn + 1 };
  }
  return undefined;
}

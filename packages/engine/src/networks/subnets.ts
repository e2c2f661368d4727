import { createHash } from "node:crypto";
import { isIPv4 } from "node:net";

/** A run of IPv4 addresses, as numbers. */
interface Block {
  first: number;
  size: number;
}

const subnetSize = 1024;
/** The engine's own picks come from a subnet's last /24. */
const engineRangeSize = 256;

const toNumber = (address: string): number => address.split(".").reduce((sum, part) => sum * 256 + Number(part), 0);
const toAddress = (value: number): string => [24, 16, 8, 0].map((shift) => (value >>> shift) & 255).join(".");

/** Takes a CIDR block or a single address. IPv6 and host names give nothing. */
function blockOf(text: string): Block | undefined {
  const [address = "", bits = "32"] = text.split("/");
  if (!isIPv4(address) || !/^\d+$/.test(bits) || Number(bits) > 32) return undefined;
  const size = 2 ** (32 - Number(bits));
  return { first: Math.floor(toNumber(address) / size) * size, size };
}

export const isUsablePool = (pool: string): boolean => (blockOf(pool)?.size ?? 0) >= 2 * subnetSize;

/**
 * The first free /22 from a place that the name decides. Bridges take the pool's lower half and
 * overlays the upper: an overlay spans engines whose bridges its maker cannot see.
 */
export function chooseSubnet(name: string, pool: string, overlay: boolean, taken: string[]): string | undefined {
  const whole = blockOf(pool);
  if (!whole) return undefined;
  const count = Math.floor(whole.size / 2 / subnetSize);
  const base = whole.first + (overlay ? whole.size / 2 : 0);
  const start = createHash("sha256").update(name).digest().readUInt32BE(0);
  const blocks = taken.flatMap((text) => blockOf(text) ?? []);
  for (let step = 0; step < count; step++) {
    const first = base + ((start + step) % count) * subnetSize;
    const overlaps = blocks.some((block) => block.first < first + subnetSize && first < block.first + block.size);
    if (!overlaps) return `${toAddress(first)}/22`;
  }
  return undefined;
}

export interface Layout {
  gateway: string;
  engineRange: string;
  assignable: { first: string; count: number };
}

export function layoutOf(subnet: string): Layout {
  const first = blockOf(subnet)?.first ?? 0;
  return {
    gateway: toAddress(first + 1),
    engineRange: `${toAddress(first + subnetSize - engineRangeSize)}/24`,
    assignable: { first: toAddress(first + 2), count: subnetSize - engineRangeSize - 2 },
  };
}

import { createHash } from "node:crypto";
import { addressAfter, type AddressBlock, isInRange, parseBlock } from "@baton/core";

const subnetSize = 1024;
/** The engine hands out addresses from a subnet's last /24, and Baton from the rest. */
const engineRangeSize = 256;

export const isUsablePool = (pool: string): boolean => (parseBlock(pool)?.count ?? 0) >= 2 * subnetSize;

/**
 * Returns the first /22 that overlaps none of the `taken` blocks and addresses, searching from a hash of the name.
 * Bridges get the pool's lower half and overlays the upper, since an overlay must avoid the bridges of other engines.
 */
export function chooseSubnet(name: string, pool: string, overlay: boolean, taken: string[]): string | undefined {
  const whole = parseBlock(pool);
  if (!whole) return undefined;
  const count = Math.floor(whole.count / 2 / subnetSize);
  const start = createHash("sha256").update(name).digest().readUInt32BE(0);
  const blocks = taken.flatMap((text) => parseBlock(text) ?? parseBlock(`${text}/32`) ?? []);
  for (let step = 0; step < count; step++) {
    const first = addressAfter(whole.first, ((overlay ? count : 0) + ((start + step) % count)) * subnetSize);
    const overlaps = (block: AddressBlock): boolean =>
      isInRange(first, block) || isInRange(block.first, { first, count: subnetSize });
    if (!blocks.some(overlaps)) return `${first}/22`;
  }
  return undefined;
}

export function layoutOf(subnet: string): { gateway: string; engineRange: string; assignable: AddressBlock } {
  const { first } = parseBlock(subnet)!;
  return {
    gateway: addressAfter(first, 1),
    engineRange: `${addressAfter(first, subnetSize - engineRangeSize)}/24`,
    assignable: { first: addressAfter(first, 2), count: subnetSize - engineRangeSize - 2 },
  };
}

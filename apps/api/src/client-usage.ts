// How the CLI and the dashboard word CPU, memory and disk.
import { byteSize } from "@baton/core/words";

interface Usage {
  cores: number;
  memoryBytes: number;
}

const outOf = (used: string | undefined, most: string | undefined): string =>
  `${used ?? "-"}${most ? ` / ${most}` : ""}`;

export const describeCores = (usage: Usage | undefined, most: Partial<Usage>): string =>
  outOf(usage?.cores.toFixed(2), most.cores?.toString());

export const describeMemory = (usage: Usage | undefined, most: Partial<Usage>): string =>
  outOf(usage && byteSize(usage.memoryBytes), most.memoryBytes ? byteSize(most.memoryBytes) : undefined);

export const describeFreeDisk = (disk?: { freeBytes: number; totalBytes: number; low: boolean }): string =>
  disk ? `${outOf(byteSize(disk.freeBytes), byteSize(disk.totalBytes))}${disk.low ? " (low)" : ""}` : "-";

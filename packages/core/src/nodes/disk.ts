import { type Finding, findings } from "../findings.ts";
import { byteSize } from "../words.ts";

/** Of the file system that holds Docker's data folder. One with no limit on inodes has a total of 0. */
export interface DiskSpace {
  totalBytes: number;
  freeBytes: number;
  totalInodes: number;
  freeInodes: number;
}

export interface DiskReading extends DiskSpace {
  at: number;
  isLow: boolean;
}

export interface DiskNotice {
  type: "node.disk-low" | "node.disk-recovered";
  at: number;
  text: string;
  data: { node: string } & DiskSpace;
}

const LOW_SHARE = 0.1;
/** A tenth of a very large disk is no cause for alarm. */
const LOW_BYTES_AT_MOST = 20 * 2 ** 30;
const LOW_INODE_SHARE = 0.05;
/** A low disk needs this much more room to count as recovered, so that one that hovers at the limit is reported once. */
const RECOVERY_FACTOR = 1.5;
const FULL_BYTES = 2 ** 20;

const lacksBytes = ({ totalBytes, freeBytes }: DiskSpace, factor: number): boolean =>
  freeBytes <= Math.min(totalBytes * LOW_SHARE, LOW_BYTES_AT_MOST) * factor;

const lacksInodes = ({ totalInodes, freeInodes }: DiskSpace, factor: number): boolean =>
  freeInodes < totalInodes * LOW_INODE_SHARE * factor;

const isFull = ({ freeBytes, totalInodes, freeInodes }: DiskSpace): boolean =>
  freeBytes < FULL_BYTES || (totalInodes > 0 && freeInodes === 0);

function describeDisk(node: string, space: DiskSpace): string {
  const { totalBytes, freeBytes, totalInodes, freeInodes } = space;
  if (isFull(space)) return `Docker's disk on ${node} is full.`;
  const inodes = lacksInodes(space, RECOVERY_FACTOR) ? `, and ${freeInodes} of ${totalInodes} inodes` : "";
  return `Docker's disk on ${node} has ${byteSize(freeBytes)} of ${byteSize(totalBytes)} free${inodes}.`;
}

const FIX = "Free some space there, or enlarge it. To see what Docker uses it for: docker system df";

export function diskFinding(node: string, reading: DiskReading): Finding {
  const message = describeDisk(node, reading);
  if (!reading.isLow) return findings.ok("Disk", message);
  return (isFull(reading) ? findings.problem : findings.warning)("Disk", message, FIX);
}

/** The reading to store, and a notice if the disk has crossed the limit since the last one. */
export function judgeDisk(
  node: string,
  measured: DiskSpace,
  last: DiskReading | undefined,
  at: number,
): { reading: DiskReading; notice?: DiskNotice } {
  // A disk that is too full to be measured has not said how large it is.
  const space = { ...measured, totalBytes: measured.totalBytes || (last?.totalBytes ?? 0) };
  const wasLow = last?.isLow ?? false;
  const factor = wasLow ? RECOVERY_FACTOR : 1;
  const isLow = lacksBytes(space, factor) || lacksInodes(space, factor);
  const reading = { ...space, at, isLow };
  if (isLow === wasLow) return { reading };
  const text = `${describeDisk(node, space)}${isLow ? ` ${FIX}` : ""}`;
  return {
    reading,
    notice: { type: isLow ? "node.disk-low" : "node.disk-recovered", at, text, data: { node, ...space } },
  };
}

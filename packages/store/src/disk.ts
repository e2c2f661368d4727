import { statfsSync } from "node:fs";
import { type Finding, findings } from "@baton/core/edge";

const MIB = 1024 * 1024;
/** Redis rewrites its file once that has 64 MiB, and needs room for both copies meanwhile. */
const LOW_BYTES = 128 * MIB;

function freeBytes(folder: string): number | undefined {
  try {
    const { bavail, blocks, bsize, ffree, files } = statfsSync(folder);
    // A file system with no limit on blocks or inodes reports a total of 0.
    if (files > 0 && ffree === 0) return 0;
    return blocks > 0 ? bavail * bsize : undefined;
  } catch {
    return undefined;
  }
}

/** Returns nothing while the disk has room, or if it cannot be asked. */
export function checkDisk(dataDir: string): Finding | undefined {
  const free = freeBytes(dataDir);
  if (free === undefined || free >= LOW_BYTES) return undefined;
  const disk = `The disk of the data folder ${dataDir}`;
  return free < MIB
    ? findings.problem("Data", `${disk} is full.`, "Free some space on it, and Baton goes on by itself.")
    : findings.warning("Data", `${disk} has ${Math.floor(free / MIB)} MiB left.`, "Free some space on it.");
}

/** The cause and the next step, if the disk is full. */
export function explainFullDisk(dataDir: string): string | undefined {
  const finding = checkDisk(dataDir);
  return finding?.level === "problem" ? `${finding.message} ${finding.fix}` : undefined;
}

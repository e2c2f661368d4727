import { readdir, rm, rmdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";

export interface LogLimits {
  maxAgeMs: number;
  /** For one worker's whole archive. 0 keeps no logs. */
  maxBytes: number;
}

export interface StoredFile {
  service: string;
  path: string;
  bytes: number;
  savedAt: number;
}

const BLOCK_BYTES = 4096;
/** Going some way below the limit spares the next saves a walk through the archive. */
const FILL_AFTER_REMOVAL = 0.9;

/** A file takes whole blocks, and for a short log its folder takes as much again. */
export const sizeOnDisk = (bytes: number): number => (Math.ceil(bytes / BLOCK_BYTES) + 1) * BLOCK_BYTES;

const sizeOf = (files: StoredFile[]): number => files.reduce((sum, { bytes }) => sum + bytes, 0);

/** Over the size limit, the service that takes the most loses its oldest lines, so a noisy one cannot push out the rest. */
export function filesOverLimits(files: StoredFile[], { maxAgeMs, maxBytes }: LogLimits, now: number): StoredFile[] {
  const over: StoredFile[] = [];
  const services = new Map<string, { bytes: number; newestFirst: StoredFile[] }>();
  for (const file of files.toSorted((a, b) => b.savedAt - a.savedAt || (a.path < b.path ? 1 : -1))) {
    if (file.savedAt + maxAgeMs <= now) {
      over.push(file);
      continue;
    }
    const service = services.get(file.service) ?? { bytes: 0, newestFirst: [] };
    service.bytes += file.bytes;
    service.newestFirst.push(file);
    services.set(file.service, service);
  }
  let total = sizeOf(files) - sizeOf(over);
  const goal = total > maxBytes ? maxBytes * FILL_AFTER_REMOVAL : total;
  while (total > goal) {
    const largest = [...services.values()].reduce((a, b) => (b.bytes > a.bytes ? b : a));
    const file = largest.newestFirst.pop()!;
    largest.bytes -= file.bytes;
    total -= file.bytes;
    over.push(file);
  }
  return over;
}

/** Another worker may share the folder, so any entry may have gone meanwhile. */
export const namesIn = (folder: string): Promise<string[]> => readdir(folder).catch(() => []);

async function filesIn(root: string): Promise<StoredFile[]> {
  const files: StoredFile[] = [];
  for (const service of await namesIn(root)) {
    for (const task of await namesIn(join(root, service))) {
      for (const name of await namesIn(join(root, service, task))) {
        const path = join(root, service, task, name);
        const found = await stat(path).catch(() => undefined);
        if (found) files.push({ service, path, bytes: sizeOnDisk(found.size), savedAt: found.mtimeMs });
      }
    }
  }
  return files;
}

/** Removes what is over the limits from the folders `SERVICE/TASK` in `root`. Returns the size of what is left. */
export async function enforceLimits(root: string, limits: LogLimits): Promise<number> {
  const files = await filesIn(root);
  const over = filesOverLimits(files, limits, Date.now());
  for (const { path } of over) {
    await rm(path, { force: true });
    // Only an empty folder can be removed.
    await rmdir(dirname(path))
      .then(() => rmdir(dirname(dirname(path))))
      .catch(() => {});
  }
  return sizeOf(files) - sizeOf(over);
}

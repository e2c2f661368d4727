import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { atEnd, startBaton } from "../bed/index.ts";

/** The test bed's own folders are in memory, which would spare a program the cost of syncing each write. */
export function folderOnDisk(): string {
  const folder = mkdtempSync(join(tmpdir(), "baton-bench-"));
  atEnd(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const startBatonOnDisk = (): ReturnType<typeof startBaton> => startBaton({ BATON_DATA_DIR: folderOnDisk() });

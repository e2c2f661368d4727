import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { atEnd, startBaton } from "../bed/index.ts";

/** The test bed's own folders are in memory, which would spare Redis the cost of syncing each write. */
export function startBatonOnDisk(): ReturnType<typeof startBaton> {
  const folder = mkdtempSync(join(tmpdir(), "baton-bench-"));
  atEnd(() => rmSync(folder, { recursive: true, force: true }));
  return startBaton({ BATON_DATA_DIR: folder });
}

import type { KeptLog } from "@baton/core";

/** The simulation has no disk, and no decision depends on a kept log. */
export class LogArchive {
  keep(): Promise<KeptLog> {
    return Promise.resolve({ kind: "empty" });
  }

  close(): Promise<void> {
    return Promise.resolve();
  }
}

import { closeSync, openSync } from "node:fs";
import type { StoreSettings } from "@baton/store/edge";
import { systemReason } from "@baton/store/system-errors";
import { childFlag } from "./process/messages.ts";
import { Parent } from "./process/parent.ts";
import { type Log, readSettings } from "./settings.ts";

export { savedTablePath } from "./process/saved-table.ts";

export interface EdgeOptions {
  store: StoreSettings;
  env: NodeJS.ProcessEnv;
  log: Log;
}

function checkWritable(accessLog: string): void {
  try {
    closeSync(openSync(accessLog, "a", 0o640));
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    throw new Error(
      `BATON_ACCESS_LOG cannot be written (${systemReason(code)}): set it to stdout or to a file in a folder that exists.`,
      { cause },
    );
  }
}

/** Each child re-runs this process's command line, so that command must call `startEdge` again. */
export async function startEdge({ store, env, log }: EdgeOptions): Promise<{ stop(): Promise<void> }> {
  const settings = readSettings(env);
  // Imported late, so that the parent stays small.
  if (env[childFlag]) return (await import("./process/child.ts")).startChild(store, settings, log);

  if (settings.accessLog !== undefined && settings.accessLog !== "stdout") checkWritable(settings.accessLog);
  const parent = new Parent(settings.processes, env, log);
  const replace = (): void => parent.replaceChildren();
  process.on("SIGHUP", replace);
  return { stop: () => parent.stop().finally(() => process.off("SIGHUP", replace)) };
}

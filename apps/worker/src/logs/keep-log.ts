import { type KeptLog, LAST_LOG_LINES, type Task } from "@baton/core";
import type { ContainerDetails } from "@baton/engine";
import { type LogSource, readContainerLog } from "./container-log.ts";
import type { LogArchive } from "./log-archive.ts";

export interface FinalLog {
  keptLog: KeptLog;
  /** Unset if the log has not been read to its end yet, or could not be saved. */
  lastLines?: string[];
}

/** Saves the log of a container that has exited, and takes its last lines from the same reading. */
export async function keepLog(
  archive: LogArchive,
  engine: LogSource,
  task: Task,
  container: ContainerDetails,
): Promise<FinalLog> {
  let lastLines: string[] | undefined;
  const keptLog = await archive.keep(task, async function* (signal) {
    let last: string[] = [];
    for await (const batch of readContainerLog(engine, { container: container.id, follow: false }, signal, container)) {
      last = [...last, ...batch.flatMap((line) => ("gap" in line ? [] : line.text))].slice(-LAST_LOG_LINES);
      yield batch;
    }
    if (!signal.aborted) lastLines = last;
  });
  return { keptLog, lastLines };
}

import { setTimeout as sleep } from "node:timers/promises";
import { parseDuration } from "@baton/core/duration";
import type { Watch } from "@baton/api/client";
import { type Command, InvalidArgumentError } from "commander";
import { retryForever } from "../api/retries.ts";
import { printError, printNote } from "../terminal/output.ts";

/** The longest long poll. It is short so that a stalled command can print what it waits for. */
const WATCH_SECONDS = 2;
/** Asking faster than anyone can read would take processor time from the rollout. */
const LEAST_GAP_MS = 50;
const MAX_TIMEOUT_MS = 7 * 86_400_000;

export interface WaitOptions {
  detach?: boolean;
  timeout?: number;
}

function parseTimeout(text: string): number {
  const ms = parseDuration(text);
  if (!ms || ms > MAX_TIMEOUT_MS) throw new InvalidArgumentError("Give a duration such as 90s or 10m, up to 7d.");
  return Math.ceil(ms);
}

export function addWaitOptions(command: Command): Command {
  return command
    .option("-d, --detach", "do not wait for it to finish")
    .option("--timeout <duration>", "stop waiting after this long, and exit with 1", parseTimeout);
}

/** Yields the first answer at once, then each new one, and the same one again every few seconds. */
export async function* watching<Value>(read: (watch: Watch<Value>) => Promise<Value>): AsyncGenerator<Value, never> {
  const watch: Watch<Value> = { wait: WATCH_SECONDS };
  for (;;) {
    const asked = performance.now();
    yield await retryForever(() => read(watch));
    await sleep(Math.max(0, asked + LEAST_GAP_MS - performance.now()));
  }
}

/** Handles Ctrl-C and `--timeout`, which end only the wait. `check` is the command that shows the progress. */
export async function waitFor<Value>(
  check: string,
  { timeout }: WaitOptions,
  wait: () => Promise<Value>,
): Promise<Value> {
  const goesOn = `Baton goes on with it. See how it is going with: ${check}`;
  const interrupt = (): void => {
    printNote(`Stopped waiting. ${goesOn}`);
    process.exit(130);
  };
  const expire = (): void => {
    printError(`Not finished after ${timeout! / 1000} s. ${goesOn}`);
    process.exit(1);
  };
  const timer = timeout === undefined ? undefined : setTimeout(expire, timeout);
  process.on("SIGINT", interrupt);
  try {
    return await wait();
  } finally {
    clearTimeout(timer);
    process.off("SIGINT", interrupt);
  }
}

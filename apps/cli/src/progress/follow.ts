import { randomUUID } from "node:crypto";
import type { Change, Client, SubmitOptions } from "@baton/api/client";
import { isNotFound, refusalError } from "../api/failures.ts";
import { withSuggestion } from "../api/known-names.ts";
import { retryBriefly } from "../api/retries.ts";
import { CliError, MissingImagesError } from "../cli-error.ts";
import { clearPanel, print, printNote, warn } from "../terminal/output.ts";
import { describeFailure } from "./describe.ts";
import { createDisplay } from "./display.ts";
import { waitFor, type WaitOptions, watching } from "./waiting.ts";

/** Longer than a worker takes to restart. */
const NO_WORKER_MS = 5000;
/** A failed task's log is read when its container is removed, which can be just after the release has failed. */
const LAST_LOGS_MS = 3000;

export type Submit = (options: SubmitOptions) => Promise<Change>;

/** Every try carries the same key, so however many arrive they make one change. */
export function submit(call: Submit): Promise<Change> {
  const options = { idempotencyKey: randomUUID(), wait: 0 };
  return retryBriefly(() => call(options));
}

async function* statesOf(client: Client, first: Change): AsyncGenerator<Change> {
  let known = first;
  yield known;
  try {
    for await (known of watching<Change>((watch) => client.change(known, watch))) yield known;
  } catch (error) {
    if (!isNotFound(error)) throw error;
    throw new CliError(`Redis lost its record of this change to ${first.stack}. Run the command again.`, 1);
  }
}

function trueFor(ms: number): (condition: boolean) => boolean {
  let since: number | undefined;
  return (condition) => {
    since = condition ? (since ?? performance.now()) : undefined;
    return since !== undefined && performance.now() - since >= ms;
  };
}

/** Shows a change until it ends, or with `detach` until it is decided or no worker is there to decide it. */
export async function follow(client: Client, first: Change, { detach }: WaitOptions): Promise<Change> {
  const display = detach ? undefined : createDisplay();
  const warned = new Set<string>();
  const hasHadNoWorker = trueFor(NO_WORKER_MS);
  const hasAwaitedLogs = trueFor(LAST_LOGS_MS);
  const isOver = ({ state, waitingFor, failures }: Change): boolean => {
    if (state === "pending") return detach === true && hasHadNoWorker(waitingFor === "worker");
    if (state === "running") return detach === true;
    return failures.every((task) => task.state === "removed" || !task.failed) || hasAwaitedLogs(true);
  };

  let last = first;
  let wasUnderWay = false;
  for await (last of statesOf(client, first)) {
    for (const warning of last.warnings.filter((text) => !warned.has(text))) {
      warned.add(warning);
      warn(warning);
    }
    if (last.state !== "refused") display?.(last);
    wasUnderWay ||= last.state === "running";
    if (isOver(last)) break;
  }
  clearPanel();
  if (last.refusal) throw refusalError(last.refusal, last.message, last.refusalDetails);
  // A change that joined a running release did wait for work, so it is not reported as unchanged.
  return { ...last, unchanged: last.unchanged && !wasUnderWay };
}

function conclude({ state, message, unchanged, failures, stack }: Change): void {
  if (state === "failed") {
    for (const line of failures.flatMap(describeFailure)) printNote(line);
    throw new CliError(message, 1);
  }
  if (state === "pending") warn(message);
  else if (state === "running") print(`${message} Follow it with: baton events -f ${stack}`);
  else print(unchanged ? `${message} Nothing had to change.` : message, "green");
}

/**
 * Submits all the changes, then follows each to its end, also after one has failed. It throws unless all succeed,
 * or with `detach` are under way.
 */
export async function runChanges(client: Client, options: WaitOptions, ...calls: Submit[]): Promise<void> {
  const changes: Change[] = [];
  for (const call of calls) changes.push(await submit(call));
  const errors: CliError[] = [];
  await waitFor(changes.length === 1 ? `baton ps ${changes[0]!.stack}` : "baton ps", options, async () => {
    for (const change of changes) {
      try {
        conclude(await follow(client, change, options));
      } catch (error) {
        if (!(error instanceof CliError) || (error instanceof MissingImagesError && calls.length === 1)) throw error;
        errors.push(error);
      }
    }
  });
  if (errors.length === 0) return;
  const messages = await Promise.all(errors.map(withSuggestion));
  throw new CliError(messages.join("\n"), errors.some(({ exitCode }) => exitCode === 1) ? 1 : 2);
}

import { setTimeout as sleep } from "node:timers/promises";
import { ApiError, NoAnswerError } from "@baton/api/client";
import { CliError } from "../cli-error.ts";
import { printNote } from "../terminal/output.ts";
import { asCliError, systemCodeOf } from "./failures.ts";

const RETRY_MS = 200;
/** An outage shorter than this is not mentioned. */
const QUIET_MS = 1000;
/** Where nothing listens, Baton is more likely off than restarting. */
const ABSENT_TIMEOUT_MS = 3000;
/** Enough for a Sentinel failover. */
const SUBMIT_TIMEOUT_MS = 30_000;

/** 502 and 504 come from a proxy in front of an API that is restarting. */
const isTransient = (error: unknown): boolean =>
  error instanceof NoAnswerError || (error instanceof ApiError && [502, 503, 504].includes(error.problem.status));

const mayHaveArrived = (error: unknown): boolean =>
  error instanceof ApiError || /^(ECONNRESET|EPIPE|ABORT_ERR)$/.test(systemCodeOf(error) ?? "");

async function retry<Value>(
  call: () => Promise<Value>,
  giveUp: (error: unknown, waitedMs: number) => void,
): Promise<Value> {
  let since: number | undefined;
  let hasSaid = false;
  for (;;) {
    try {
      const value = await call();
      if (hasSaid) printNote("Baton answers again.");
      return value;
    } catch (error) {
      if (!isTransient(error)) throw error;
      const waitedMs = performance.now() - (since ??= performance.now());
      giveUp(error, waitedMs);
      if (!hasSaid && waitedMs > QUIET_MS) {
        const isRedis = error instanceof ApiError && error.problem.code === "not-ready";
        printNote(isRedis ? `Still trying. ${error.message}` : "Still trying: Baton's API does not answer.");
        hasSaid = true;
      }
      await sleep(RETRY_MS);
    }
  }
}

/** Retries through any outage. For following work that Baton has accepted, which also outlasts the outage. */
export const retryForever = <Value>(call: () => Promise<Value>): Promise<Value> => retry(call, () => {});

/** Retries long enough for Baton to restart, then gives up. The call must be safe to repeat. */
export function retryBriefly<Value>(call: () => Promise<Value>): Promise<Value> {
  let wasReached = false;
  return retry(call, (error, waitedMs) => {
    wasReached ||= mayHaveArrived(error);
    if (!wasReached && (systemCodeOf(error) !== "ECONNREFUSED" || waitedMs > ABSENT_TIMEOUT_MS)) throw error;
    if (waitedMs < SUBMIT_TIMEOUT_MS) return;
    throw new CliError(`${asCliError(error)?.message} It is safe to run the command again.`, 1);
  });
}

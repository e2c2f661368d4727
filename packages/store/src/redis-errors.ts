import type { RedisOptions } from "ioredis";
import { describeRedis } from "./settings.ts";

/** Inside a script, each version of Redis words a missing permission differently. */
const denied = /NOPERM|ACL failure in script|user executing the script can't/;
const temporary = /READONLY|LOADING|OOM|MISCONF|NOREPLICAS|MASTERDOWN|BUSY|UNBLOCKED/;

export const isDenied = ({ message }: Error): boolean => denied.test(message);

/** Whether Redis refused the command itself, so that neither waiting nor a setting would help. */
export const isBadCommand = (error: Error): boolean =>
  error.name === "ReplyError" && !temporary.test(error.message) && !isDenied(error);

function nextStep({ username = "default" }: RedisOptions, cause: string): string {
  if (denied.test(cause)) {
    const grant = `ACL SETUSER ${username} ~baton:* &baton:* +@all -@dangerous +info`;
    return `Grant what Baton needs (on Redis 6.0, leave out &baton:*): ${grant}`;
  }
  if (/NOAUTH|WRONGPASS/.test(cause)) return "Check the password in BATON_REDIS_URL.";
  if (cause.includes("MISCONF")) return "It cannot write its files: check that the disk of its host has space.";
  if (cause.includes("OOM")) return "Raise its maxmemory.";
  return "Start it, or check BATON_REDIS_URL.";
}

export type Explanation = [what: string, fix?: string];

export function explainUnavailable(options: RedisOptions, cause: string): Explanation {
  // The rest of a script's error is its digest and line number.
  const reason = cause.replace(/,? script: \w{40}.*/, "");
  return [`Redis at ${describeRedis(options)} is not available (${reason}).`, nextStep(options, cause)];
}

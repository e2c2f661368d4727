import { describeNetworkError } from "@baton/core/edge";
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
  if (/LOADING|READONLY|MASTERDOWN|UNBLOCKED|BUSY/.test(cause)) return "Try again in a moment.";
  return "Start it, or check BATON_REDIS_URL.";
}

export type Explanation = [what: string, fix?: string];

/** What Redis and its client library say, in a user's words. */
const causes: [RegExp, string][] = [
  [/sentinels are unreachable/i, "no sentinel answers, or none knows that master"],
  [/maxRetriesPerRequest|Connection is closed|isn't writeable|Command aborted/, "the connection was lost"],
  [/NOAUTH|WRONGPASS/, "it did not accept the user and password"],
  [denied, "its user lacks a permission"],
  [/LOADING/, "it is still loading its data"],
  [/READONLY|MASTERDOWN|UNBLOCKED/, "it is a replica, as during a failover"],
  [/NOREPLICAS/, "it has too few replicas to take writes"],
  [/MISCONF/, "it refuses writes"],
  [/OOM/, "it is out of memory"],
  [/BUSY/, "it is busy with a script"],
  [/Protocol error/, "what answers there is not Redis"],
];

export function explainUnavailable(options: RedisOptions, error: Pick<Error, "message">): Explanation {
  const { message } = error;
  // The rest of a script's error is its digest and line number.
  const reason =
    causes.find(([pattern]) => pattern.test(message))?.[1] ??
    describeNetworkError(error) ??
    message.replace(/,? script: \w{40}.*/, "");
  return [`Redis at ${describeRedis(options)} is not available (${reason}).`, nextStep(options, message)];
}

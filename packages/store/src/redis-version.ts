import { type Finding, findings } from "@baton/core/edge";

/** BullMQ's scripts use LPOS, which came with this version. */
const OLDEST_VERSION = "6.0.6";

export function judgeRedisVersion(version: string): Finding {
  return version.localeCompare(OLDEST_VERSION, "en", { numeric: true }) >= 0
    ? findings.ok("Redis", `Version ${version}.`)
    : findings.problem("Redis", `Redis ${version} is too old.`, `Install Redis ${OLDEST_VERSION} or later, or Valkey.`);
}

import { clockLead, type Finding, findings } from "@baton/core";
import { Connection } from "./connection.ts";
import { checkDisk } from "./disk.ts";
import { FORMAT, keys } from "./keys.ts";
import { judgeRedisVersion } from "./redis-version.ts";

const CONNECT_TIMEOUT_MS = 3000;
const FULL_SHARE = 0.8;

/** Writes nothing. `whose` names this process's host in the finding about clocks. */
export async function checkRedis(connection: Connection, whose: string): Promise<Finding[]> {
  const disk = connection.localFolder === undefined ? undefined : checkDisk(connection.localFolder);
  // On a full disk Redis exits at each write and is restarted, so its answers would mislead.
  if (disk?.level === "problem") return [disk];
  const before = Date.now();
  const answers = await connection
    .call((redis) => Promise.all([redis.info(), redis.time(), redis.hget(keys.meta, "format")]))
    .catch((error: Error) => error);
  if (answers instanceof Error) return [findings.failure("Redis", answers, "Check BATON_REDIS_URL.")];
  const [info, [seconds, microseconds], format] = answers;
  const lead = clockLead(Number(seconds) * 1000 + Number(microseconds) / 1000, before, Date.now());
  // Hosted services often hide their settings.
  const fsync = await connection.call((redis) => redis.config("GET", "appendfsync")).catch(() => "always");

  const field = (name: string): string => new RegExp(`^${name}:(.*?)\r?$`, "m").exec(info)?.[1] ?? "";
  const isFull = Number(field("used_memory")) > FULL_SHARE * (Number(field("maxmemory")) || Infinity);
  const { problem, warning } = findings;
  const checks: [isTrue: boolean, finding: Finding][] = [
    [field("cluster_enabled") === "1", problem("Redis", "It is a Redis Cluster.", "Use one Redis, or Sentinel.")],
    [
      field("role") === "slave",
      problem("Redis", "It is a replica.", "Point BATON_REDIS_URL at the master or its sentinels."),
    ],
    [
      field("aof_last_write_status") === "err",
      problem("Redis", "It cannot write its file.", "Free some disk space on its host."),
    ],
    [Number(format) > FORMAT, problem("Redis", "Its state was written by a newer Baton.", "Upgrade this one.")],
    [
      field("aof_enabled") === "0",
      warning("Redis", "A restart would lose writes, and halt all stacks.", "Set appendonly yes."),
    ],
    [
      field("aof_enabled") === "1" && !JSON.stringify(fsync).includes("always"),
      warning("Redis", "A crash may lose the last second of writes.", "Set appendfsync always."),
    ],
    [isFull, warning("Redis", "It is close to its memory limit.", "Raise maxmemory.")],
  ];
  return [
    judgeRedisVersion(field("redis_version")),
    ...checks.flatMap(([isTrue, finding]) => (isTrue ? finding : [])),
    findings.clock("Redis", whose, lead),
    ...(disk ? [disk] : []),
  ];
}

/** For `doctor`, when there is no running Baton to ask. */
export async function checkRedisAt(redisUrl: string): Promise<Finding[]> {
  let settle = (): void => {};
  const settled = new Promise<void>((resolve) => (settle = resolve));
  const connection = new Connection(redisUrl, { info() {}, warn() {}, error: settle });
  connection.onReady(settle);
  const timer = setTimeout(settle, CONNECT_TIMEOUT_MS);
  try {
    await settled;
    return await checkRedis(connection, "this machine");
  } finally {
    clearTimeout(timer);
    connection.close();
  }
}

import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Redis } from "ioredis";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { launchRedis } from "./embedded-redis.ts";
import { prepareFolders, redisSocket } from "./folders.ts";

function newFolders(name = "data") {
  const root = mkdtempSync("/tmp/baton-test-");
  const folders = prepareFolders({ BATON_DATA_DIR: join(root, name) });
  onTestFinished(() => [root, folders.sockets].forEach((path) => rmSync(path, { recursive: true, force: true })));
  return folders;
}

async function start(folders, env = process.env) {
  const warnings: string[] = [];
  const log = pino({ level: "warn" }, { write: (line) => warnings.push(JSON.parse(line).msg) });
  const child = await launchRedis(folders, env, log);
  onTestFinished(async () => {
    child.signal("SIGKILL");
    await child.ended;
  });
  await child.started;
  const redis = new Redis({ path: redisSocket(folders), retryStrategy: () => null });
  const stop = async () => {
    redis.disconnect();
    child.signal("SIGKILL");
    await child.ended;
  };
  return { child, redis, warnings, stop };
}

test.each([
  ["a name with spaces", "my data"],
  ["a path too long for a socket", "long".repeat(30)],
])("what it has acknowledged survives SIGKILL, in a folder with %s", async (_what, name) => {
  const folders = newFolders(name);
  const first = await start(folders);
  await first.redis.set("key", "value");

  first.child.signal("SIGKILL");
  await first.child.ended;

  expect(await (await start(folders)).redis.get("key")).toBe("value");
});

test("a server left on the same files is shut down first", async () => {
  const folders = newFolders();
  const leftover = await start(folders);
  await leftover.redis.set("key", "value");

  const { redis } = await start(folders);

  expect(await leftover.child.ended).toBe("exit code 0");
  expect(await redis.get("key")).toBe("value");
});

test("damaged files fail the start with Redis's own reason", async () => {
  const folders = newFolders();
  mkdirSync(join(folders.data, "redis/appendonlydir"), { recursive: true });
  writeFileSync(join(folders.data, "redis/appendonlydir/appendonly.aof.manifest"), "nonsense\n");

  await expect(start(folders)).rejects.toThrow(/did not start.*manifest/);
});

test("a Redis that is too old is refused before it runs", async () => {
  const folders = newFolders();
  writeFileSync(join(folders.data, "redis-server"), "#!/bin/sh\necho Redis server v=5.0.7\n", { mode: 0o755 });

  await expect(start(folders, { PATH: folders.data })).rejects.toThrow("5.0.7 is too old. Install Redis 6.0.6");
});

const STACKS = "baton:documents:stacks";
const commit = (redis, name) => redis.multi().hset(STACKS, name, "{}").incr("sequence").exec();
const stateOf = async (redis) => [(await redis.hkeys(STACKS)).toSorted(), await redis.get("sequence")];
const aofIn = (dir) =>
  join(
    dir,
    readdirSync(dir, { recursive: true, encoding: "utf8" }).find((name) => name.endsWith(".aof"))!,
  );
const copiesIn = ({ data }) => readdirSync(data).filter((name) => name.startsWith("redis-damaged-"));

/** Two commits, `kept` and `last`, of which the second begins at `boundary`. */
async function afterTwoCommits() {
  const folders = newFolders();
  const { redis, stop } = await start(folders);
  await commit(redis, "kept");
  const file = aofIn(join(folders.data, "redis"));
  const boundary = readFileSync(file).length;
  await commit(redis, "last");
  await stop();
  return { folders, file, boundary, whole: readFileSync(file) };
}

test.each([
  ["is cut off", 0],
  ["turns into zeros", 4096],
])("wherever the last commit %s, it is gone whole and stays gone", { timeout: 300_000 }, async (_how, zeros) => {
  const { folders, file, boundary, whole } = await afterTwoCommits();
  const cuts = [...whole.keys()].filter((at) => at > boundary && at % (at > whole.length - 16 ? 3 : 11) === 0);
  expect(cuts.length).toBeGreaterThan(10);

  for (const cut of cuts) {
    writeFileSync(file, Buffer.concat([whole.subarray(0, cut), Buffer.alloc(zeros)]));
    const repaired = await start(folders);
    await commit(repaired.redis, "next");
    await repaired.stop();
    const { redis, stop } = await start(folders);
    expect([cut, await stateOf(redis)]).toEqual([cut, [["kept", "next"], "2"]]);
    await stop();
  }
  expect(copiesIn(folders)).toHaveLength(3);
});

test.each([
  ["no readable change", (whole) => Buffer.concat([whole, Buffer.alloc(4096)]), ["kept", "last"]],
  ["an unfinished write to stacks", (whole) => whole.subarray(0, -3), ["kept"]],
])("a repair keeps a copy, and says that it dropped %s", async (lost, damage, left) => {
  const { folders, file, whole } = await afterTwoCommits();
  writeFileSync(file, damage(whole));

  const { redis, warnings } = await start(folders);

  const copy = join(folders.data, copiesIn(folders)[0]!);
  expect((await stateOf(redis))[0]).toEqual(left);
  expect(readFileSync(aofIn(copy))).toEqual(damage(whole));
  expect(warnings.at(-1)).toContain(`which held ${lost}. The files as they were are in ${copy}.`);
});

test("damage that acknowledged writes follow is left for the user to decide", async () => {
  const { folders, file, boundary, whole } = await afterTwoCommits();
  const damaged = Buffer.from(whole).fill(0, boundary - 40, boundary - 20);
  writeFileSync(file, damaged);

  await expect(start(folders)).rejects.toThrow(/later writes follow.*redis-check-aof --fix/);

  expect(readFileSync(file)).toEqual(damaged);
});

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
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

async function start(folders) {
  const child = await launchRedis(folders, process.env, pino({ level: "silent" }));
  onTestFinished(async () => {
    child.signal("SIGKILL");
    await child.ended;
  });
  await child.started;
  const redis = new Redis({ path: redisSocket(folders), retryStrategy: () => null });
  return { child, redis };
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

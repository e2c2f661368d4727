import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { describe } from "vitest";
import { EdgeStore } from "./edge.ts";
import { Store } from "./store.ts";
import { storeContract } from "./testing/contract.ts";
import type { WithSubject } from "./testing/subject.ts";

const log = { info() {}, warn() {}, error() {} };

const withRedis: WithSubject = async (body) => {
  const folder = mkdtempSync(join(tmpdir(), "baton-store-"));
  const [socket, data, copy] = [join(folder, "redis.sock"), join(folder, "data"), join(folder, "copy")];
  const settings = { redisUrl: `unix://${socket}`, dataDir: folder };
  const opened: { close(): void }[] = [];
  const track = <Link extends { close(): void }>(link: Link) => (opened.push(link), link);
  let redis: ChildProcess;

  const start = async () => {
    const flags = ["--port", "0", "--unixsocket", socket, "--dir", data, "--appendonly", "yes", "--appendfsync", "no"];
    redis = spawn("redis-server", [...flags, "--save", ""], { stdio: "ignore" });
    await once(redis, "spawn");
  };
  const kill = async () => {
    if (redis.kill("SIGKILL")) await once(redis, "exit");
  };
  const save = () => {
    cpSync(data, copy, { recursive: true });
    return () => {
      rmSync(data, { recursive: true });
      renameSync(copy, data);
    };
  };
  mkdirSync(data);
  await start();
  try {
    await body({
      open: () => track(new Store(settings, log)),
      openEdge: () => track(new EdgeStore(settings, log)),
      wait: sleep,
      flush: async () => void (await promisify(execFile)("redis-cli", ["-s", socket, "flushall"])),
      kill,
      start,
      save,
    });
  } finally {
    for (const link of opened) link.close();
    await kill();
    rmSync(folder, { recursive: true, force: true });
  }
};

describe.concurrent("on redis-server", () => {
  storeContract(withRedis);
});

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Store } from "@baton/store";
import { pino } from "pino";
import { expect, onTestFinished, vi } from "vitest";
import { Client } from "../client.ts";
import { type RunningApi, startApi } from "../index.ts";
import { Script } from "./script.ts";

export const token = "a-token-that-is-long-enough";

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "baton-api-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const eventually = <Value>(check: () => Value | Promise<Value>) =>
  vi.waitFor(check, { timeout: 20_000, interval: 20 });

/** The API on a real Redis. No worker runs: `script` writes what one would. */
export async function startCluster(env: NodeJS.ProcessEnv = { BATON_TOKEN: token }) {
  const dataDir = scratchFolder();
  const socket = join(dataDir, "redis.sock");
  const settings = { redisUrl: `unix://${socket}`, dataDir };
  const logs: string[] = [];
  const log = pino({ level: "debug" }, { write: (line) => void logs.push(line) });
  let redis: ChildProcess;
  let api: RunningApi;

  const store = new Store(settings, pino({ level: "silent" }));
  const startRedis = async () => {
    const flags = [
      "--port",
      "0",
      "--unixsocket",
      socket,
      "--dir",
      dataDir,
      "--appendonly",
      "yes",
      "--appendfsync",
      "always",
      "--save",
      "",
    ];
    redis = spawn("redis-server", flags, { stdio: "ignore" });
    await eventually(() => store.presence.workerCount());
  };
  const stopRedis = async () => {
    if (redis.kill("SIGKILL")) await once(redis, "exit");
  };
  const listen = async (address: string) => {
    api = await startApi({ store: settings, env: { ...env, BATON_LISTEN: address }, log });
  };
  await startRedis();
  await listen("127.0.0.1:0");
  const { url } = api!;
  const connected = () =>
    eventually(async () => expect(await (await fetch(`${url}/readyz`)).text()).not.toContain("Redis"));
  await connected();
  onTestFinished(async () => {
    await api.stop();
    store.close();
    await stopRedis();
  });

  return {
    url,
    dataDir,
    logs,
    store,
    script: new Script(store),
    client: new Client({ url, token }),
    stopRedis,
    startRedis: () => startRedis().then(connected),
    stopApi: () => api.stop(),
    startApi: () => listen(new URL(url).host),
    request: (method: string, path: string, body?: unknown, headers: Record<string, string> = {}) => {
      const text = typeof body === "string" ? body : JSON.stringify(body);
      const type = body === undefined ? undefined : { "content-type": "application/json" };
      const all = { authorization: `Bearer ${token}`, ...type, ...headers };
      return fetch(`${url}${path}`, { method, headers: all, ...(text !== undefined && { body: text }) });
    },
  };
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

/** Checks that an answer is a problem document, and returns it. */
export async function expectProblem(answer: Promise<Response>, status: number, code: string) {
  const response = await answer;
  const problem = (await response.json()) as any;
  expect(problem).toMatchObject({ type: "about:blank", title: expect.any(String), status, code });
  expect(response.status).toBe(status);
  expect(response.headers.get("content-type")).toBe("application/problem+json");
  return problem;
}

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, statfsSync } from "node:fs";
import { type AddressInfo, connect, createServer as createTcpServer } from "node:net";
import { createServer } from "node:tls";
import { Redis } from "ioredis";
import { expect, onTestFinished, test, vi } from "vitest";
import { stacks } from "./collections.ts";
import { checkRedis } from "./check-redis.ts";
import { queueOf } from "./work-item.ts";
import { Store } from "./store.ts";

vi.mock("node:fs", async (original) => {
  const fs = await original<typeof import("node:fs")>();
  return { ...fs, statfsSync: vi.fn(fs.statfsSync) };
});
vi.setConfig({ testTimeout: 120_000 });

const eventually = <Value>(look: () => Value | Promise<Value>) => vi.waitFor(look, { timeout: 60_000, interval: 20 });

function newFolder() {
  const folder = mkdtempSync("/tmp/baton-test-");
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

function open(redisUrl, dataDir = newFolder()) {
  const errors: string[] = [];
  const store = new Store({ redisUrl, dataDir }, { info() {}, warn() {}, error: (line) => errors.push(line) });
  onTestFinished(() => store.close());
  return { store, errors };
}

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

const relayTo = (path) => (client) => {
  const upstream = connect(path).on("error", () => client.destroy());
  client
    .on("error", () => upstream.destroy())
    .pipe(upstream)
    .pipe(client);
};

async function startRedis() {
  const folder = newFolder();
  const path = `${folder}/redis.sock`;
  const child = spawn("redis-server", ["--port", "0", "--unixsocket", path, "--dir", folder], { stdio: "ignore" });
  const admin = new Redis({ path, maxRetriesPerRequest: null }).on("error", () => {});
  onTestFinished(() => {
    admin.disconnect();
    child.kill("SIGKILL");
  });
  await admin.ping();
  return { path, admin };
}

async function work(store) {
  await store.documents.transact((transaction) => {
    transaction.put(stacks, "shop", { name: "shop" });
    transaction.wake({ kind: "stack", stack: "shop" });
  });
}

test.each([
  ["INFO", "allkeys allchannels +@all -info"],
  ["channels", "allkeys resetchannels +@all"],
  ["Baton's keys", "~other:* allchannels +@all"],
  ["scripts", "allkeys allchannels +@all -@scripting"],
])("a user without %s is told a grant that is enough, and that leaves out CONFIG", async (_what, rules) => {
  const { path, admin } = await startRedis();
  await admin.call("ACL", "SETUSER", "baton", "on", ">secret", ...rules.split(" "));
  const { store, errors } = open(`redis://baton:secret@127.0.0.1:${await listen(createTcpServer(relayTo(path)))}`);

  const grant = await eventually(async () => {
    await work(store).catch(() => {});
    return /ACL (SETUSER .*)$/.exec(errors.at(-1)!)![1]!;
  });
  await admin.call("ACL", "SETUSER", "baton", "reset", "on", ">secret");
  await admin.call("ACL", ...grant.split(" "));

  await eventually(() => work(store));
  const job = await new Promise((resolve) => {
    const consumer = store.queues.consume(queueOf({ kind: "stack", stack: "shop" }), 1, async (one) => resolve(one));
    onTestFinished(() => consumer.close());
  });
  expect(job).toEqual({ kind: "stack", stack: "shop" });
  expect(await checkRedis(store.connection, "it")).not.toContainEqual(expect.objectContaining({ level: "problem" }));
});

/** A TLS server for `localhost` that notes the server names which clients send. */
function tlsServers() {
  const folder = newFolder();
  const [cert, key] = [`${folder}/cert.pem`, `${folder}/key.pem`];
  const newKey = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key];
  const subject = ["-subj", "/CN=redis", "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"];
  execFileSync("openssl", ["req", "-x509", ...newKey, ...subject, "-out", cert], { stdio: "ignore" });
  const serve = async (onClient) => {
    const names = new Set();
    const server = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, (client) => {
      names.add(client.servername);
      onClient(client);
    });
    return { names, port: await listen(server) };
  };
  return { cert, serve };
}

test.each([
  ["localhost", "localhost"],
  ["127.0.0.1", false],
])("rediss://%s sends the server name %s", async (host, name) => {
  const { cert, serve } = tlsServers();
  const { names, port } = await serve(relayTo((await startRedis()).path));

  const { store } = open(`rediss://${host}:${port}?ca=${cert}`);

  await eventually(() => store.presence.workerCount());
  expect([...names]).toEqual([name]);
});

test.each([
  ["localhost", "127.0.0.1", ["localhost", false]],
  ["127.0.0.1", "localhost", [false, "localhost"]],
])("a sentinel at %s and its master at %s are each sent their own name", async (sentinelHost, masterHost, names) => {
  const { cert, serve } = tlsServers();
  const master = await serve(relayTo((await startRedis()).path));
  const address = `*2\r\n${[masterHost, `${master.port}`].map((word) => `$${word.length}\r\n${word}\r\n`).join("")}`;
  const sentinel = await serve((client) =>
    client
      .on("error", () => {})
      .on("data", (data) => {
        for (const command of String(data)
          .split(/^\*\d+\r\n/m)
          .slice(1))
          client.write(command.includes("get-master-addr") ? address : "+OK\r\n");
      }),
  );

  const { store } = open(`rediss+sentinel://${sentinelHost}:${sentinel.port}/main?ca=${cert}`);

  await eventually(() => store.presence.workerCount());
  expect([...sentinel.names, ...master.names]).toEqual(names);
});

test.each([
  [{ bavail: 0, ffree: 10 }, "is full"],
  [{ bavail: 100_000, ffree: 0 }, "is full"],
  [{ bavail: 100_000, ffree: 10 }, "Start it"],
])("with %o on the data folder's disk, commands and the check say %j", async (free, words) => {
  const dataDir = newFolder();
  vi.mocked(statfsSync).mockReturnValue({ bsize: 4096, blocks: 200_000, files: 100, ...free } as never);
  onTestFinished(() => void vi.mocked(statfsSync).mockReset());

  const { store } = open(`unix://${dataDir}/redis.sock`, dataDir);

  await expect(work(store)).rejects.toThrow(words);
  expect(JSON.stringify(await checkRedis(store.connection, "it"))).toContain(words);
});

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { createServer } from "node:net";
import { Readable } from "node:stream";
import { freePort, lanAddress, sealed, Traffic, until } from "@baton/infra/bed";
import * as grpc from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";
import { get, request } from "../testing/clients.ts";
import { childrenOf, listeningOn, startCluster } from "../testing/cluster.ts";
import { published } from "../testing/edge.ts";
import { h2cTask, httpTask, slowTask, streamingTask } from "../testing/tasks.ts";

const appTask = () =>
  httpTask(({ headers }, response) => response.end(JSON.stringify({ bytes: Number(headers["content-length"] ?? 0) })));

async function serving(task, { env = {}, processes = 1, hostIp, protocol = "http" } = {}) {
  const [cluster, port] = [await startCluster(), await freePort()];
  const route = (tasks) => cluster.write({ ports: [published(tasks, { published: port, hostIp, protocol })] });
  await route([task]);
  const edge = cluster.serve({ BATON_EDGE_PROCESSES: `${processes}`, ...env });
  await edge.unlessEnded(
    cluster.edges("the port to open", listeningOn(hostIp ? `${hostIp}:${port}` : port, processes)),
  );
  return { cluster, port, edge, route };
}

test("SIGHUP replaces every process under load, and no request fails", async () => {
  const { cluster, port, edge } = await serving(await appTask(), { processes: 2 });
  const traffic = new Traffic(port, { clients: 8, pauseMs: 5 });
  for (let round = 0; round < 2; round++) {
    const before = childrenOf(edge);
    edge.signal("SIGHUP");
    await until("the old processes to end", () => childrenOf(edge).every((pid) => !before.includes(pid)));
  }
  expect(await traffic.stop()).toEqual([]);
  await cluster.edges("only the new ones to have a lease", (edges) => edges.length === 2);
});

test("SIGHUP fails no gRPC call", async () => {
  const task = await h2cTask((_request, response) => {
    response.addTrailers({ "grpc-status": "0" });
    response.writeHead(200, { "content-type": "application/grpc" }).end(Buffer.alloc(5));
  });
  const { port, edge } = await serving(task, { protocol: "h2c" });
  const client = new grpc.Client(`127.0.0.1:${port}`, grpc.credentials.createInsecure(), {
    "grpc.enable_http_proxy": 0,
  });
  onTestFinished(() => client.close());
  const call = () =>
    new Promise((done) => client.makeUnaryRequest("/Echo/Say", (text) => Buffer.from(text), String, "", done));
  const outcomes = new Set();
  const before = childrenOf(edge);
  const stop = new AbortController();
  const callers = Array.from({ length: 8 }, async () => {
    while (!stop.signal.aborted) outcomes.add((await call())?.message ?? "answered");
  });
  edge.signal("SIGHUP");
  await until("the old process to end", () => !childrenOf(edge).includes(before[0])).finally(() => stop.abort());
  await Promise.all(callers);
  expect([...outcomes]).toEqual(["answered"]);
});

test("memory stays flat while 1 GB goes each way", async () => {
  const { port, edge } = await serving(await streamingTask((incoming, response) => incoming.pipe(response)));
  const [child] = childrenOf(edge);
  const megabytes = () => Number(execFileSync("ps", ["-o", "rss=", "-p", `${child}`])) / 1024;
  const before = megabytes();
  const upload = httpRequest({ host: "127.0.0.1", port, method: "POST", agent: false });
  Readable.from(Array(1024).fill(Buffer.alloc(1 << 20))).pipe(upload);
  const [answer] = await once(upload, "response");
  let [bytes, peak] = [0, before];
  for await (const { length } of answer) {
    if ((bytes + length) >> 26 > bytes >> 26) peak = Math.max(peak, megabytes());
    bytes += length;
  }
  expect(bytes).toBe(1 << 30);
  expect(peak - before).toBeLessThan(200);
});

test("a replaced process goes on reporting its requests, so a drain waits for them", async () => {
  const old = await slowTask();
  const { cluster, port, edge, route } = await serving(old);
  const answer = get(port);
  await until("the request", () => old.waiting.length === 1);
  edge.signal("SIGHUP");
  await cluster.edges(
    "the hand-over",
    (edges) =>
      edges.length === 2 &&
      listeningOn(port)(edges) &&
      !edges.find(({ id }) => id.includes(`-${Math.min(...childrenOf(edge))}-`)).listeners[port],
  );
  await route([await httpTask()]);
  await cluster.edges("the count", (edges) => edges.some(({ inFlight }) => inFlight[old.name]?.total === 1));
  old.finish();
  expect((await answer).status).toBe(200);
  await cluster.edges("the old process to leave", (edges) => edges.length === 1);
});

test("SIGTERM closes the port, finishes what is in flight and gives up the lease", async () => {
  const task = await slowTask();
  const { cluster, port, edge } = await serving(task);
  const answer = request(port, { headers: { Connection: "keep-alive" } });
  await until("the request", () => task.waiting.length === 1);
  edge.signal("SIGTERM");
  await cluster.edges("the port to close", listeningOn(port, 0));
  await until("the port to be free", () => once(createServer().listen(port).unref(), "listening"));
  task.finish();
  expect(await answer).toMatchObject({ status: 200, headers: { connection: "close" } });
  expect(await edge.exited).toEqual({ code: 0, signal: null });
  expect(await cluster.store.presence.edges()).toEqual([]);
});

test("while a killed process is restarted, connections wait and are not refused", async () => {
  const { port, edge } = await serving(await httpTask());
  const [child] = childrenOf(edge);
  process.kill(child, "SIGKILL");
  await until("it to be gone", () => !childrenOf(edge).includes(child));
  expect((await get(port)).status).toBe(200);
});

test("routes outlast a crash while Redis is away, and an emptied store even through a replacement", async () => {
  const { cluster, port, edge, route } = await serving(await httpTask());
  await cluster.redis.daemon.kill();
  expect((await get(port)).status).toBe(200);
  const [killed] = childrenOf(edge);
  process.kill(killed, "SIGKILL");
  await until("it to be gone", () => !childrenOf(edge).includes(killed));
  expect((await get(port)).status).toBe(200);
  await cluster.redis.start();
  const next = await httpTask();
  await until("a write", () => route([next]).then(() => true));
  await until("the new table", async () => (await get(port)).text === next.name);

  await cluster.redis.cli("flushall");
  const [child] = childrenOf(edge);
  edge.signal("SIGHUP");
  await until("the old process to end", () => !childrenOf(edge).includes(child));
  expect((await get(port)).text).toBe(next.name);
});

test("a port that is taken is reported, opened once it is free, and freed when it is unpublished", async () => {
  const [cluster, port, task] = [await startCluster(), await freePort(), await httpTask()];
  const squatter = createServer().listen(port);
  await cluster.write({ ports: [published([task], { published: port })] });
  cluster.serve();
  const [{ listeners }] = await cluster.edges("a report", ([edge]) => edge.listeners[port]);
  expect(listeners[port]).toContain(`Port ${port} is already in use`);
  squatter.close();
  await cluster.edges("the port to open", listeningOn(port));
  expect((await get(port)).status).toBe(200);
  await cluster.write({});
  await until("the port to be free", () => once(createServer().listen(port).unref(), "listening"));
});

test.runIf(sealed)("a port is bound to its address alone, and can then be widened", async () => {
  const task = await httpTask();
  const { cluster, port } = await serving(task, { hostIp: "127.0.0.1", processes: 2 });
  expect((await get(port)).status).toBe(200);
  await expect(request(port, { host: lanAddress })).rejects.toThrow("ECONNREFUSED");
  await cluster.write({ ports: [published([task], { published: port })] });
  await cluster.edges("the wider port", listeningOn(port, 2));
  expect((await request(port, { host: lanAddress })).status).toBe(200);
});

import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { json } from "node:stream/consumers";
import type { RequestHandlers } from "@baton/store";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { Client, type LogEntry } from "../client.ts";
import { type Cluster, startCluster, token } from "../testing/cluster.ts";

const at = (second: number) => `2030-01-01T00:00:0${second}.000000000Z`;

/** A stack with one task on n1, for which the test plays the worker. */
async function served(handlers: Partial<RequestHandlers>) {
  const cluster = await startCluster();
  await cluster.script.deployed();
  await cluster.script.task({ containerId: "c1" });
  const life = new AbortController();
  onTestFinished(() => life.abort());
  cluster.store.relay.serve("id-n1", handlers as RequestHandlers, life.signal);
  return cluster;
}

async function collect(batches: AsyncIterable<LogEntry[]>) {
  const texts: string[] = [];
  for await (const entries of batches) texts.push(...entries.map(({ text }) => text));
  return texts;
}

test("logs merge containers and kept lines by time, and name a lost node once", async () => {
  const { client, script } = await served({
    async logs({ container }, pipe) {
      for (const second of container === "c1" ? [1, 4] : [2, 5])
        await pipe.send([{ at: at(second), stream: "stdout", text: `${second}` }]);
    },
  });
  await script.task({ id: "t2", slot: "2", containerId: "c2" });
  await script.task({ id: "t0", state: "removed", removedAt: Date.parse(at(3)), lastLogs: ["3"] });
  await script.node("n2", { state: "lost" });
  for (const id of ["t3", "t4"]) await script.task({ id, node: "id-n2", containerId: id });
  const texts = await collect(client.logs({ stack: "shop" }));
  expect(texts.filter((text) => text.length === 1)).toEqual(["1", "2", "3", "4", "5"]);
  expect(texts.filter((text) => text.length > 1)).toEqual(["Lines from the node n2 are missing: it is lost."]);
});

test("an engine that hangs is named", async () => {
  const { client } = await served({ logs: async (_request, pipe) => void (await once(pipe.signal, "abort")) });
  expect(await collect(client.logs({ service: "shop_web" }))).toEqual([expect.stringMatching(/n1.*does not answer/)]);
});

async function tokenFor({ client, url }: Cluster, stack: string) {
  return new Client({ url, token: (await client.createToken({ name: stack, role: "deploy", stacks: [stack] })).token });
}

test("a deploy token follows only its own logs, and only until it is revoked", async () => {
  const cluster = await served({ logs: (_request, pipe) => pipe.send([{ at: at(1), stream: "stdout", text: "1" }]) });
  const other = await tokenFor(cluster, "blog");
  await expect(collect(other.logs({ service: "shop_web" }))).rejects.toThrow("no service");
  await expect(collect(other.logs({ stack: "shop" }))).rejects.toThrow("only for deploying blog");

  const following = (await tokenFor(cluster, "shop")).logs({ stack: "shop", follow: true });
  expect((await following.next()).value).toMatchObject([{ text: "1" }]);
  await cluster.client.revokeToken("shop");
  await expect(collect(following)).rejects.toThrow("cut short");
});

async function exec(client: Client, firstMessage: string) {
  const { url, headers } = client.execAddress({ service: "shop_web" });
  const socket = new WebSocket(url, { headers });
  await once(socket, "open");
  socket.send(firstMessage);
  return JSON.parse((await once(socket, "message"))[0]);
}

test("exec takes a token that could have deployed the container, and a valid first message", async () => {
  const cluster = await served({ exec: (_request, pipe) => pipe.send({ exitCode: 3 }) });
  const [own, command] = [await tokenFor(cluster, "shop"), '{"command":["true"]}'];
  expect(await exec(own, command)).toEqual({ exitCode: 3 });
  expect(await exec(own, "true")).toEqual({ error: expect.stringContaining("first message") });
  expect(await exec(own, "[".repeat(100_000))).toEqual({ error: expect.stringContaining("32 levels of nesting") });
  await expect(exec(new Client({ url: cluster.url }), command)).rejects.toThrow("401");

  const [{ template }] = (await cluster.store.documents.list({ name: "tasks:shop_web" })) as any;
  await cluster.script.task({ containerId: "c1", template: { ...template, options: { privileged: true } } });
  await expect(exec(own, command)).rejects.toThrow("403");
  expect(await exec(cluster.client, command)).toEqual({ exitCode: 3 });
});

test("a refused upgrade says why, and exec without an upgrade is told to send one", async () => {
  const { client, request } = await served({});
  const { url, headers } = client.execAddress({ service: "shop_web", task: "9" });
  const [, response] = await once(new WebSocket(url, { headers }), "unexpected-response");
  expect(await json(response)).toMatchObject({ status: 409, refusalDetails: { code: "no-running-task" } });
  expect((await request("GET", "/v1/services/shop_web/exec")).status).toBe(426);
});

test("a request that offers HTTP/2 is answered as any other", async () => {
  const { url } = await startCluster();
  const headers = {
    authorization: `Bearer ${token}`,
    "content-type": "application/json",
    connection: "Upgrade",
    upgrade: "h2c",
  };
  const sent = httpRequest(`${url}/v1/secrets/key`, { method: "PUT", headers }).end('{"data":"eA=="}');
  expect((await once(sent, "response"))[0].resume().statusCode).toBe(204);
});

test("the logs of a slot that has had no task are an error, not silence", async () => {
  const { client } = await served({});
  await expect(collect(client.logs({ service: "shop_web", task: "9" }))).rejects.toThrow("has no task 9");
});

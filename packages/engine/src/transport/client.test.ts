import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { inspect } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { createContainer } from "../containers/create.ts";
import { startContainer } from "../containers/lifecycle.ts";
import { ensureImage } from "../images/images.ts";
import { ensureNetwork } from "../networks/networks.ts";
import { containerRequest, networkRequest } from "../testing/contract.ts";
import { createAgent } from "./agent.ts";
import { Client } from "./client.ts";
import { connectionError } from "./dialer.ts";

/** Stands in for engines of other versions, and for faults that a real one does not show on demand. */
async function fakeEngine(answer: RequestListener = (_request, response) => response.end("{}")) {
  const folder = mkdtempSync(join(tmpdir(), "engine-"));
  const fake = { version: "1.41", urls: [] as string[], connections: 0, answer };
  const server = createServer((request, response) => {
    fake.urls.push(request.url!);
    if (request.url === "/_ping") response.setHeader("Api-Version", fake.version).end("OK");
    else fake.answer(request, response);
  }).on("connection", () => fake.connections++);
  await once(server.listen(join(folder, "s")), "listening");
  const client = new Client(`unix://${folder}/s`, {});
  onTestFinished(() => {
    client.close();
    server.close().closeAllConnections();
    rmSync(folder, { recursive: true });
  });
  const info = (timeoutMs?: number) => client.call("describe itself", (docker) => docker.info(), { timeoutMs });
  return { fake, client, info, folder };
}

test.each([
  ["1.41", "/v1.41/info"],
  ["1.47", "/v1.47/info"],
  ["1.60", "/v1.54/info"],
])("an engine of API %s is asked once, and called at %s on one connection", async (version, url) => {
  const { fake, info } = await fakeEngine();
  fake.version = version;
  await info();
  await info();
  expect(fake).toMatchObject({ urls: ["/_ping", url, url], connections: 1 });
});

test.each([
  ["1.40", "Upgrade it to 20.10"],
  ["", "is not a Docker engine"],
])("the version %j is refused", async (version, message) => {
  const { fake, info } = await fakeEngine();
  fake.version = version;
  await expect(info()).rejects.toThrow(message);
});

test("the version is negotiated again after a lost connection", async () => {
  const { fake, info } = await fakeEngine((request) => request.socket.destroy());
  await expect(info()).rejects.toMatchObject({ kind: "unreachable" });
  Object.assign(fake, { version: "1.45", answer: (_request: unknown, response: any) => response.end("{}") });
  await info();
  expect(fake.urls).toEqual(["/_ping", "/v1.41/info", "/_ping", "/v1.45/info"]);
});

test("an engine that was upgraded between two calls is followed", async () => {
  const { fake, info } = await fakeEngine();
  await info();
  fake.version = "1.60";
  fake.answer = ({ url }, response) => {
    const message = "client version 1.41 is too old. Minimum supported API version is 1.58, please upgrade your client";
    response.writeHead(url === "/v1.58/info" ? 200 : 400).end(JSON.stringify({ message }));
  };
  await info();
  expect(fake.urls.at(-1)).toBe("/v1.58/info");
});

test.each<[string, RequestListener]>([
  ["never comes", () => {}],
  ["stalls after its headers", (_request, response) => response.write("{")],
])("a reply that %s ends at the deadline, and its connection is closed", async (_name, answer) => {
  let closed: Promise<unknown> | undefined;
  const { info } = await fakeEngine((request, response) => {
    closed = once(response, "close");
    answer(request, response);
  });
  await expect(info(500)).rejects.toMatchObject({
    kind: "unreachable",
    message: expect.stringContaining("within 0.5 s"),
  });
  await closed;
});

test("a reply that is cut after its headers fails without waiting for the deadline", async () => {
  const { info } = await fakeEngine((request, response) => response.write("{", () => request.socket.destroy()));
  await expect(info(3_600_000)).rejects.toMatchObject({ kind: "unreachable" });
});

test("a pull that is cut is no success", async () => {
  const { client } = await fakeEngine((request, response) => {
    if (request.method === "GET") response.writeHead(404).end("{}");
    else response.write('{"status":"Downloading"}\n', () => request.socket.destroy());
  });
  await expect(ensureImage(client, "app:1", {})).rejects.toMatchObject({ kind: "unreachable" });
});

test("a redirect is not followed", async () => {
  const { fake, info, folder } = await fakeEngine((_request, response) => {
    response.writeHead(301, { Location: `unix://${folder}/elsewhere` }).end();
  });
  await expect(info()).rejects.toMatchObject({ kind: "refused" });
  expect(fake.urls).toHaveLength(2);
});

test("the engine's words become one clean line", async () => {
  const message = "first\nsecond \u001b[2J";
  const { info } = await fakeEngine((_request, response) => response.writeHead(500).end(JSON.stringify({ message })));
  const expected = "Docker could not describe itself: first second [2J.";
  await expect(info()).rejects.toMatchObject({ kind: "refused", message: expected });
});

test("a create is one call, with the environment kept out of its URL", async () => {
  const { fake, client } = await fakeEngine((_request, response) => response.writeHead(201).end('{"Id":"abc"}'));
  fake.version = "1.44";
  const attachments = ["a", "b"].map((network) => ({ network, aliases: [] }));
  const options = { logging: { driver: "local" } };
  const request = containerRequest(
    "web.1",
    { image: "app", environment: { KEY: "hunter2" }, options },
    { attachments },
  );
  expect(await createContainer(client, request)).toBe("abc");
  expect(fake.urls).toEqual(["/_ping", "/v1.44/containers/create?name=web.1"]);
});

test("an engine without br_netfilter gets an edge network all the same, but not a file's closed one", async () => {
  const icc = "com.docker.network.bridge.enable_icc";
  const made: any[] = [];
  const { client } = await fakeEngine((request, response) => {
    if (request.method === "GET") {
      const name = /networks\/(\w+)/.exec(request.url!)?.[1];
      const found = name ? made.find(({ Name }) => Name === name) : made;
      response.writeHead(found ? 200 : 404).end(JSON.stringify(found ?? { message: "not found" }));
      return;
    }
    void json(request).then((body: any) => {
      if (body.Options[icc])
        return response.writeHead(500).end('{"message":"cannot restrict inter-container communication"}');
      made.push(body);
      return response.writeHead(201).end('{"Id":"abc"}');
    });
  });
  expect(await ensureNetwork(client, networkRequest("0_shop", { kind: "edge" }))).toMatchObject({ driver: "bridge" });
  const closed = networkRequest("shop_closed", {}, { driverOptions: { [icc]: "false" } });
  await expect(ensureNetwork(client, closed)).rejects.toThrow("modprobe br_netfilter");
});

test("Docker's variables do not redirect a client", async () => {
  vi.stubEnv("DOCKER_HOST", "tcp://engine.invalid:2376").stubEnv("DOCKER_CERT_PATH", "/nowhere");
  onTestFinished(() => void vi.unstubAllEnvs());
  const { info } = await fakeEngine();
  expect(await info()).toEqual({});
  expect(process.env.DOCKER_HOST).toBe("tcp://engine.invalid:2376");
});

test("no Docker, no permission, a bad endpoint and a closed client each say so", async () => {
  const { client, folder } = await fakeEngine();
  await expect(new Client(`unix://${folder}/none`, {}).negotiate()).rejects.toThrow("Install and start it");
  await expect(new Client("web1", {}).negotiate()).rejects.toThrow("scheme");
  const denied = Object.assign(new Error("connect EACCES"), { code: "EACCES" });
  expect(connectionError(denied, "unix:///s").message).toContain("docker group");
  client.close();
  await expect(client.negotiate()).rejects.toThrow("closed");
});

test("the agent shows dockerode's debug log none of its insides", () => {
  const agent = createAgent(() => Promise.reject(new Error("unused")));
  expect(inspect({ agent }, { showHidden: true, depth: null })).not.toContain("ockets");
});

test.each([
  [0, true],
  [1000, false],
])("a container that was seen as created %i ms ago, and has run since, is started: %s", async (heldMs, isStarted) => {
  vi.useFakeTimers({ toFake: ["performance"] });
  onTestFinished(() => void vi.useRealTimers());
  const states = ["created", "exited"];
  const { fake, client } = await fakeEngine((_request, response) => {
    if (states.length === 2) vi.advanceTimersByTime(heldMs);
    response.statusCode = fake.urls.at(-1)!.includes("/start") ? 204 : 200;
    response.end(JSON.stringify({ State: { Status: states.shift() } }));
  });
  await startContainer(client, "c1");
  expect(fake.urls.some((url) => url.includes("/start"))).toBe(isStarted);
});

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Schedule } from "@baton/core";
import { services, tasksOf } from "@baton/store";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { Client } from "../client.ts";
import { eventually, startCluster } from "../testing/cluster.ts";

async function deployed() {
  const cluster = await startCluster();
  const { script, store, client, url } = cluster;
  await script.deployed();
  await script.node("n1", { surveyed: store.connection.generation });
  const clientOf = async (name: string, fields: object) =>
    new Client({ url, token: (await client.createToken({ name, role: "deploy", ...fields })).token });
  return { ...cluster, clientOf };
}

async function open({ url, headers }: ReturnType<Client["runAddress"]>) {
  const socket = new WebSocket(url, { headers });
  onTestFinished(() => socket.terminate());
  await once(socket, "open");
  return socket;
}

test("run and forward take the grants of exec, and only its own client attaches to a run", async () => {
  const { client, clientOf, script, store } = await deployed();
  const [own, reader] = [await clientOf("ci", { stacks: ["shop"] }), await clientOf("viewer", { role: "read" })];
  const [request, place] = [{ command: ["sh"], attach: {} }, { service: "shop_web" }];
  const { id } = await own.startRun("shop_web", request);
  await open(own.forwardAddress(place));
  await expect(reader.startRun("shop_web", request)).rejects.toThrow("read-only");
  await expect(open(reader.forwardAddress(place))).rejects.toThrow("403");
  await expect(open(reader.runAddress("shop_web", id!))).rejects.toThrow("403");
  await expect(open(client.runAddress("shop_web", id!))).rejects.toThrow("409");
  expect(await reader.runs("shop_web")).toMatchObject([{ id, state: "starting", token: "ci" }]);

  const { target } = (await store.documents.get(services, "shop_web"))!;
  const template = { ...target.spec.template, options: { privileged: true } };
  await script.release({ services: { web: { ...target.spec, template } } });
  await script.task({ template });
  await expect(own.startRun("shop_web", request)).rejects.toThrow("--allow privileged");
  await expect(open(own.forwardAddress(place))).rejects.toThrow("403");
  expect(await client.runs("shop_web")).toHaveLength(1);
});

test("a run stays listed between the removal of its container and the record of its outcome", async () => {
  const { client, script, store } = await deployed();
  const { id } = await client.startRun("shop_web", { command: ["true"] });
  const task = await store.documents.get(tasksOf("shop_web"), id!);
  await script.put(tasksOf("shop_web"), id!, { ...task, state: "removed" });
  expect(await client.runs("shop_web")).toMatchObject([{ id }]);
});

test("a run waits a moment for a scheduled one that it may not overlap", async () => {
  const { client, script, store } = await deployed();
  const { target } = (await store.documents.get(services, "shop_web"))!;
  const spec = { ...target.spec, schedule: Schedule.parse({ cron: "@daily" }) };
  await script.service({}, { target: { ...target, spec } });
  const first = await client.startRun("shop_web", {});
  const second = client.startRun("shop_web", {});
  expect(await Promise.race([second, sleep(300, "waiting")])).toBe("waiting");
  await script.put(tasksOf("shop_web"), first.id!, undefined);
  expect(await second).toMatchObject({ state: "starting" });
});

test("a run whose output had a gap goes on, and does not end with its command's code", async () => {
  const { client, script, store } = await deployed();
  const life = new AbortController();
  onTestFinished(() => life.abort());
  const attached: { close(error?: string): void }[] = [];
  async function attach(_request, pipe) {
    attached.push(pipe);
    await pipe.send(null);
    await once(pipe.signal, "abort");
  }
  store.relay.serve("id-n1", { attach } as never, life.signal);
  const { id } = await client.startRun("shop_web", { command: ["pg_dump"], attach: {} });
  const task = async () => (await store.documents.get(tasksOf("shop_web"), id!))!;
  await script.task({ ...(await task()), state: "prepared", containerId: "c2" });
  const socket = await open(client.runAddress("shop_web", id!));
  const result = new Promise((resolve) =>
    socket.on("message", (data: Buffer, isBinary) => isBinary || resolve(String(data))),
  );

  await eventually(async () => expect((await task()).run!.client!.isAttached).toBe(true));
  attached[0]!.close("its worker is stopping");
  await eventually(() => expect(attached).toHaveLength(2));
  expect((await task()).run!.cancelled).toBeUndefined();
  const record = { id, outcome: "succeeded", message: "exited with code 0", exitCode: 0, hasExited: true, endedAt: 1 };
  await script.service({}, { runHistory: { last: [record as never], counts: {} } });
  expect(await result).toContain("exited with code 0, but some of its output may be missing");
});

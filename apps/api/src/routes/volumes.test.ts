import { randomBytes } from "node:crypto";
import { on, once } from "node:events";
import { type EngineVolume, ServiceSpec, type VolumeTools } from "@baton/core";
import { EngineError } from "@baton/engine";
import {
  nodes,
  ownedNames,
  pins,
  type RequestHandlers,
  services,
  submitVolumeOperation,
  volumeHandlers,
  volumeOperations,
} from "@baton/store";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { Client } from "../client.ts";
import { eventually, expectProblem, startCluster } from "../testing/cluster.ts";

const archive = randomBytes(3_000_000);

/** A node that only a worker reaches, with the volumes of two stacks and one of nobody's. The test plays that worker. */
async function served(options: object = {}) {
  const cluster = await startCluster();
  const { store, script } = cluster;
  await script.deployed();
  await script.node("n1", { endpoint: "unix:///nowhere.sock", host: "another", surveyed: store.connection.generation });
  const web = (await store.documents.get(services, "shop_web"))!;
  const spec = ServiceSpec.parse({
    template: { image: "app", options, mounts: [{ type: "volume", source: "shop_data", target: "/data" }] },
  });
  await script.put(services, web.name, { ...web, target: { ...web.target, spec } });
  for (const [stack, volume] of Object.entries({ shop: ["shop_data", "shop_left"], blog: ["blog_data"] }))
    await script.put(ownedNames, stack, { stack, volume, network: [], service: [`${stack}_web`], withDriver: [] });
  await script.put(pins, "shop", [{ service: "shop_web", slot: "2", node: "id-n1", data: ["shop_left"] }]);

  let volumes = ["shop_data", "shop_left", "blog_data", "foreign"].map((name): EngineVolume => ({
    name,
    labels: {},
    isPlain: true,
    containers: [],
  }));
  const engine: Partial<VolumeTools> = {
    listVolumes: async () => volumes,
    markMoved: async () => {},
    announceRemoval: async () => ({ notice: "notice", guards: [] }),
    withdrawRemoval: async () => {},
    async removeVolume(name) {
      if (name === "blog_data") throw new EngineError("refused", "Docker could not remove it: volume is in use.");
      volumes = volumes.filter((volume) => volume.name !== name);
    },
    startCopier: async () =>
      async function* () {
        yield archive;
      },
  };
  const life = new AbortController();
  onTestFinished(() => life.abort());
  store.relay.serve("id-n1", volumeHandlers(engine as VolumeTools) as RequestHandlers, life.signal);

  async function as(fields: object) {
    const { token } = await cluster.client.createToken({
      name: randomBytes(4).toString("hex"),
      role: "deploy",
      ...fields,
    });
    const send = (method: string, path: string) =>
      cluster.request(method, `/v1/volumes/${path}`, undefined, { authorization: `Bearer ${token}` });
    return { client: new Client({ url: cluster.url, token }), send };
  }
  return { ...cluster, as, engine };
}

async function openBackup(client: Client, live: boolean) {
  const { url, headers } = client.volumeAddress("shop_data", "backup", { live });
  const socket = new WebSocket(url, { headers });
  onTestFinished(() => socket.terminate());
  await once(socket, "open");
  socket.send("{}");
  return socket;
}

const listed = async (client: Client) => (await client.volumes()).map(({ name, state }) => `${name} ${state}`);

test("a deploy token sees, reads and removes only its own stacks' volumes, and a read token only sees", async () => {
  const { client, as, store } = await served();
  const [own, reader] = [await as({ stacks: ["shop"] }), await as({ role: "read" })];
  expect(await listed(reader.client)).toEqual(["blog_data unused", "shop_data in-use", "shop_left unused"]);
  expect(await listed(own.client)).toEqual(["shop_data in-use", "shop_left unused"]);
  for (const [method, path] of [
    ["GET", "blog_data/backup"],
    ["GET", "blog_data/restore"],
    ["DELETE", "blog_data"],
  ] as const) {
    await expectProblem(own.send(method, path), 404, "not-found");
    await expectProblem(reader.send(method, path), 403, "forbidden");
  }
  await expect(client.removeVolume("foreign")).rejects.toThrow("There is no volume foreign");
  await expect(client.removeVolume("blog_data")).rejects.toThrow(
    "blog_data was not removed: on n1, Docker could not remove it: volume is in use.",
  );

  const parts: Buffer[] = [];
  for await (const [data, isBinary] of on(await openBackup(own.client, true), "message", { close: ["close"] }))
    parts.push(isBinary ? data : JSON.parse(data));
  await own.client.removeVolume("shop_left");

  expect(parts.at(-1)).toEqual({ done: { bytes: archive.length } });
  const operation = `shop_data/operations/${(parts[0] as any).operation.id}`;
  expect((await own.send("GET", operation)).status).toBe(200);
  await expectProblem((await as({ stacks: ["sho"] })).send("GET", operation), 404, "not-found");
  expect(Buffer.concat(parts.filter((part) => Buffer.isBuffer(part))).equals(archive)).toBe(true);
  expect(await listed(own.client)).toEqual(["shop_data in-use"]);
  expect(await store.documents.list(pins)).toEqual([]);
});

test("a volume's data needs the grants that running a command in its service needs", async () => {
  const { as } = await served({ privileged: true });

  const refusal = await expectProblem(
    (await as({ stacks: ["shop"] })).send("GET", "shop_data/restore"),
    403,
    "forbidden",
  );

  expect(refusal.detail).toContain("--allow privileged");
  await expectProblem(
    (await as({ stacks: ["shop"], grants: ["privileged"] })).send("GET", "shop_data/restore"),
    426,
    "upgrade-required",
  );
});

test("a volume has one operation at a time, which fails when its client leaves", async () => {
  const { client, store, script } = await served();
  const socket = await openBackup(client, false);
  await once(socket, "message");

  await expect(client.moveVolume("shop_data", {})).rejects.toThrow("A backup of shop_data is under way");
  socket.terminate();

  await eventually(async () =>
    expect(await store.documents.list(volumeOperations)).toMatchObject([{ failure: "its client went away" }]),
  );
  await script.put(nodes, "id-n1", { ...(await store.documents.get(nodes, "id-n1"))!, state: "lost" });
  expect(await client.volumes()).toMatchObject([{ name: "shop_left", confirmed: false }]);
  await expect(client.removeVolume("shop_left")).rejects.toThrow("shop_left is on n1, which does not answer");
});

test("after lost writes, nothing is removed from a node whose marks have not been read", async () => {
  const { client, store, script } = await served();

  await script.put(nodes, "id-n1", { ...(await store.documents.get(nodes, "id-n1"))!, surveyed: "earlier" });

  await expect(client.removeVolume("shop_left")).rejects.toThrow("shop_left is on n1, which does not answer");
});

const moveTo = (to: string, node: string, createdAt: number): any => ({
  id: "op",
  kind: "move",
  volume: "shop_left",
  volumes: ["shop_left"],
  displaced: [],
  phase: "copying",
  node,
  to,
  createdAt,
  chores: {},
  stacks: [],
  suspended: [],
});

test.each(["announceRemoval", "removeVolume"] as const)(
  "rm leaves a volume, or its mark, to a move that begins during its %s",
  async (call) => {
    const { client, store, script, engine } = await served();
    await script.node("n2", { state: "lost" });
    await script.put(pins, "shop", []);
    const plain: any = engine[call];
    engine[call] = async (...args) => {
      await submitVolumeOperation(store, moveTo("id-n1", "id-n2", 1));
      return plain(...args);
    };

    const outcome = await client.removeVolume("shop_left").then(() => "removed", String);

    expect(outcome).toMatch(call === "announceRemoval" ? "it has changed meanwhile" : /^removed$/);
    const left = (await engine.listVolumes!()).some(({ name }) => name === "shop_left");
    expect(left).toBe(call === "announceRemoval");
    expect((await store.documents.get(nodes, "id-n1"))!.movedVolumes).toHaveProperty("shop_left");
  },
);

test("a move that is stored late is refused if its target has got the volume meanwhile", async () => {
  const { store } = await served();

  await expect(submitVolumeOperation(store, moveTo("id-n1", "id-n2", 1))).rejects.toThrow("it has changed meanwhile");

  expect((await store.documents.get(nodes, "id-n1"))!.movedVolumes).toBeUndefined();
});

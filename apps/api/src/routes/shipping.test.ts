import { createHash, randomBytes } from "node:crypto";
import { on, once } from "node:events";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { askNode, type RequestHandlers, inMessages, nodes, openImageStreams } from "@baton/store";
import { pack } from "tar-stream";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { Client } from "../client.ts";
import { eventually, startCluster } from "../testing/cluster.ts";

const sha = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
const archive = randomBytes(300_000);

/** One node that only a worker reaches. The test plays that worker, and notes each load that ends well. */
async function served() {
  const cluster = await startCluster();
  const { store, script } = cluster;
  await script.deployed();
  const node = { ...(await store.documents.get(nodes, "id-n1"))!, endpoint: "unix:///nowhere.sock", host: "another" };
  await store.documents.transact((transaction) => transaction.put(nodes, node.id, node));
  const loaded: Buffer[] = [];
  const handlers: Partial<RequestHandlers> = {
    offer: (_offer, pipe) => pipe.send({ isPresent: false, base: [] }),
    async load(_load, pipe) {
      const parts: Buffer[] = [];
      for await (const message of pipe) {
        if ("data" in message) parts.push(Buffer.from(message.data, "base64"));
        else return void (loaded.push(Buffer.concat(parts)), await pipe.send(null));
      }
    },
    async save(_image, pipe) {
      for await (const data of inMessages(Readable.from([archive]))) await pipe.send(data);
    },
  };
  const life = new AbortController();
  onTestFinished(() => life.abort());
  store.relay.serve(node.id, handlers as RequestHandlers, life.signal);

  /** Returns the API's last message. */
  async function ship(kind: string, tar: Buffer, { layer = {}, diffIds = undefined as string[] | undefined } = {}) {
    const { url, headers } = cluster.client.shipmentAddress("shop");
    const socket = new WebSocket(url, { headers });
    onTestFinished(() => socket.terminate());
    const bytes = gzipSync(tar);
    const sent = { diffId: sha(tar), digest: sha(bytes), size: bytes.length, isGzip: true, ...layer };
    const layers = diffIds ?? [sent.diffId];
    const config = JSON.stringify({ os: "linux", architecture: "amd64", rootfs: { diff_ids: layers } });
    const variants =
      kind === "image" ? [{ id: sha(config), platform: "linux/amd64", layers, fingerprint: "0".repeat(64) }] : [];
    await once(socket, "open");
    socket.send(JSON.stringify({ kind, name: "cargo", digest: "1".repeat(64), variants }));
    for await (const [data] of on(socket, "message")) {
      const message = JSON.parse(data);
      if (!message.send) return message;
      socket.send(JSON.stringify({ config: btoa(config), layers: [sent] }));
      socket.send(bytes);
    }
  }
  return { ...cluster, node, loaded, ship };
}

function tarOf(...entries: object[]) {
  const tar = pack();
  for (const entry of [{ name: "content", type: "directory" }, ...entries]) tar.entry(entry as any, "");
  tar.finalize();
  return buffer(tar);
}

test("an image is loaded only if its bytes are the layers that its configuration names", async () => {
  const { ship, loaded } = await served();
  const other = sha("a layer that the client does not have");
  for (const claim of [
    { layer: { diffId: other } },
    { layer: { digest: other } },
    { layer: { isGzip: false } },
    { layer: { size: 10 } },
    { diffIds: [other, sha(archive)] },
  ])
    expect(await ship("image", archive, claim)).toMatchObject({ code: "shipment-damaged" });
  expect(await ship("image", archive, { layer: { size: 33 * 2 ** 30 } })).toMatchObject({
    code: "shipment-too-large",
    error: expect.stringContaining("32 GiB"),
  });
  expect(await ship("image", archive, { diffIds: Array(128).fill(other) })).toMatchObject({
    code: "invalid",
    error: expect.stringContaining("127 layers"),
  });
  expect(loaded).toEqual([]);

  expect(await ship("image", archive)).toEqual({
    done: { pin: `zz-baton.invalid/image:shop-${"1".repeat(32)}`, nodes: ["n1"] },
  });
  expect(loaded.map(sha)).toEqual([sha(gzipSync(archive))]);
});

test("project files are loaded only if they stay within their folder", async () => {
  const { ship, loaded } = await served();
  const link = (name, linkname) => ({ name: `content/${name}`, type: "symlink", linkname });
  for (const [kind, ...entries] of [
    ["folder", { name: "content/../outside" }],
    ["folder", { name: "outside" }],
    ["folder", link("up", "../outside")],
    ["folder", link("here", "."), { name: "content/here/file" }],
    ["folder", { name: "content/pipe", type: "fifo" }],
    ["folder", { name: "content/a" }, { name: "content/b", type: "link", linkname: "content/a" }],
    ["file", link("file", "other")],
  ] as const)
    expect(await ship(kind, await tarOf(...entries))).toMatchObject({ code: "shipped-file-refused" });
  expect(await ship("folder", archive)).toMatchObject({ code: "shipment-damaged" });
  expect(loaded).toEqual([]);
  expect(await ship("folder", await tarOf({ name: "content/a" }, link("b", "a")))).toHaveProperty("done");
});

test("only a token that may deploy the stack can ship for it", async () => {
  const { client, url } = await served();
  for (const request of [
    { name: "viewer", role: "read" },
    { name: "ci", role: "deploy", stacks: ["bank"] },
  ] as any[]) {
    const address = new Client({ url, token: (await client.createToken(request)).token }).shipmentAddress("shop");
    await expect(once(new WebSocket(address.url, address), "open")).rejects.toThrow("403");
  }
});

test("a worker reads an image through the relay, also from a node that it serves itself", async () => {
  const { store, node } = await served();
  await eventually(() => askNode(store, node.id, "offer", { pin: "p", isAdmin: false, isWhole: false }));
  const streams = await openImageStreams(store, node, () => expect.unreachable());
  expect(sha(await buffer(streams.saveImage("p")))).toBe(sha(archive));
});

import { once } from "node:events";
import { expect, test } from "vitest";
import { connectHttp2, expectSoon } from "../testing/clients.ts";
import { edgeFor } from "../testing/edge.ts";
import {
  dataFrame,
  getFrame,
  postFrame,
  rapidResets,
  resetFrame,
  sendFrames,
  slowReader,
  streamIds,
} from "../testing/http2-frames.ts";
import { httpTask } from "../testing/tasks.ts";

/** With what a request itself takes, an answer that waits counts a little under 64 KB. */
const BODY = "b".repeat(46_000);
const WARNING = expect.stringContaining("raise BATON_EDGE_HTTP2_MB");

async function edgeWith(megabytes) {
  const task = await httpTask((_request, response) => response.end(BODY));
  const edge = await edgeFor([task], { env: { BATON_EDGE_HTTP2_MB: `${megabytes}` } });
  // With Node's default of 10 MB, the client would refuse answers while its own uploads wait.
  return { ...edge, task, ...connectHttp2(`http://127.0.0.1:${edge.port}`, { maxSessionMemory: 100 }) };
}

const closing = (socket) => new Promise((closed) => socket.on("close", closed));

test("a connection that does not read is closed at a quarter of the budget", async () => {
  const { port, ask, task, logged } = await edgeWith(4);
  const within = slowReader(port, 15);
  await expectSoon(() => task.requests).toHaveLength(15);
  await closing(slowReader(port, 18));
  expect([(await ask()).status, within.destroyed, logged]).toEqual([200, false, [WARNING]]);
});

test("over the whole budget, the largest connection is closed and no other", async () => {
  const { port, ask, task } = await edgeWith(4);
  const readers = [];
  for (const requests of [12, 15, 12, 12, 11, 8]) {
    const before = task.requests.length;
    readers.push(slowReader(port, requests));
    await expectSoon(() => task.requests).toHaveLength(before + requests);
  }
  await expectSoon(() => readers[1].destroyed).toBe(true);
  expect((await ask()).status).toBe(200);
  expect(readers.filter(({ destroyed }) => destroyed)).toHaveLength(1);
});

test("requests that have ended take up nothing, however they ended", async () => {
  const { ask, session, logged } = await edgeWith(4);
  for (let round = 0; round < 70; round++) {
    expect((await ask({ ":method": "POST" }, BODY)).text).toHaveLength(BODY.length);
    const cut = session.request({ ":method": "POST" }).on("error", () => {});
    cut.write(BODY, () => cut.destroy(new Error("cut")));
    await closing(cut);
  }
  expect([(await ask()).status, logged]).toEqual([200, []]);
});

test("an unread answer is let go when its stream is reset with no error code", async () => {
  const { port, proxy, publish, task, session } = await edgeWith(4);
  session.destroy();
  const socket = slowReader(port, 1);
  await expectSoon(() => task.requests).toHaveLength(1);
  await publish([]);
  await expectSoon(() => proxy.report().inFlight).toEqual({});
  socket.write(resetFrame(1, 0));
  await Promise.all([proxy.drain(0), once(socket, "end")]);
});

test("requests that are reset at once reach no task, and count until Node has freed them", async () => {
  const { port, task, logged } = await edgeWith(4);
  const socket = sendFrames(port, [...streamIds(20).flatMap((id) => [getFrame(id), resetFrame(id)]), getFrame(41)]);
  await expectSoon(() => task.requests).toHaveLength(1);
  await closing(rapidResets(port, 200));
  expect([task.connections, socket.destroyed, logged]).toEqual([1, false, [WARNING]]);
});

test("a body with no length that ends in the connection's first bytes is whole", async () => {
  const { port, task } = await edgeWith(4);
  sendFrames(port, [postFrame(1), dataFrame(1, "x"), dataFrame(1, "x", true)]);
  await expectSoon(() => task.requests).toMatchObject([{ body: "xx" }]);
});

test("an empty body that ends in the same read as its head is whole", async () => {
  const { port, task } = await edgeWith(4);
  const emptyPost = (id) => [postFrame(id), dataFrame(id, "", true)];
  const socket = sendFrames(port, emptyPost(1));
  await expectSoon(() => task.requests).toHaveLength(1);
  socket.write(Buffer.concat(emptyPost(3)));
  await expectSoon(() => task.requests).toHaveLength(2);
});

test("a body that comes a byte at a time counts what its pieces take", async () => {
  const { port, proxy, publish, logged } = await edgeWith(4);
  await publish([], { expected: true });
  const socket = sendFrames(port, [postFrame(1)]);
  await expectSoon(() => proxy.report().held).toEqual({ shop_web: 1 });
  // The exchange merges the first 64 KB.
  const pieces = [...Array(5).fill("x".repeat(16_000)), ...Array(5000).fill("x")];
  socket.write(Buffer.concat(pieces.map((text) => dataFrame(1, text))));
  await closing(socket);
  expect(logged).toEqual([WARNING]);
});

test("many held uploads on one connection are slowed, and all arrive", async () => {
  const { ask, session, proxy, publish, task, logged } = await edgeWith(48);
  const body = "u".repeat(400_000);
  await publish([], { expected: true });
  const answers = Array.from({ length: 40 }, () => ask({ ":method": "POST" }, body));
  await expectSoon(() => proxy.report().held).toEqual({ shop_web: 40 });
  await expectSoon(() => session.remoteSettings.initialWindowSize).toBe(64 * 1024);
  await publish([task]);
  expect(new Set((await Promise.all(answers)).map(({ status }) => status))).toEqual(new Set([200]));
  expect([task.requests.every((request) => request.body === body), logged]).toEqual([true, []]);
});

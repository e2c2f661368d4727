import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { connect, expectSoon, get, head, writeUntilBlocked } from "../testing/clients.ts";
import { edgeFor as declaredEdgeFor, startProxy } from "../testing/edge.ts";
import { httpTask, stoppedTask, tcpTask } from "../testing/tasks.ts";
import { sniff } from "./sniff.ts";

const edgeFor = (tasks, options = {}) => declaredEdgeFor(tasks, { protocol: "any", ...options });
const echoTask = () => tcpTask((socket) => socket.pipe(socket));
const greetingTask = () => tcpTask((socket) => (socket.write("220 ready\r\n"), socket.pipe(socket)));

test.each([
  ["GET / HTTP/1.1\r\n", "http"],
  ["\r\nget / HTTP/1.0\r\n", "http"],
  ["POST /a-long-pa", "http"],
  ["OPTIONS * HT", "maybe"],
  ["GE", "maybe"],
  ["PRI * HTTP/2.0\r\n\r\nSM", "http2"],
  ["GET key\r\n", "other"],
  ["OPTIONS / RTSP/1.0\r\n", "other"],
  ["*1\r\n$4\r\nPING\r\n", "other"],
  ["\x16\x03\x01", "other"],
])("%j opens as %s", (text, opening) => {
  expect(sniff(Buffer.from(text, "latin1"))).toBe(opening);
});

test.each(["PING\r\n", "GET key\r\n", "PO"])("a client that begins with %j gets plain TCP", async (text) => {
  const client = await connect((await edgeFor([await echoTask()])).port, text);
  await expectSoon(() => client.text).toBe(text);
});

test("a port declared as tcp passes HTTP untouched", async () => {
  const client = await connect((await edgeFor([await echoTask()], { protocol: "tcp" })).port, head("GET /"));
  await expectSoon(() => client.text).toBe(head("GET /"));
});

test("a task that speaks first is heard, and its connection counts as a stream until it closes", async () => {
  const task = await greetingTask();
  const edge = await edgeFor([task]);
  const client = await connect(edge.port);
  await client.received("220 ready");
  await edge.publish([], { protocol: "any" });
  expect(edge.proxy.report().inFlight).toEqual({ [task.name]: { total: 1, streams: 1 } });
  client.socket.end(head("GET /"));
  expect(await client.ended).toBe(`220 ready\r\n${head("GET /")}`);
  await expectSoon(() => edge.reports.at(-1).inFlight).toEqual({});
});

test("a connection that is silent at first delays no drain, and can still turn out to be HTTP", async () => {
  const [old, next] = [await httpTask(), await httpTask()];
  const edge = await edgeFor([old]);
  const client = await connect(edge.port);
  await expectSoon(() => old.sockets.size).toBe(1);
  await edge.publish([next], { protocol: "any" });
  await expectSoon(() => [edge.proxy.report().inFlight, old.sockets.size]).toEqual([{}, 0]);
  client.write(head("GET /"));
  await client.received(next.name);
  expect(next.requests[0].headers["x-forwarded-for"]).toBe("127.0.0.1");
});

test("silent clients cost a task that has answered HTTP no connection", async () => {
  const task = await httpTask();
  const edge = await edgeFor([task]);
  await get(edge.port);
  const before = task.connections;
  await connect(edge.port);
  await sleep(200);
  expect(task.connections).toBe(before);
});

test("a client that speaks late keeps its connection past the idle limit", async () => {
  const task = await echoTask();
  const client = await connect((await edgeFor([task], { limits: { idleMs: 250 } })).port);
  await sleep(800);
  client.write("PING\r\n");
  await client.received("PING");
  expect(task.connections).toBe(1);
});

test.each(["any", "tcp"])(
  "with the protocol %s, connections are held, and pass over a task that refuses",
  async (protocol) => {
    const edge = startProxy();
    await edge.publish([], { protocol, expected: true });
    const [quiet, eager] = [await connect(edge.port), await connect(edge.port)];
    eager.socket.end("EHLO\r\n");
    await expectSoon(() => edge.proxy.report().held).toEqual({ shop_web: 2 });
    await edge.publish([await stoppedTask(), await greetingTask()], { protocol });
    await quiet.received("220 ready");
    expect(await eager.ended).toBe("220 ready\r\nEHLO\r\n");
  },
);

test("a client that does not read stops the task from writing, also after an upgrade", async () => {
  const sent = [];
  const task = await tcpTask((socket) =>
    socket.once("data", () => {
      socket.write("HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: flood\r\n\r\n");
      void writeUntilBlocked(socket, 1 << 30).then((bytes) => sent.push(bytes));
    }),
  );
  const { port } = await edgeFor([task]);
  for (const opening of ["PING\r\n", head("GET /", "Connection: Upgrade", "Upgrade: flood")])
    (await connect(port, opening)).socket.pause();
  await expectSoon(() => sent).toHaveLength(2);
  expect(Math.max(...sent)).toBeLessThan(100 << 20);
});

test("a reset on one side is a reset on the other", async () => {
  const task = await echoTask();
  const client = await connect((await edgeFor([task])).port, "PING\r\n");
  await client.received("PING");
  for (const socket of task.sockets) socket.resetAndDestroy();
  await expectSoon(() => client.error).toBe("ECONNRESET");
});

test("with no task and none expected, the connection is closed", async () => {
  const client = await connect((await edgeFor([])).port, "PING\r\n");
  expect(await client.ended).toBe("");
});

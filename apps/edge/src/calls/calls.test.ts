import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import net from "node:net";
import { text } from "node:stream/consumers";
import { redirectPrefix } from "@baton/core";
import { expect, onTestFinished, test, vi } from "vitest";
import { service, startProxy } from "../testing/edge.ts";
import { h2cTask, httpTask, scriptedTask, slowTask, tcpTask } from "../testing/tasks.ts";

const backendOf = (task) => ({ task: task.name, node: "node", host: "this-host", addresses: { net: "127.0.0.1" } });
const web = service({ sources: { "this-host": ["127.0.0.1"] } });
const api = (tasks, more = {}) =>
  service({
    service: "shop_api",
    expected: true,
    calls: { networks: [{ bridge: { name: "net" }, names: [] }], backends: tasks.map(backendOf), ...more },
  });

/** Stands in for the host's rules: each connection looks as if it had been redirected from the port of `called`. */
async function edgeFor(called, tasks = [called], prefix = redirectPrefix("shop_api")) {
  const localAddress = [...prefix, called.port >> 8, called.port & 255].join(".");
  const sockets = {
    async listen(server) {
      server.prependListener("connection", (socket) =>
        Object.defineProperty(socket, "localAddress", { value: localAddress }),
      );
      await once(server.listen(0, "127.0.0.1"), "listening");
    },
    release() {},
  };
  const edge = startProxy({ sockets } as any);
  await edge.apply(web, api(tasks));
  return { ...edge, port: edge.proxy.report().callPorts!.shop_api! };
}

function connect(port) {
  const socket = net.connect(port, "127.0.0.1").on("error", () => {});
  onTestFinished(() => void socket.destroy());
  return socket;
}

const call = (port, options = {}) =>
  new Promise<string>((resolve, reject) =>
    http
      .request({ port, host: "127.0.0.1", agent: false, method: "POST", ...options }, (answer) => resolve(text(answer)))
      .on("error", reject)
      .end(),
  );

test("no header is added, dropped or rewritten, in either direction", async () => {
  const heads: string[] = [];
  const task = await tcpTask((socket) =>
    socket.on("data", (data) => heads.push(`${data}`) && socket.write("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")),
  );
  const socket = connect((await edgeFor(task)).port);
  const head =
    "OPTIONS /a/../b%2f HTTP/1.1\r\nHost: api\r\nMax-Forwards: 0\r\nX-Forwarded-For: 203.0.113.9\r\nx-request-id: not valid!\r\n\r\n";
  socket.write(head);
  expect(`${(await once(socket, "data"))[0]}`).toBe("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
  expect(heads).toEqual([head]);
});

test.each(["CONNECT example.com:443 HTTP/1.1", "GET http://example.com/ HTTP/1.1", "FROB / HTTP/1.1"])(
  "what the edge would refuse or rewrite is passed on as it is: %s",
  async (line) => {
    const task = await tcpTask((socket) => socket.pipe(socket));
    const sent = `${line}\r\nProxy-Authorization: x\r\n\r\n`;
    expect(await text(connect((await edgeFor(task)).port).end(sent))).toBe(sent);
  },
);

test("a server that speaks first is heard by a client that sends nothing", async () => {
  const task = await tcpTask((socket) => socket.end("220 ready\r\n"));
  expect(await text(connect((await edgeFor(task)).port))).toBe("220 ready\r\n");
});

test("HTTP/2 is served request by request, also if the server's settings come first", async () => {
  const task = await h2cTask((_request, response) => Object.assign(response, { sendDate: false }).end("h2"));
  const edge = await edgeFor(task);
  const socket = connect(edge.port);
  await vi.waitUntil(() => task.connections === 1 && task.sockets.size === 0, 20_000);
  const session = http2.connect("http://api", { createConnection: () => socket });
  onTestFinished(() => session.destroy());
  const stream = session.request({ ":path": "/" });
  const [headers] = await once(stream, "response");
  expect([Object.keys(headers), await text(stream)]).toEqual([[":status"], "h2"]);

  await edge.apply(web, api([]));
  expect(edge.proxy.report().inFlight).toEqual({});
});

test("a call on a kept connection is drained, and the next is held for the next task", async () => {
  const task = await slowTask();
  const edge = await edgeFor(task);
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => agent.destroy());
  const [first, second] = [call(edge.port, { agent }), call(edge.port, { agent })];
  await vi.waitUntil(() => task.waiting.length === 1, 20_000);

  await edge.apply(web, api([]));
  expect(edge.proxy.report().inFlight).toEqual({ [task.name]: { total: 1, streams: 0 } });
  task.finish();
  await vi.waitUntil(() => edge.proxy.report().held.shop_api === 1, 20_000);
  await edge.apply(web, api([{ name: "next" }]));
  await vi.waitUntil(() => task.waiting.length === 1, 20_000);
  task.finish();

  expect(await Promise.all([first, second])).toEqual([task.name, task.name]);
  expect(edge.proxy.report().callers).toEqual({ shop_api: ["shop_web"] });
  const counts = edge.proxy.takeCounts();
  expect([counts.get("shop_web>shop_api")!.statuses, counts.get("shop_api")!.statuses]).toEqual([
    [0, 2, 0, 0, 0],
    [0, 2, 0, 0, 0],
  ]);
  expect(counts.get(">shop_api")).toEqual(counts.get("shop_api"));
});

test("an unblock lets the calls through that its callers have held at that moment, and no other", async () => {
  const task = await slowTask();
  const edge = await edgeFor(task, []);
  const unblock = (at, callers) => edge.apply(web, api([], { unblock: { at, callers, backend: backendOf(task) } }));
  const untilHeld = () => vi.waitUntil(() => edge.proxy.report().held.shop_api === 1, 20_000);
  const send = () => connect(edge.port).write("POST / HTTP/1.1\r\nHost: api\r\nContent-Length: 0\r\n\r\n");
  send();
  await untilHeld();

  await unblock(1, ["shop_other"]);
  expect(edge.proxy.report()).toMatchObject({ held: { shop_api: 1 } });
  let at = 1;
  await vi.waitUntil(() => unblock(++at, ["shop_web"]).then(() => !edge.proxy.report().held.shop_api), 20_000);
  expect(edge.proxy.report().inFlight).toEqual({ [task.name]: { total: 1, streams: 0 } });

  send();
  await untilHeld();
  await unblock(at, ["shop_web"]);
  expect(edge.proxy.report().held).toEqual({ shop_api: 1 });
});

test("a connection that was not redirected for the service reaches no task", async () => {
  const task = await scriptedTask("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
  const edge = await edgeFor(task, [task], [127, 0]);
  await expect(call(edge.port)).rejects.toMatchObject({ code: expect.stringMatching(/ECONNRESET|EPIPE/) });
  expect(task.connections).toBe(0);
});

test("a replaced process keeps an idle connection between services until its next answer", async () => {
  const task = await httpTask();
  const edge = await edgeFor(task);
  const socket = connect(edge.port);
  const ask = async () => (socket.write("GET / HTTP/1.1\r\nHost: api\r\n\r\n"), `${(await once(socket, "data"))[0]}`);
  await ask();

  const drained = edge.proxy.drain(0, Infinity);
  // Long enough for several ticks, at any of which an idle connection from outside would be closed.
  await new Promise((resolve) => setTimeout(resolve, 800));
  edge.proxy.cutClients();

  expect(await ask()).toMatch(/^HTTP\/1.1 200 .*Connection: close/s);
  socket.end();
  await drained;
});

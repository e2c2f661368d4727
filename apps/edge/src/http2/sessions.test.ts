import { once } from "node:events";
import { constants, createServer } from "node:http2";
import { connect } from "node:net";
import { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import * as grpc from "@grpc/grpc-js";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { makeCertificate } from "../testing/certificates.ts";
import { connectHttp2, expectSoon, get, post, request } from "../testing/clients.ts";
import { content, edgeFor, routed, startProxy } from "../testing/edge.ts";
import { h2cTask, httpTask, slowTask, startTask, stoppedTask, streamingTask, tcpTask } from "../testing/tasks.ts";

const clientOf = ({ port }) => connectHttp2(`http://127.0.0.1:${port}`);
const streamTask = (onStream, options = {}) =>
  startTask(createServer(options).on("stream", (stream) => onStream(stream.on("error", () => {}))));

describe.each([
  ["http", httpTask],
  ["h2c", h2cTask],
])("an HTTP/2 client and an %s task", (protocol, start) => {
  test("bodies, cookies and trailers pass", async () => {
    const task = await start((_request, response) => {
      response.setHeader("set-cookie", ["a=1", "b=2"]);
      response.write("one");
      response.addTrailers({ "x-sum": "2" });
      response.end("two");
    });
    const body = "b".repeat(2_000_000);
    const answer = await clientOf(await edgeFor([task], { protocol })).ask(
      { ":method": "POST", ":authority": "shop.test", cookie: ["c=1", "d=2"] },
      body,
    );
    expect(answer).toMatchObject({
      text: "onetwo",
      headers: { "set-cookie": ["a=1", "b=2"] },
      trailers: { "x-sum": "2" },
    });
    expect(task.requests[0].headers).toMatchObject({ cookie: "c=1; d=2", "x-forwarded-host": "shop.test" });
    expect(task.requests[0].body === body).toBe(true);
  });

  test("hundreds of small fields pass, as browsers send one for each cookie", async () => {
    const cookies = Array.from({ length: 200 }, (_, i) => `c${i}=1`);
    const task = await start((_request, response) => response.writeHead(200, { "set-cookie": cookies }).end());
    const { port } = await edgeFor([task], { protocol });
    const { ask } = connectHttp2(`http://127.0.0.1:${port}`, { maxHeaderListPairs: 1000 });
    expect((await ask({ cookie: cookies })).headers["set-cookie"]).toEqual(cookies);
  });

  test("HEAD, 204 and 304 have no body", async () => {
    const task = await start(({ url }, response) =>
      response.writeHead(Number(url.slice(1)), { "content-length": url === "/204" ? 0 : 5 }).end(),
    );
    const { ask } = clientOf(await edgeFor([task], { protocol }));
    const answers = await Promise.all([
      ask({ ":method": "HEAD", ":path": "/200" }),
      ask({ ":path": "/204" }),
      ask({ ":path": "/304" }),
    ]);
    expect(answers.map(({ status, text }) => `${status}${text}`)).toEqual(["200", "204", "304"]);
  });

  test("each stream is held, drained and moved by itself", async () => {
    const [old, next] = [await slowTask(start), await start()];
    const edge = startProxy();
    await edge.publish([], { protocol, expected: true });
    const { ask } = clientOf(edge);
    const answers = [ask(), ask()];
    await expectSoon(() => edge.proxy.report().held).toEqual({ shop_web: 2 });
    await edge.publish([old], { protocol });
    await expectSoon(() => old.waiting).toHaveLength(2);
    await edge.publish([await stoppedTask(), next], { protocol });
    expect(edge.proxy.report().inFlight).toEqual({ [old.name]: { total: 2, streams: 0 } });
    expect((await ask({ ":method": "POST" }, "x")).text).toBe(next.name);
    old.finish();
    expect((await Promise.all(answers)).map(({ text }) => text)).toEqual([old.name, old.name]);
    await expectSoon(() => [edge.proxy.report().inFlight, old.sockets.size]).toEqual([{}, 0]);
  });

  test("an answer that is cut is a reset stream", async () => {
    const task = await start((_request, response) => response.write("half"));
    const stream = clientOf(await edgeFor([task], { protocol }))
      .session.request()
      .on("error", () => {});
    await once(stream, "data");
    task.stop();
    await expectSoon(() => stream.rstCode).toBeGreaterThan(0);
  });

  test("an upload that is cut never reaches the task as complete", async () => {
    const task = await start();
    const edge = await edgeFor([task], { protocol });
    const { session } = clientOf(edge);
    session
      .request({ ":method": "POST" })
      .on("error", () => {})
      .write("half");
    await expectSoon(() => task.connections).toBe(1);
    await edge.publish([], { protocol });
    session.destroy();
    await expectSoon(() => [edge.proxy.report().inFlight, task.sockets.size]).toEqual([{}, 0]);
    expect(task.requests).toEqual([]);
  });

  test("a draining edge finishes open streams and tells the client to go", async () => {
    const task = await slowTask(start);
    const edge = await edgeFor([task], { protocol });
    const { ask, session } = clientOf(edge);
    const answer = ask();
    await expectSoon(() => task.waiting).toHaveLength(1);
    const drained = edge.proxy.drain(0);
    await once(session, "goaway");
    task.finish();
    expect((await answer).status).toBe(200);
    await drained;
  });
});

describe("a draining edge", () => {
  test("serves the first request of a connection that it has accepted", async () => {
    const edge = await edgeFor([await httpTask()]);
    const socket = connect(edge.port, "127.0.0.1");
    await once(socket, "connect");
    await get(edge.port);
    const drained = edge.proxy.drain(60_000);
    const { ask } = connectHttp2("http://shop.test", { createConnection: () => socket });
    expect((await ask()).status).toBe(200);
    await drained;
  });

  test("lets a slow client read the end of its answer", async () => {
    const body = "b".repeat(1_000_000);
    const task = await slowTask();
    const edge = await edgeFor([task]);
    const socket = connect(edge.port, "127.0.0.1");
    const link = new Duplex({ read() {}, write: (data, _encoding, done) => void socket.write(data, () => done()) });
    socket
      .on("data", (data) => link.push(data))
      .on("error", () => {})
      .on("close", () => link.push(null));
    const settings = { initialWindowSize: 1 << 24 };
    const { ask, session } = connectHttp2("http://shop.test", { createConnection: () => link, settings });
    session.setLocalWindowSize(1 << 24);
    const answer = ask();
    await expectSoon(() => task.waiting).toHaveLength(1);
    socket.pause();
    task.waiting[0].end(body);
    void edge.proxy.drain(0);
    await sleep(700);
    session.ping(() => {});
    await sleep(20);
    socket.resume();
    expect((await answer).text.length).toBe(body.length);
  });
});

// The second makes newer servers ask for another hello.
test.each(["X25519", "P-384:X25519"])("HTTP/2 is agreed in a TLS handshake that offers %s", async (ecdhCurve) => {
  const { cert, key } = makeCertificate("shop.test");
  const edge = startProxy();
  await edge.route(
    routed([await httpTask()], { host: "shop.test", tls: { certificate: content(cert), key: content(key) } }),
  );
  const { ask, session } = connectHttp2(`https://127.0.0.1:${edge.ports.https}`, {
    ca: cert,
    servername: "shop.test",
    ecdhCurve,
  });
  expect([(await ask({ ":authority": "shop.test" })).status, session.alpnProtocol]).toEqual([200, "h2"]);
});

test("a stream that is not read stops the task from writing", async () => {
  let sent = 0;
  const task = await streamingTask((_request, response) => {
    const write = () => sent++ < 1000 && response.write(Buffer.alloc(1 << 20));
    response.on("drain", write);
    write();
  });
  await once(
    clientOf(await edgeFor([task], { protocol: "http" }))
      .session.request()
      .on("error", () => {}),
    "response",
  );
  await sleep(500);
  expect(sent).toBeLessThan(50);
});

test("a repeated field that Node allows only once does not break the answer", async () => {
  const task = await httpTask((_request, response) =>
    response.writeHead(200, ["ETag", "a", "ETag", "b", "__proto__", "c"]).end(),
  );
  expect((await clientOf(await edgeFor([task], { protocol: "http" })).ask()).headers.etag).toBe("a, b");
});

describe("an h2c task", () => {
  const protocol = "h2c";

  test("serves HTTP/1 clients on one connection", async () => {
    const task = await h2cTask();
    const { port } = await edgeFor([task], { protocol });
    await Promise.all([
      get(port),
      post(port, "ab"),
      request(port, { method: "DELETE", body: "cd", headers: { "Transfer-Encoding": "chunked" } }),
    ]);
    expect([task.connections, task.requests.map(({ body }) => body).toSorted((a, b) => a.localeCompare(b))]).toEqual([
      1,
      ["", "ab", "cd"],
    ]);
  });

  test("may refuse a stream, and then even a POST goes elsewhere", async () => {
    const good = await h2cTask();
    const { port } = await edgeFor(
      [await streamTask((stream) => stream.close(constants.NGHTTP2_REFUSED_STREAM)), good],
      { protocol },
    );
    expect((await post(port)).text).toBe(good.name);
  });

  test("gets another connection when its streams are all taken", async () => {
    const streams = [];
    const task = await streamTask((stream) => streams.push(stream), { settings: { maxConcurrentStreams: 2 } });
    const { port } = await edgeFor([task], { protocol });
    const answers = [1, 2, 3, 4, 5].map(() => post(port));
    await expectSoon(() => streams).toHaveLength(5);
    for (const stream of streams) stream.respond({}, { endStream: true });
    expect((await Promise.all(answers)).map(({ status }) => status)).toEqual([200, 200, 200, 200, 200]);
  });

  test("that closes before its settings has seen nothing, so even a POST goes elsewhere", async () => {
    const [closing, good] = [await tcpTask((socket) => socket.destroy()), await h2cTask()];
    expect((await post((await edgeFor([closing, good], { protocol })).port)).text).toBe(good.name);
    expect((await post((await edgeFor([closing], { protocol })).port)).status).toBe(502);
  });

  test("that resets a stream with no error code has not finished its answer", async () => {
    const streams = [];
    const task = await streamTask((stream) => (streams.push(stream), stream.respond(), stream.write("half")));
    const stream = clientOf(await edgeFor([task], { protocol }))
      .session.request()
      .on("error", () => {});
    await once(stream, "data");
    streams[0].destroy();
    await expectSoon(() => stream.closed).toBe(true);
    expect(stream.rstCode).toBeGreaterThan(0);
  });

  test("may close its connection while a slow client is still reading", async () => {
    const body = "b".repeat(60_000);
    const task = await streamTask((stream) => stream.on("close", () => setImmediate(() => task.stop())).end(body));
    const { port } = await edgeFor([task], { protocol });
    const { session } = connectHttp2(`http://127.0.0.1:${port}`, { settings: { initialWindowSize: 1 } });
    const stream = session.request().on("error", () => {});
    await once(stream, "response");
    await sleep(100);
    session.settings({ initialWindowSize: 65_535 });
    expect(Buffer.concat(await stream.toArray()).length).toBe(body.length);
  });

  test("gets another connection before the stream ids run out", async () => {
    const task = await h2cTask();
    const { port } = await edgeFor([task], { protocol });
    const sessions = Object.getPrototypeOf(clientOf({ port }).session);
    const spy = vi.spyOn(sessions, "request").mockImplementationOnce(function (...args) {
      spy.mockRestore();
      this.setNextStreamID(2 ** 31 - 1);
      return this.request(...args);
    });
    expect([(await post(port)).status, (await post(port)).status, task.connections]).toEqual([200, 200, 2]);
  });

  test("that speaks only HTTP/1 gives 502", async () => {
    expect((await get((await edgeFor([await httpTask()], { protocol })).port)).status).toBe(502);
  });
});

test("gRPC calls, errors and two-way streams pass, and a stream outlasts its task's place in the table", async () => {
  const codec = {
    requestSerialize: (text) => Buffer.from(text),
    responseSerialize: (text) => Buffer.from(text),
    requestDeserialize: String,
    responseDeserialize: String,
  };
  const definition = {
    say: { path: "/Echo/Say", requestStream: false, responseStream: false, ...codec },
    chat: { path: "/Echo/Chat", requestStream: true, responseStream: true, ...codec },
  };
  const server = new grpc.Server();
  server.addService(definition, {
    say: ({ request: text }, done) =>
      text === "missing" ? done({ code: grpc.status.NOT_FOUND, details: "no" }) : done(null, `${text}!`),
    chat: (call) => call.on("data", (text) => call.write(`${text}!`)).on("end", () => call.end()),
  });
  const port = await new Promise((done) =>
    server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (_error, bound) => done(bound)),
  );
  const edge = await edgeFor([{ name: "grpc", port }], { protocol: "h2c" });
  const Client = grpc.makeGenericClientConstructor(definition, "Echo");
  const client = new Client(`127.0.0.1:${edge.port}`, grpc.credentials.createInsecure(), {
    "grpc.enable_http_proxy": 0,
  });
  onTestFinished(() => (client.close(), server.forceShutdown()));
  const say = (text) => new Promise((done) => client.say(text, (error, answer) => done(error?.code ?? answer)));
  expect([await say("hello"), await say("missing")]).toEqual(["hello!", grpc.status.NOT_FOUND]);

  const chat = client.chat();
  const status = once(chat, "status");
  chat.write("one");
  expect(await once(chat, "data")).toEqual(["one!"]);
  await edge.publish([], { protocol: "h2c" });
  expect(edge.proxy.report().inFlight).toEqual({ grpc: { total: 1, streams: 1 } });
  expect(await say("hello")).toBe(grpc.status.UNAVAILABLE);
  chat.end("two");
  expect(await once(chat, "data")).toEqual(["two!"]);
  expect(await status).toMatchObject([{ code: grpc.status.OK }]);
  expect(edge.proxy.report().inFlight).toEqual({});
});

import { createServer, request as httpRequest } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { connect, expectSoon, get, head, request, statuses, talk, writeUntilBlocked } from "../testing/clients.ts";
import { edgeFor } from "../testing/edge.ts";
import { httpTask, scriptedTask, slowTask, startTask, streamingTask, tcpTask } from "../testing/tasks.ts";

const CLOSE = "Connection: close";
const CHUNKED = "Transfer-Encoding: chunked";
const UPGRADE = ["Connection: Upgrade", "Upgrade: echo"];

describe("HTTP/1", () => {
  const portFor = async (task, options = {}) => (await edgeFor([task], options)).port;

  test("chunked bodies and trailers pass both ways", async () => {
    const task = await httpTask((_request, response) => {
      response.write("one");
      response.addTrailers({ "X-Sum": "2" });
      response.end("two");
    });
    const body = "2;ext=1\r\nab\r\n1\r\nc\r\n0\r\nX-Sum: 1\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n";
    const text = await talk(await portFor(task), head("POST /", CHUNKED, CLOSE) + body);
    expect(task.requests).toMatchObject([{ body: "abc" }]);
    expect(task.requests[0].trailers).toEqual({ "x-sum": "1" });
    expect(text).toMatch(/two\r\n0\r\nX-Sum: 2\r\n\r\n$/);
  });

  test.each([
    ["HEAD", 200, "Content-Length: 5\r\n"],
    ["HEAD", 200, `${CHUNKED}\r\n`],
    ["GET", 204, ""],
    ["GET", 304, "Content-Length: 5\r\n"],
  ])("%s answered by %i with %j has no body, and the connection goes on", async (method, status, field) => {
    const port = await portFor(await scriptedTask(`HTTP/1.1 ${status} X\r\n${field}\r\n`));
    const text = await talk(port, head(`${method} /`) + head(`${method} /`, CLOSE));
    expect(text.split("\r\n\r\n").map(statuses)).toEqual([[status], [status], []]);
    expect(text.includes("Content-Length: 5")).toBe(field.includes("Length"));
  });

  test("interim answers are passed on, but not to HTTP/1.0", async () => {
    const port = await portFor(
      await scriptedTask("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 204 X\r\n\r\n"),
    );
    expect(statuses(await talk(port, head("GET /", CLOSE)))).toEqual([103, 204]);
    expect(statuses(await talk(port, "GET / HTTP/1.0\r\n\r\n"))).toEqual([204]);
  });

  test("the task decides on Expect: 100-continue", async () => {
    const expecting = head("POST /", "Expect: 100-continue", "Content-Length: 2");
    const client = await connect(await portFor(await httpTask()), expecting);
    await client.received("100 Continue");
    client.write("ok");
    await client.received("200 OK");
    const refusing = await scriptedTask("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n");
    expect(statuses(await talk(await portFor(refusing), expecting))).toEqual([413]);
  });

  test("HTTP/1.0 gets no chunks, and may keep its connection when the length is known", async () => {
    const port = await portFor(
      await httpTask(({ url }, response) => (url === "/chunks" && response.write("a"), response.end("b"))),
    );
    const kept = "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n";
    const text = await talk(port, kept + kept.replace("/", "/chunks"));
    expect(text).toMatch(/Connection: keep-alive[^]*\r\n\r\nbHTTP[^]*Connection: close[^]*\r\n\r\nab$/);
  });

  test("an answer that ends by closing is chunked, so the client's connection survives", async () => {
    const port = await portFor(await scriptedTask("HTTP/1.0 200 OK\r\n\r\nall", { close: true }));
    const answer = await get(port, "/", { Connection: "keep-alive" });
    expect(answer).toMatchObject({
      text: "all",
      headers: { "transfer-encoding": "chunked", date: expect.any(String) },
    });
  });

  test("an HTTP/1.0 client is reset when its answer is cut", async () => {
    const task = await streamingTask((_request, response) => response.write("half"));
    const client = await connect(await portFor(task), "GET / HTTP/1.0\r\n\r\n");
    await client.received("half");
    task.stop();
    await expectSoon(() => client.error).toBe("ECONNRESET");
  });

  test("pipelined requests are answered in order", async () => {
    const task = await httpTask(({ url }, response) =>
      setTimeout(() => response.end(`<${url}>`), url === "/1" ? 30 : 0),
    );
    const text = await talk(
      await portFor(task),
      `${head("GET /1")}${head("POST /2", "Content-Length: 2")}ab${head("GET /3", CLOSE)}`,
    );
    expect(text.match(/<.*?>/g)).toEqual(["</1>", "</2>", "</3>"]);
  });

  test("hop-by-hop fields stop here, and Connection cannot remove what the edge adds or frames by", async () => {
    const task = await httpTask((_request, response) =>
      response.writeHead(200, { Connection: "X-Private", "X-Private": "1" }).end(),
    );
    const fields = [
      "Connection: close, X-Hop, X-Forwarded-For, Content-Length, Host",
      "X-Hop: 1",
      "Keep-Alive: 5",
      "Proxy-Authorization: x",
    ];
    const text = await talk(
      await portFor(task),
      `${head("POST /", ...fields, "X-Kept: caf\xe9", "Content-Length: 2")}ab`,
    );
    const [{ headers, body }] = task.requests;
    expect({ ...headers, body }).toMatchObject({
      host: "shop.test",
      "x-kept": "caf\xe9",
      "x-forwarded-for": "127.0.0.1",
      body: "ab",
    });
    expect(Object.keys(headers).filter((name) => /hop|keep-alive|proxy/.test(name))).toEqual([]);
    expect(text).not.toContain("X-Private");
  });

  test("Max-Forwards counts down for OPTIONS and TRACE, and the edge answers when it has run out", async () => {
    const task = await httpTask();
    const asks = [
      head("OPTIONS /", "Max-Forwards: 0"),
      head("TRACE /", "Max-Forwards: 0"),
      head("OPTIONS /", "Max-Forwards: 1"),
      head("GET /", "Max-Forwards: 0", CLOSE),
    ];
    expect(statuses(await talk(await portFor(task), asks.join("")))).toEqual([200, 501, 200, 200]);
    expect(task.requests).toMatchObject([
      { method: "OPTIONS", headers: { "max-forwards": "0" } },
      { method: "GET", headers: { "max-forwards": "0" } },
    ]);
  });

  test("an absolute URL names the host", async () => {
    const task = await httpTask();
    await talk(await portFor(task), head("GET http://other.test?q=1", CLOSE));
    expect(task.requests).toMatchObject([{ url: "/?q=1", headers: { host: "other.test" } }]);
  });

  test.each([
    ["a length and chunks", 400, `${head("POST /", "Content-Length: 5", CHUNKED)}0\r\n\r\n`],
    ["two lengths", 400, `${head("POST /", "Content-Length: 1", "Content-Length: 2")}ab`],
    ["a signed length", 400, `${head("POST /", "Content-Length: +1")}a`],
    ["a length beyond counting", 400, head("POST /", "Content-Length: 9007199254740993")],
    ["a coding that is not chunked", 400, head("POST /", "Transfer-Encoding: gzip")],
    ["chunked twice", 400, `${head("POST /", CHUNKED, CHUNKED)}0\r\n\r\n`],
    ["chunks in HTTP/1.0", 400, `POST / HTTP/1.0\r\n${CHUNKED}\r\n\r\n0\r\n\r\n`],
    ["a bad chunk size", 400, `${head("POST /", CHUNKED)}zz\r\n`],
    ["a bare line feed", 400, head("GET /", "A: 1\nB: 2")],
    ["a space before the colon", 400, head("GET /", "Content-Length : 0")],
    ["a folded line", 400, head("GET /", "A: 1", " 2")],
    ["no Host", 400, "GET / HTTP/1.1\r\n\r\n"],
    ["two Hosts", 400, head("GET /", "Host: other.test")],
    ["a Host with a path", 400, "GET / HTTP/1.1\r\nHost: a/b\r\n\r\n"],
    ["a second coding", 501, `${head("POST /", "Transfer-Encoding: gzip, chunked")}0\r\n\r\n`],
    ["CONNECT", 501, head("CONNECT shop.test:443")],
    ["another version", 505, "GET / HTTP/2.0\r\nHost: a\r\n\r\n"],
    ["a head over the limit", 431, head("GET /", `A: ${"a".repeat(33 * 1024)}`)],
  ])("%s gets %i and a closed connection", async (_what, status, text) => {
    const task = await httpTask();
    expect(statuses(await talk(await portFor(task), text))).toEqual([status]);
    expect(task.requests).toEqual([]);
  });

  test("a head just under the limit passes, with all its fields", async () => {
    const task = await httpTask();
    const fields = Array.from({ length: 100 }, (_, i) => `X-${i}: ${"a".repeat(300)}`);
    await talk(await portFor(task), head("GET /first", ...fields) + head("GET /second", CLOSE));
    expect(task.requests.map(({ url, headers }) => [url, headers["x-99"]?.length])).toEqual([
      ["/first", 300],
      ["/second", undefined],
    ]);
  });

  test.each([
    ["not HTTP", "hello\r\n\r\n"],
    ["framed twice", `HTTP/1.1 200 OK\r\nContent-Length: 1\r\n${CHUNKED}\r\n\r\n0\r\n\r\n`],
    ["a switch that nobody asked for", "HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n"],
  ])("an answer that is %s gives 502", async (_what, bytes) => {
    expect((await get(await portFor(await scriptedTask(bytes)))).status).toBe(502);
  });

  test("an upgrade carries early bytes both ways, counts as a stream, and closes one side at a time", async () => {
    const server = createServer().on("upgrade", (_request, socket) => {
      socket.write("HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\nhello ");
      socket.on("data", (data) => socket.write(data)).on("end", () => socket.end(" bye"));
    });
    const task = await startTask(server);
    const edge = await edgeFor([task]);
    const client = await connect(edge.port, `${head("GET /", ...UPGRADE)}early`);
    await client.received("hello early");
    await edge.publish([]);
    expect(edge.proxy.report().inFlight).toEqual({ [task.name]: { total: 1, streams: 1 } });
    client.socket.end(" late");
    expect(await client.ended).toMatch(/Upgrade: echo[^]*hello early late bye$/);
    await expectSoon(() => edge.reports.at(-1).inFlight).toEqual({});
  });

  test("a switch to h2c is not offered to the task", async () => {
    const task = await httpTask();
    await talk(
      await portFor(task),
      head("GET /", "Connection: Upgrade, HTTP2-Settings, close", "Upgrade: h2c", "HTTP2-Settings: x"),
    );
    expect(task.requests[0].headers.upgrade).toBeUndefined();
  });

  test("a request with a body that asks for an upgrade is served without one", async () => {
    const task = await httpTask();
    const port = await portFor(task);
    const body = head("GET /inner");
    const framings = [
      [`Content-Length: ${body.length}`, body],
      [CHUNKED, `${body.length.toString(16)}\r\n${body}\r\n0\r\n\r\n`],
    ];
    for (const [field, bytes] of framings)
      await (await connect(port, head("POST /", ...UPGRADE, field) + bytes)).received("200 OK");
    expect(task.requests.map((one) => [one.url, one.body, one.headers.upgrade])).toEqual(
      framings.map(() => ["/", body, undefined]),
    );
  });

  test("a client that does not read stops the task from writing", async () => {
    const written = [];
    const task = await streamingTask(
      (_request, response) => void writeUntilBlocked(response, 1 << 30).then((sent) => written.push(sent)),
    );
    (await connect(await portFor(task), head("GET /"))).socket.pause();
    await expectSoon(() => written).toHaveLength(1);
    expect(written[0]).toBeLessThan(100 << 20);
  });

  test("a task that does not read stops the client from writing", async () => {
    const port = await portFor(await tcpTask((socket) => socket.pause()));
    const upload = httpRequest({ host: "127.0.0.1", port, method: "POST", agent: false }).on("error", () => {});
    expect(await writeUntilBlocked(upload, 1 << 30)).toBeLessThan(100 << 20);
    upload.destroy();
  });

  test("large bodies arrive unchanged", async () => {
    const body = Buffer.from(Array.from({ length: 3_000_000 }, (_, i) => (i * 7 + (i >> 9)) % 251));
    const port = await portFor(await streamingTask((incoming, response) => incoming.pipe(response)));
    expect((await request(port, { method: "POST", body })).text === body.toString("latin1")).toBe(true);
  });
});

describe("the life of a connection", () => {
  test("a client that closes only its sending side gets its answer, however late", async () => {
    const task = await slowTask();
    const client = await connect((await edgeFor([task])).port);
    client.socket.end(head("GET /"));
    await client.received("H");
    await sleep(600);
    task.finish();
    expect(await client.ended).toMatch(new RegExp(`^HTTP/1.1 200 OK\r\n[^]*${task.name}$`));
  });

  test("a body that the client cuts never reaches the task as complete", async () => {
    const task = await httpTask();
    const client = await connect((await edgeFor([task])).port, `${head("POST /", CHUNKED)}4\r\nhalf\r\n`);
    await expectSoon(() => task.sockets.size).toBe(1);
    client.socket.end();
    await expectSoon(() => task.sockets.size).toBe(0);
    expect(task.requests).toEqual([]);
  });

  test("after an upgrade that the task declines, the next request is still parsed and checked", async () => {
    const task = await httpTask();
    const text = await talk(
      (await edgeFor([task])).port,
      head("GET /1", ...UPGRADE) + head("GET /2") + head("GET /3", "A : 1"),
    );
    expect(statuses(text)).toEqual([200, 200, 400]);
    expect(task.requests[1].headers["x-forwarded-for"]).toBe("127.0.0.1");
  });

  test("a kept connection goes on after upgrades that the edge itself refuses, and after a pause", async () => {
    const client = await connect((await edgeFor([])).port);
    for (const [i, wait] of [0, 0, 0, 600, 0].entries()) {
      client.write(await sleep(wait, i % 2 ? head("GET /", ...UPGRADE) + head("GET /") : head("GET /").repeat(2)));
      await expectSoon(() => statuses(client.text)).toHaveLength(2 * (i + 1));
    }
    client.write(head("GET /", "A : 1"));
    expect(statuses(await client.ended).at(-1)).toBe(400);
  });

  test("thousands of pipelined requests that the edge answers itself all get their answer", async () => {
    const text = await talk((await edgeFor([])).port, head("GET /").repeat(5000) + head("GET /", CLOSE));
    expect(statuses(text)).toHaveLength(5001);
  });

  test("a head that trickles gets 408", async () => {
    const client = await connect((await edgeFor([], { limits: { headMs: 250 } })).port, "GET / HTTP/1.1\r\nA: ");
    const trickle = setInterval(() => client.write("a"), 50);
    expect(statuses(await client.ended.finally(() => clearInterval(trickle)))).toEqual([408]);
  });

  test("a body that stops gets 408, but one that is only slow does not", async () => {
    const { port } = await edgeFor([await httpTask()], { limits: { stallMs: 500 } });
    const upload = head("POST /", "Content-Length: 12", CLOSE);
    const [stopped, slow] = [await connect(port, upload), await connect(port, upload)];
    for (let i = 0; i < 12; i++) slow.write(await sleep(100, "a"));
    expect([statuses(await stopped.ended), statuses(await slow.ended)]).toEqual([[408], [200]]);
  });

  test("an idle connection is closed with no answer, before or after a request", async () => {
    const { port } = await edgeFor([await httpTask()], { protocol: "http", limits: { idleMs: 250 } });
    expect((await Promise.all([talk(port, ""), talk(port, head("GET /"))])).map(statuses)).toEqual([[], [200]]);
  });

  test("a connection over the limit gets 503", async () => {
    const { port } = await edgeFor([await httpTask()], { limits: { connections: 1 } });
    await (await connect(port, head("GET /"))).received("200 OK");
    expect((await get(port)).status).toBe(503);
  });
});

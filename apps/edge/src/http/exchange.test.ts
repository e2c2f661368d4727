import { Agent, createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { queryObjects } from "node:v8";
import { describe, expect, test } from "vitest";
import { connect, expectSoon, get, head, post, request } from "../testing/clients.ts";
import { edgeFor, startProxy } from "../testing/edge.ts";
import { httpTask, scriptedTask, slowTask, stoppedTask, streamingTask, tcpTask } from "../testing/tasks.ts";

describe("balancing", () => {
  test("idle tasks take turns", async () => {
    const tasks = [await httpTask(), await httpTask(), await httpTask()];
    const edge = await edgeFor(tasks);
    for (let i = 0; i < 9; i++) await get(edge.port);
    expect(tasks.map(({ requests }) => requests.length)).toEqual([3, 3, 3]);
    expect(tasks.map(({ connections }) => connections)).toEqual([1, 1, 1]);
  });

  test("a busy task is passed over", async () => {
    const [slow, quick] = [await slowTask(), await httpTask()];
    const edge = await edgeFor([slow, quick]);
    const first = get(edge.port);
    await expectSoon(() => slow.waiting).toHaveLength(1);
    for (let i = 0; i < 5; i++) expect((await get(edge.port)).text).toBe(quick.name);
    slow.finish();
    await first;
  });

  test("a handler that is only slow keeps its request, and is probed once", async () => {
    const [slow, other] = [await slowTask(), await httpTask()];
    const edge = await edgeFor([slow, other]);
    const answer = get(edge.port);
    await expectSoon(() => slow.connections).toBe(2);
    await sleep(2200);
    slow.finish();
    expect((await answer).text).toBe(slow.name);
    expect([slow.connections, other.connections]).toEqual([2, 0]);
  });
});

describe("draining", () => {
  test("what is in flight to a task that left the table is counted down to nothing, and that is said at once", async () => {
    const [old, next] = [await slowTask(), await httpTask()];
    const edge = await edgeFor([old]);
    const answers = [get(edge.port), post(edge.port)];
    await expectSoon(() => old.waiting).toHaveLength(2);
    expect(edge.proxy.report().inFlight).toEqual({});

    await edge.publish([next]);
    expect(edge.proxy.report().inFlight).toEqual({ [old.name]: { total: 2, streams: 0 } });
    old.finish(1);
    await Promise.race(answers);
    expect(edge.proxy.report().inFlight).toEqual({ [old.name]: { total: 1, streams: 0 } });
    edge.reports.length = 0;
    old.finish();
    expect((await Promise.all(answers)).map(({ status }) => status)).toEqual([200, 200]);
    expect(edge.reports.map(({ inFlight }) => inFlight)).toEqual([{}]);
    await expectSoon(() => old.sockets.size).toBe(0);
  });

  test("kept connections on both sides follow the new table", async () => {
    const [old, next] = [await httpTask(), await httpTask()];
    const edge = await edgeFor([old]);
    const agent = new Agent({ keepAlive: true });
    await request(edge.port, { agent });
    await edge.publish([next]);
    expect((await request(edge.port, { agent })).text).toBe(next.name);
  });

  test("a retry never goes to a task that has left the table", async () => {
    const [old, alsoOld, next] = [await slowTask(), await httpTask(), await httpTask()];
    const edge = await edgeFor([old, alsoOld]);
    const answer = get(edge.port);
    await expectSoon(() => old.waiting).toHaveLength(1);
    await edge.publish([next]);
    old.waiting[0].destroy();
    expect((await answer).text).toBe(next.name);
  });

  test("an event stream is passed on unbuffered, counts as a stream, and ends with its client", async () => {
    const task = await streamingTask((_request, response) => {
      response.writeHead(200, { "Content-Type": "text/event-stream" }).write("data: 1\n\n");
    });
    const edge = await edgeFor([task]);
    const client = await connect(edge.port, head("GET /"));
    await client.received("data: 1");
    await edge.publish([]);
    expect(edge.proxy.report().inFlight).toEqual({ [task.name]: { total: 1, streams: 1 } });
    client.socket.destroy();
    await expectSoon(() => [edge.reports.at(-1).inFlight, task.sockets.size]).toEqual([{}, 0]);
  });

  test("a client that leaves before its answer frees the task", async () => {
    const task = await slowTask();
    const edge = await edgeFor([task]);
    const client = await connect(edge.port, head("GET /"));
    await expectSoon(() => task.waiting).toHaveLength(1);
    await edge.publish([]);
    client.socket.destroy();
    await expectSoon(() => [edge.proxy.report().inFlight, task.sockets.size]).toEqual([{}, 0]);
  });
});

describe("holding", () => {
  test("requests wait, with their bodies, for the task that is expected", async () => {
    const edge = startProxy();
    await edge.publish([], { expected: true });
    const body = "b".repeat(500_000);
    const answers = [get(edge.port), post(edge.port, body)];
    await expectSoon(() => edge.proxy.report().held).toEqual({ shop_web: 2 });
    expect(edge.reports.at(-1).held.shop_web).toBeGreaterThan(0);

    const task = await httpTask();
    await edge.publish([task]);
    expect((await Promise.all(answers)).map(({ status }) => status)).toEqual([200, 200]);
    expect(task.requests.find(({ method }) => method === "POST").body).toBe(body);
    expect(edge.reports.at(-1).held).toEqual({});
  });

  test.each([
    [{ expected: false }, "no running task"],
    [{ expected: true, holdTimeoutMs: 100 }, "did not become ready in time"],
  ])("with %o the answer is 503", async (fields, text) => {
    const edge = startProxy();
    await edge.publish([], fields);
    expect(await get(edge.port)).toMatchObject({
      status: 503,
      text: expect.stringContaining(text),
      headers: { "retry-after": "1" },
    });
  });

  test("one too many is refused at once, and the rest when no task is expected any more", async () => {
    const edge = startProxy({ limits: { heldPerService: 1 } });
    await edge.publish([], { expected: true });
    const held = get(edge.port);
    await expectSoon(() => edge.proxy.report().held).toEqual({ shop_web: 1 });
    expect((await get(edge.port)).text).toContain("Too many requests are waiting");
    await edge.apply();
    expect((await held).status).toBe(503);
  });

  test("a request whose client has left is never sent", async () => {
    const edge = startProxy();
    await edge.publish([], { expected: true });
    const client = await connect(edge.port, head("POST /", "Content-Length: 0"));
    await expectSoon(() => edge.proxy.report().held).toEqual({ shop_web: 1 });
    client.socket.destroy();
    await expectSoon(() => edge.proxy.report().held).toEqual({});
    const task = await httpTask();
    await edge.publish([task]);
    await get(edge.port);
    expect(task.requests.map(({ method }) => method)).toEqual(["GET"]);
  });

  test("requests outlast a crash that has not reached the table yet", async () => {
    const edge = await edgeFor([await stoppedTask()]);
    const answer = post(edge.port);
    await expectSoon(() => edge.proxy.report().held).toEqual({ shop_web: 1 });
    await edge.publish([await httpTask()]);
    expect((await answer).status).toBe(200);
  });

  test("a task that goes on refusing gives 502, and is used again once it listens", async () => {
    const task = await stoppedTask();
    const edge = await edgeFor([task], { limits: { refusedMs: 600 } });
    expect((await get(edge.port)).status).toBe(502);
    const server = createServer((_request, response) => response.end()).listen(task.port, "127.0.0.1");
    expect((await get(edge.port)).status).toBe(200);
    server.close();
  });
});

describe("retrying", () => {
  const resetting = () => httpTask((incoming) => incoming.socket.resetAndDestroy());

  test("a refused request goes whole to another task", async () => {
    const task = await httpTask();
    const edge = await edgeFor([await stoppedTask(), task]);
    const body = "b".repeat(1_000_000);
    expect((await post(edge.port, body)).status).toBe(200);
    expect(task.requests[0].body).toBe(body);
  });

  test("a POST that a task has read is never sent twice", async () => {
    const [bad, good] = [await resetting(), await httpTask()];
    const edge = await edgeFor([bad, good]);
    expect((await post(edge.port)).status).toBe(502);
    expect([bad.requests.length, good.requests.length]).toEqual([1, 0]);
  });

  test("a small PUT is sent again with its body", async () => {
    const good = await httpTask();
    const edge = await edgeFor([await resetting(), good]);
    expect((await request(edge.port, { method: "PUT", body: "again" })).status).toBe(200);
    expect(good.requests[0].body).toBe("again");
  });

  test.each([
    [
      `HTTP/1.1 200 OK\r\nSet-Cookie: ${"x".repeat(70_000)}\r\n\r\n`,
      "The headers of the service's answer are too large.\n",
    ],
    ["220 mail.test ESMTP\r\n", "The service's answer is not valid HTTP.\n"],
  ])("an answer that cannot be passed on is not retried, and the client is told why (%#)", async (answer, text) => {
    const edge = await edgeFor([await scriptedTask(answer), await httpTask()]);
    expect(await get(edge.port)).toMatchObject({ status: 502, text });
  });

  test("a GET that kills every task is given up after three", async () => {
    const tasks = await Promise.all([1, 2, 3, 4, 5].map(resetting));
    const edge = await edgeFor(tasks);
    expect((await get(edge.port)).status).toBe(502);
    expect(tasks.flatMap(({ requests }) => requests)).toHaveLength(3);
  });

  test.each([
    ["a length", "Content-Length: 10\r\n\r\nhalf"],
    ["chunks", "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"],
  ])("an answer with %s that is cut is not retried and never looks complete", async (_framing, rest) => {
    const good = await httpTask();
    const edge = await edgeFor([await scriptedTask(`HTTP/1.1 200 OK\r\n${rest}`, { close: true }), good]);
    await expect(get(edge.port)).rejects.toThrow(/aborted|hang up|ECONNRESET/);
    expect(good.requests).toEqual([]);
  });
});

describe("kept connections to a task", () => {
  /** Closes each connection as its second request arrives. */
  const closingOnReuse = () =>
    tcpTask((socket) =>
      socket.once("data", () => {
        socket.write("HTTP/1.1 204 No Content\r\n\r\n");
        socket.once("data", () => socket.destroy());
      }),
    );

  test("a GET that meets a closing connection is sent again", async () => {
    const edge = await edgeFor([await closingOnReuse()]);
    for (let i = 0; i < 3; i++) expect((await get(edge.port)).status).toBe(204);
  });

  test("a POST is not risked on a connection idle for longer than the task has been seen to allow", async () => {
    const edge = await edgeFor([await closingOnReuse()]);
    await post(edge.port);
    await sleep(30);
    expect((await post(edge.port)).status).toBe(204);
  });

  test("bytes after an answer reach no other client", async () => {
    const answer = (text) => `HTTP/1.1 200 OK\r\nContent-Length: ${text.length}\r\n\r\n${text}`;
    const task = await scriptedTask(answer("mine") + answer("extra"));
    const edge = await edgeFor([task]);
    expect([(await get(edge.port)).text, (await get(edge.port)).text]).toEqual(["mine", "mine"]);
    expect(task.connections).toBe(2);
  });
});

test.runIf(process.platform === "linux")("a task that refuses an upload and hangs up is still heard", async () => {
  const task = await tcpTask((socket) =>
    socket.once("data", () => {
      client.write("more");
      socket.write("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n");
      socket.resetAndDestroy();
    }),
  );
  const client = await connect((await edgeFor([task])).port);
  client.write(head("POST /", "Content-Length: 1000000"));
  expect(await client.ended).toMatch(/^HTTP\/1.1 413 /);
});

test.each(["NTLM", "Negotiate"])("a connection that %s has logged in serves no other client", async (scheme) => {
  const task = await httpTask();
  const { port } = await edgeFor([task]);
  await get(port, "/", { authorization: `${scheme} abc` });
  await get(port);
  expect(task.connections).toBe(2);
});

test("a held body that comes a byte at a time is kept in few pieces", async () => {
  const [task, edge] = [await httpTask(), startProxy()];
  await edge.publish([], { expected: true });
  const countBuffers = () => queryObjects(Buffer, { format: "count" });
  const before = countBuffers();
  const upload = head("POST /", "Transfer-Encoding: chunked", "Connection: close");
  const client = await connect(edge.port, `${upload}${"1\r\na\r\n".repeat(5000)}0\r\n\r\n`);
  await expectSoon(() => edge.proxy.report().held).toEqual({ shop_web: 1 });
  expect(countBuffers() - before).toBeLessThan(1000);
  await edge.publish([task]);
  await client.ended;
  expect(task.requests).toMatchObject([{ body: "a".repeat(5000) }]);
});

import { setTimeout as sleep } from "node:timers/promises";
import { StoreUnavailableError } from "@baton/store/edge";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { connect, connectHttp2, expectSoon, get, head, post, request, statuses } from "../testing/clients.ts";
import { content, routed, service, startProxy } from "../testing/edge.ts";
import { helperAddress, helperEntry, siteWith } from "../testing/site.ts";
import { httpTask, scriptedTask, slowTask, streamingTask } from "../testing/tasks.ts";
import { Buckets } from "./rate-limit.ts";

const behindProxy = { env: { BATON_TRUSTED_PROXIES: "127.0.0.1" } };
const from = async (port, chain) => (await get(port, "/", { "x-forwarded-for": chain })).status;
const upgrade = (...fields) => head("GET /", "Connection: Upgrade", "Upgrade: websocket", ...fields);

describe("an allow list", () => {
  const office = { kind: "allow", ranges: ["192.0.2.0/24", "2001:db8::1"] };

  test("goes by the connection's address, whatever a client says", async () => {
    expect(await from((await siteWith([office])).port, "192.0.2.1")).toBe(403);
    expect(await from((await siteWith([{ ...office, client: { depth: 1 } }])).port, "192.0.2.1")).toBe(403);
    expect((await get((await siteWith([{ kind: "allow", ranges: ["127.0.0.0/8"] }])).port)).status).toBe(200);
  });

  test.each([
    [undefined, { "192.0.2.1": 200, "2001:db8::1": 200, "2001:db8::2": 403, "192.0.2.1, 198.51.100.1": 403, x: 403 }],
    [{ depth: 2 }, { "192.0.2.1, 198.51.100.1": 200, "192.0.2.1": 403 }],
    [{ excluded: ["198.51.100.0/24"] }, { "192.0.2.1, 198.51.100.1": 200, "192.0.2.1, 203.0.113.1": 403 }],
  ])("believes a trusted proxy, choosing by %j", async (client, expected) => {
    const { port } = await siteWith([{ ...office, client }], behindProxy);
    for (const [chain, status] of Object.entries(expected)) expect(await from(port, chain), chain).toBe(status);
  });

  test("cannot be passed by another spelling of its path", async () => {
    const { task, edge, port } = await siteWith([]);
    await edge.route(routed([task]), routed([task], { path: "/admin", middlewares: [office] }));
    const answers = await Promise.all(["/", "/admin", "/ADMIN", "//admin"].map((path) => get(port, path)));
    expect(answers.map(({ status }) => status)).toEqual([200, 403, 400, 400]);
  });
});

describe("a rate limit", () => {
  const limit = { kind: "rate-limit", requests: 1, periodMs: 3_600_000, burst: 2 };

  test("counts each client, an IPv6 network as one, and goes on counting in a new table", async () => {
    const { edge, entry, port } = await siteWith([limit], behindProxy);
    expect([await from(port, "192.0.2.1"), await from(port, "192.0.2.1")]).toEqual([200, 200]);
    await edge.apply(structuredClone(entry));
    const refused = await get(port, "/", { "x-forwarded-for": "192.0.2.1" });
    expect([refused.status, Number(refused.headers["retry-after"]) > 3000]).toEqual([429, true]);
    const answers = [];
    for (const client of ["192.0.2.2", "2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8:0:1::1"])
      answers.push(await from(port, client));
    expect(answers).toEqual([200, 200, 200, 429, 200]);
  });

  test("can count by a header", async () => {
    const { port } = await siteWith([{ ...limit, burst: 1, header: "X-Key" }]);
    const answers = [];
    for (const key of ["a", "b", "a"]) answers.push((await get(port, "/", { "x-key": key })).status);
    expect(answers).toEqual([200, 200, 429]);
  });

  test("refills at its rate, and refused requests cost nothing", () => {
    const buckets = new Buckets();
    const times = [0, 0, 0, 1000, 10_000, 10_000, 60_000, 60_000, 60_000];
    expect(times.map((now) => buckets.take("a", 10_000, 2, now))).toEqual([
      0, 0, 10_000, 9000, 0, 10_000, 0, 0, 10_000,
    ]);
  });

  test("forgets idle clients when there are too many, but not one that keeps asking", () => {
    const buckets = new Buckets(10);
    const isAllowed = (key) => buckets.take(key, 10_000, 1, 0) === 0;
    expect([isAllowed("idle"), isAllowed("busy")]).toEqual([true, true]);
    for (let i = 0; i < 20; i++) expect([isAllowed(`${i}`), isAllowed("busy")]).toEqual([true, false]);
    expect(isAllowed("idle")).toBe(true);
  });
});

describe("a body limit", () => {
  const limit = { kind: "body-limit", bytes: 10 };

  test("refuses a stated length before the body is sent, and no task sees it", async () => {
    const { task, port, url } = await siteWith([limit]);
    const client = await connect(port, head("POST /", "Content-Length: 11", "Expect: 100-continue"));
    expect(statuses(await client.ended)).toEqual([413]);
    expect((await connectHttp2(url).ask({ ":method": "POST" }, "x".repeat(11))).status).toBe(413);
    expect((await post(port, "x".repeat(10))).status).toBe(200);
    expect(task.requests.map(({ body }) => body.length)).toEqual([10]);
  });

  test("cuts a streamed body, so that the task cannot take it for whole", async () => {
    const seen = [];
    const task = await streamingTask((incoming) =>
      incoming.on("data", (chunk) => seen.push(`${chunk}`)).on("error", () => seen.push("cut")),
    );
    const { port } = await siteWith([limit], { task });
    const client = await connect(port, `${head("POST /", "Transfer-Encoding: chunked")}6\r\nfirst.\r\n`);
    await expectSoon(() => seen).toEqual(["first."]);
    client.write("6\r\nsecond\r\n0\r\n\r\n");
    await client.received("HTTP/1.1 413 ");
    await expectSoon(() => seen).toEqual(["first.", "cut"]);
  });
});

describe("forward auth", () => {
  const auth = {
    kind: "forward-auth",
    address: helperAddress("/verify?a"),
    copyHeaders: ["Remote-User", "Remote-Groups"],
  };
  const checker = () =>
    httpTask(({ headers }, response) =>
      headers.cookie === "session=ann"
        ? response.writeHead(200, { "remote-user": "ann", "set-cookie": ["session=new", "other=1"] }).end("fine")
        : response.writeHead(302, { location: "https://login.test/", "content-type": "text/html" }).end("Log in"),
    );

  test("asks about the real request, and passes on only the service's word on the user", async () => {
    const helper = await checker();
    const { task, port } = await siteWith([{ ...auth, copyCookies: ["session"] }], {
      others: [helperEntry([helper])],
      ...behindProxy,
    });
    const forged = {
      "x-forwarded-uri": "/public",
      "x-forwarded-host": "open.test",
      "x-original-url": "/",
      remote_groups: "admins",
      "remote-user": "root",
    };
    const body = "x".repeat(300_000);
    const answer = await request(port, {
      method: "PUT",
      path: "/a?b",
      body,
      headers: { host: "shop.test", cookie: "session=ann", ...forged },
    });
    expect(answer).toMatchObject({ status: 200, text: task.name, headers: { "set-cookie": ["session=new"] } });
    const told = {
      "x-forwarded-method": "PUT",
      "x-forwarded-uri": "/a?b",
      "x-forwarded-host": "shop.test",
      "x-forwarded-proto": "http",
    };
    expect(helper.requests).toMatchObject([
      { method: "GET", url: "/verify?a", body: "", headers: { host: "helper:9000", ...told } },
    ]);
    expect(helper.requests[0].headers["x-original-url"]).toBeUndefined();
    const [{ headers, body: received }] = task.requests;
    expect([headers["remote-user"], headers.remote_groups, received === body]).toEqual(["ann", undefined, true]);
  });

  test("gives a refusal to the client, by HTTP/1, by HTTP/2 and for an upgrade", async () => {
    const task = await scriptedTask("HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhello");
    const { port, url } = await siteWith([auth], { task, others: [helperEntry([await checker()])] });
    const refusal = {
      status: 302,
      text: "Log in",
      headers: { location: "https://login.test/", "content-type": "text/html" },
    };
    expect([await get(port), await connectHttp2(url).ask()]).toMatchObject([refusal, refusal]);
    await (await connect(port, upgrade())).received("302 Found");
    expect(task.connections).toBe(0);
    await (await connect(port, upgrade("Cookie: session=ann"))).received("hello");
  });

  test.each([
    ["has no task", async () => []],
    ["closes without answering", async () => [await scriptedTask("", { close: true })]],
    [
      "cuts its answer",
      async () => [await scriptedTask("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nx", { close: true })],
    ],
    [
      "answers with over 1 MiB",
      async () => [await httpTask((_request, response) => response.end("x".repeat(2 << 20)))],
    ],
  ])("lets nothing through if the service %s", async (_name, start) => {
    const { task, port } = await siteWith([auth], { others: [helperEntry(await start())] });
    expect(await get(port)).toMatchObject({ status: 503, text: expect.stringContaining("checks access") });
    expect(task.connections).toBe(0);
  });

  test("lets nothing through if the service takes over 30 s", async () => {
    const helper = await slowTask();
    const { task, port } = await siteWith([auth], { others: [helperEntry([helper])] });
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    onTestFinished(() => void vi.useRealTimers());
    const answer = get(port);
    while (helper.waiting.length === 0) await sleep(5);
    vi.advanceTimersByTime(30_000);
    vi.useRealTimers();
    expect([(await answer).status, task.connections]).toEqual([503, 0]);
    await expectSoon(() => helper.sockets.size).toBe(0);
  });

  test("holds requests until the service is there, and never calls another stack's of the same full name", async () => {
    const [foreign, helper] = [await httpTask(), await httpTask()];
    const { edge, entry, port } = await siteWith([auth], { others: [helperEntry([foreign], { stack: "other" })] });
    const answer = get(port);
    await expectSoon(() => edge.proxy.report().held).toEqual({ shop_web: 1 });
    await edge.apply(entry, helperEntry([helper]));
    expect([(await answer).status, foreign.connections, helper.requests.length]).toEqual([200, 0, 1]);
  });

  test("a question counts for the service's drain, and ends when its client leaves", async () => {
    const helper = await slowTask();
    const { task, edge, entry, port } = await siteWith([auth], { others: [helperEntry([helper])] });
    const client = await connect(port, head("GET /"));
    await expectSoon(() => helper.waiting.length).toBe(1);
    await edge.apply(entry, helperEntry([]));
    expect(edge.proxy.report().inFlight).toEqual({ [helper.name]: { total: 1, streams: 0 } });
    client.socket.resetAndDestroy();
    await expectSoon(() => edge.proxy.report().inFlight).toEqual({});
    expect(task.connections).toBe(0);
  });
});

test("a middleware of another stack follows its definition, and closes the route while it has none", async () => {
  const definer = (middlewares, stack = "sso") =>
    service({ service: `${stack}_gate`, stack, sharedMiddlewares: [{ name: "gate", middlewares }] });
  const password = { kind: "basic-auth", realm: "r", users: content("ann:{SHA}qUqP5cyxm6YcTAhz05Hph5gvu9M=") };
  const { edge, entry, port } = await siteWith([{ kind: "shared", stack: "sso", name: "gate" }], {
    others: [definer([password])],
  });
  expect([(await get(port)).status, (await request(port, { auth: "ann:test" })).status]).toEqual([401, 200]);

  const helper = await httpTask((_request, response) => response.writeHead(418).end());
  const auth = { kind: "forward-auth", address: helperAddress() };
  await edge.apply(entry, definer([auth]), helperEntry([helper], { service: "sso_helper", stack: "sso" }));
  expect((await get(port)).status).toBe(418);

  for (let i = 0; i < 2; i++) await edge.apply(entry, definer([], "rival"));
  expect((await get(port)).status).toBe(503);
  expect(edge.logged).toEqual([expect.stringContaining("sso no longer defines the middleware gate")]);
});

test("a middleware of a newer Baton closes its route, and no other", async () => {
  const { task, edge, port } = await siteWith([]);
  await edge.route(routed([task]), { ...routed([task], { path: "/new" }), middlewares: [{ kind: "novel" }] });
  expect([(await get(port)).status, (await get(port, "/new")).status]).toEqual([200, 503]);
});

test("without Redis, passwords that were not saved close their route, and no other", async () => {
  const read = () => Promise.reject(new StoreUnavailableError("Redis is away.", "Start it."));
  const { proxy, ports } = startProxy({ store: { now: Date.now, vault: { read } } });
  const task = await httpTask();
  const routes = [routed([task]), routed([task], { path: "/admin", basicAuth: { realm: "r", users: content("x") } })];
  const table = new Map([["shop_web", service({ routes })]]);
  await expect(proxy.apply(table)).rejects.toThrow("Redis is away.");
  await proxy.apply(table, true);
  await proxy.listening();
  expect([(await get(ports.http)).status, (await get(ports.http, "/admin")).status]).toEqual([200, 503]);
});

import { describe, expect, test } from "vitest";
import { connect, connectHttp2, expectSoon, get, head, post, request, statuses, talk } from "../testing/clients.ts";
import { content, published, routed, service } from "../testing/edge.ts";
import { helperAddress, helperEntry, siteWith } from "../testing/site.ts";
import { httpTask, streamingTask } from "../testing/tasks.ts";
import { compilePattern, replaceAll } from "./patterns.ts";

const behindProxy = { env: { BATON_TRUSTED_PROXIES: "127.0.0.1" } };
const nobody = { kind: "allow", ranges: ["192.0.2.1"] };
const page = (from, to, text) => ({
  kind: "error-file",
  statuses: [{ from, to }],
  page: content(text),
  type: "text/html",
});

describe("headers", () => {
  const headers = {
    kind: "headers",
    request: [{ name: "X-Role", value: "guest" }],
    response: [
      { name: "Server", value: "" },
      { name: "X-Note", value: "café ☕" },
      { name: "Strict-Transport-Security", value: "max-age=5", httpsOnly: true },
    ],
  };

  test("are set and removed, in UTF-8, and HSTS is sent only over HTTPS", async () => {
    const answer = (_request, response) => response.writeHead(200, { server: "app", "x-note": "own" }).end();
    const { task, port, url } = await siteWith([headers], { answer, ...behindProxy });
    for (const { headers: got } of [await get(port, "/", { x_role: "admin" }), await connectHttp2(url).ask()]) {
      const note = Buffer.from(got["x-note"], "latin1").toString();
      expect([note, got.server, got["strict-transport-security"]]).toEqual(["café ☕", undefined, undefined]);
    }
    expect([task.requests[0].headers["x-role"], task.requests[0].headers.x_role]).toEqual(["guest", undefined]);
    expect((await get(port, "/", { "x-forwarded-proto": "https" })).headers["strict-transport-security"]).toBe(
      "max-age=5",
    );
  });

  test("are on a refusal only if their middleware comes first", async () => {
    const hasNote = async (middlewares) => "x-note" in (await get((await siteWith(middlewares)).port)).headers;
    expect([await hasNote([headers, nobody]), await hasNote([nobody, headers])]).toEqual([true, false]);
  });

  test("CORS names only allowed origins, and answers preflight requests itself", async () => {
    const preflight = [{ name: "Access-Control-Allow-Methods", value: "PUT" }];
    const cors = {
      kind: "cors",
      origins: ["http://a.test"],
      originPatterns: ["^http://b\\d\\.test$"],
      preflight,
      vary: true,
    };
    const { task, port } = await siteWith([cors]);
    const asking = { origin: "http://a.test", "access-control-request-method": "PUT" };
    expect((await request(port, { method: "OPTIONS", headers: asking })).headers).toMatchObject({
      "access-control-allow-origin": "http://a.test",
      "access-control-allow-methods": "PUT",
      vary: "Origin",
    });
    expect(task.requests).toEqual([]);
    const allowed = async (origin) => (await get(port, "/", { origin })).headers["access-control-allow-origin"];
    expect([await allowed("http://b1.test"), await allowed("http://c.test")]).toEqual(["http://b1.test", undefined]);
  });
});

describe("redirects", () => {
  // The first row is what Traefik 3.7 answers. The others follow Go's documentation of ReplaceAllString.
  test.each([
    ["a(?P<n>\\d)", "/a1/a2", "[$1|$1x|${1}x|$n|$$|$0|$9|$&|${|$]", "/[1||1x|1|$|a1||$&|${|$]/[2||2x|2|$|a2||$&|${|$]"],
    ["x*", "axxb", "-", "-a-b-"],
    ["(?i)^A(b)?[[:digit:]]\\z", "a1", "<$1$constructor>", "<>"],
  ])("%s in %s is replaced as Go does it", (pattern, text, replacement, expected) => {
    expect(replaceAll(compilePattern(pattern), text, replacement)).toBe(expected);
  });

  test("a pattern that would backtrack for ever does not, and a location stays one line", async () => {
    const redirect = (pattern, replacement) => ({ kind: "redirect", pattern, replacement, permanent: true });
    const { port } = await siteWith([redirect("/(a+)+$", "/"), redirect("/old", "/é\r\nX: y")]);
    expect((await get(port, `/${"a".repeat(200)}!`)).status).toBe(200);
    const headers = { host: "shop.test" };
    expect(await get(port, "/old", headers)).toMatchObject({
      status: 301,
      headers: { location: "http://shop.test/%C3%A9%0D%0AX:%20y" },
    });
    expect((await get(port, "/old".repeat(101))).status).toBe(414);
  });

  test.each([
    [{ permanent: false }, [302, 307], "https://shop.test:8443/a?b"],
    [{ permanent: true, port: 443 }, [301, 308], "https://shop.test/a?b"],
    [{ permanent: false, port: 4443 }, [302, 307], "https://shop.test:4443/a?b"],
  ])("to HTTPS honour %j", async (httpsRedirect, expected, location) => {
    const env = { BATON_HTTPS_PORT: "8443" };
    const own = await siteWith(undefined, { route: { plainHttp: "redirect", httpsRedirect }, env });
    for (const { port } of [own, await siteWith([{ kind: "https", ...httpsRedirect }], { env })]) {
      const read = await get(port, "/a?b", { host: "shop.test:8000" });
      expect([read.status, (await post(port)).status, read.headers.location]).toEqual([...expected, location]);
    }
  });
});

describe("error pages", () => {
  const failing = ({ url }, response) => {
    const type = url === "/api" ? "application/problem+json" : "text/plain";
    response
      .writeHead(url === "/fine" ? 200 : 500, { "content-type": type, etag: '"a"', "retry-after": "7" })
      .end("own");
  };

  test("a file replaces the task's errors and the edge's, but not an API's", async () => {
    const middlewares = [page(503, 503, "later"), page(500, 599, "sorry")];
    const { edge, port, url } = await siteWith(middlewares, { answer: failing });
    for (const answer of [await get(port), await connectHttp2(url).ask()]) {
      expect(answer).toMatchObject({
        status: 500,
        text: "sorry",
        headers: { "content-type": "text/html; charset=utf-8", "retry-after": "7" },
      });
      expect(answer.headers.etag).toBeUndefined();
    }
    expect([(await get(port, "/api")).text, (await get(port, "/fine")).text]).toEqual(["own", "own"]);
    const pipelined = await talk(port, head("HEAD /") + head("GET /") + head("GET /fine", "Connection: close"));
    expect([statuses(pipelined), pipelined.match(/sorry/g)]).toEqual([[500, 500, 200], ["sorry"]]);
    await edge.route(routed([], { middlewares }));
    expect(await get(port)).toMatchObject({ status: 503, text: "later" });
  });

  test("an endless error is not waited for", async () => {
    const task = await streamingTask((_request, response) => response.writeHead(500).write("x"));
    expect((await get((await siteWith([page(500, 500, "sorry")], { task })).port)).text).toBe("sorry");
    await expectSoon(() => task.sockets.size).toBe(0);
  });

  test("a service gives the page, and the status stays if it cannot", async () => {
    const helper = await httpTask((_request, response) => response.writeHead(200, { location: "/login" }).end("page"));
    const address = helperAddress("/{status}/{originalStatus}?rd={url}");
    const errors = { kind: "error-service", statuses: [{ from: 403, to: 403, becomes: 302 }], address };
    const { edge, entry, port } = await siteWith([errors, nobody], { others: [helperEntry([helper])] });
    expect(await get(port, "/a?b", { host: "shop.test" })).toMatchObject({
      status: 302,
      text: "page",
      headers: { location: "/login" },
    });
    expect(helper.requests[0].url).toBe("/302/403?rd=http%3A%2F%2Fshop.test%2Fa%3Fb");
    await edge.apply(entry, helperEntry([]));
    expect(await get(port)).toMatchObject({ status: 403, text: "Forbidden\n" });
  });
});

test("maintenance answers on routes and on open connections to ports, with the stack's page if it has one", async () => {
  const { task, edge, port } = await siteWith([]);
  const web = service({ routes: [routed([task])], ports: [published([task], { protocol: "http" })] });
  await edge.apply(web);
  const client = await connect(edge.port, head("GET /"));
  await client.received(task.name);

  await edge.apply({ ...web, maintenance: true });
  client.write(head("GET /"));
  await client.received("Down for maintenance");
  expect(await get(port)).toMatchObject({ status: 503, headers: { "retry-after": "60", "cache-control": "no-store" } });

  const withPage = (name, stack) =>
    service({ service: name, stack, routes: [routed([task], { host: name, middlewares: [page(500, 599, name)] })] });
  await edge.apply(withPage("other_web", "other"), { ...web, maintenance: true }, withPage("shop_blog", "shop"));
  expect([(await get(port)).text, (await get(edge.port)).text, task.requests.length]).toEqual([
    "shop_blog",
    "shop_blog",
    1,
  ]);
  expect((await get(port, "/", { host: "shop_blog" })).status).toBe(200);

  await edge.apply(web);
  expect([(await get(port)).status, (await get(edge.port)).status]).toEqual([200, 200]);
});

test("a route with no middleware has no stages", async () => {
  const { edge } = await siteWith(undefined, { route: { plainHttp: "redirect" } });
  expect(edge.proxy.router.find("shop.test", "/")).toMatchObject({ stages: undefined });
});

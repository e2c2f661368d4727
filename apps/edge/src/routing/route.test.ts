import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import bcrypt from "bcryptjs";
import { describe, expect, onTestFinished, test } from "vitest";
import { makeCertificate } from "../testing/certificates.ts";
import { get, post, request } from "../testing/clients.ts";
import { content, edgeFor, published, routed, service, startProxy } from "../testing/edge.ts";
import { httpTask } from "../testing/tasks.ts";

async function siteWith(routes, options = {}) {
  const task = await httpTask();
  const edge = startProxy(options);
  await edge.route(...routes.map((route) => routed([task], route)));
  return { task, edge, port: edge.ports.http };
}

test("an exact host comes before a wildcard and any host, and then the longest path wins", async () => {
  const rules = {
    any: {},
    wild: { host: "*.shop.test" },
    www: { host: "www.shop.test" },
    api: { host: "www.shop.test", path: "/api" },
    exact: { host: "www.shop.test", path: "/api", match: "exact" },
    text: { host: "www.shop.test", path: "/doc", match: "starts-with" },
    only: { host: "only.shop.test", path: "/one" },
  };
  const edge = startProxy();
  const entries = Object.entries(rules).map(async ([name, rule]) =>
    routed([await httpTask((_request, response) => response.end(name))], rule),
  );
  await edge.route(...(await Promise.all(entries)));
  const expected = {
    "other.test/": "any",
    "shop.test/": "any",
    "a.b.shop.test/": "any",
    "a.shop.test/api": "wild",
    "WWW.shop.test.:80/": "www",
    "www.shop.test/apiary": "www",
    "www.shop.test/api/": "api",
    "www.shop.test/api?x=/": "exact",
    "www.shop.test/docs": "text",
    "only.shop.test/one": "only",
    "only.shop.test/two": "wild",
  };
  for (const [url, name] of Object.entries(expected)) {
    const [host, path] = url.split(/(\/.*)/);
    expect((await get(edge.ports.http, path, { host })).text, url).toBe(name);
  }
});

test("a host with no route gets 404, and the shared ports open only while a route needs them", async () => {
  const { edge, port } = await siteWith([{ host: "shop.test" }]);
  expect((await get(port)).status).toBe(404);
  expect(edge.proxy.report().listeners).toEqual({ http: true });
  await edge.apply();
  await expect(get(port)).rejects.toThrow("ECONNREFUSED");
});

test("a port that passes between services is served by the newer one once it has a task", async () => {
  const [old, next] = [await httpTask(), await httpTask()];
  const edge = startProxy();
  const handOver = (tasks) =>
    edge.apply(
      service({ service: "shop_new", release: 2, expected: true, ports: [published(tasks)] }),
      service({ ports: [published([old])] }),
    );
  await handOver([]);
  expect((await get(edge.port)).text).toBe(old.name);
  await handOver([next]);
  expect((await get(edge.port)).text).toBe(next.name);
});

test("a prefix is stripped, and what is left cannot climb", async () => {
  const { task, port } = await siteWith([{ path: "/app", match: "starts-with", stripPrefixes: ["/app"] }]);
  for (const path of ["/app/a?b=/../c", "/app?b", "/app../x", "/%61pp/a"]) await get(port, path);
  expect(task.requests.map(({ url }) => url)).toEqual(["/a?b=/../c", "/?b", "/x", "/a"]);
  expect(task.requests[0].headers["x-forwarded-prefix"]).toBe("/app");
});

test("escapes that change no route reach the task as they came", async () => {
  const { task, port } = await siteWith([{}]);
  for (const path of ["/a%2fb/%7Ec//d;e", "/a/./b/../c"]) await get(port, path);
  expect(task.requests.map(({ url }) => url)).toEqual(["/a%2fb/%7Ec//d;e", "/a/c"]);
});

test("a pattern redirects", async () => {
  const { port } = await siteWith([
    { redirects: [{ pattern: "^http://www\\.(.*)", replacement: "http://$01", permanent: false }] },
  ]);
  expect(await get(port, "/a?b", { host: "www.shop.test" })).toMatchObject({
    status: 302,
    headers: { location: "http://shop.test/a?b" },
  });
  expect((await get(port, "/a", { host: "shop.test" })).status).toBe(200);
});

test("a sticky client stays with its task until that leaves", async () => {
  const tasks = [await httpTask(), await httpTask()];
  const edge = startProxy();
  await edge.route(routed(tasks, { stickyCookie: "pin" }));
  const first = await get(edge.ports.http);
  const cookie = `a=b; ${first.headers["set-cookie"][0].split(";")[0]}`;
  for (let i = 0; i < 4; i++) {
    const { text, headers } = await get(edge.ports.http, "/", { cookie });
    expect([text, headers["set-cookie"]]).toEqual([first.text, undefined]);
  }
  await edge.route(routed([tasks[1]], { stickyCookie: "pin" }));
  expect(await get(edge.ports.http, "/", { cookie })).toMatchObject({
    text: tasks[1].name,
    headers: { "set-cookie": [expect.stringContaining("pin=")] },
  });
});

test("a client stays with its task in each of two sticky services on one host", async () => {
  const edge = startProxy();
  const sticky = async (name, path) =>
    service({ service: name, routes: [routed([await httpTask(), await httpTask()], { path, stickyCookie: "pin" })] });
  await edge.apply(await sticky("shop_web", "/"), await sticky("shop_api", "/api"));
  const seen = new Set();
  let cookie = "";
  for (const path of ["/", "/api", "/", "/api", "/", "/api"]) {
    const { text, headers } = await get(edge.ports.http, path, { cookie });
    cookie = headers["set-cookie"]?.[0].split(";")[0] ?? cookie;
    seen.add(text);
  }
  expect(seen.size).toBe(2);
});

describe("passwords", () => {
  const password = "sé:cret";
  const users = [
    `bcrypt:${bcrypt.hashSync(password, 4).replace("$2b$", "$2y$")}`,
    `md5:${execFileSync("openssl", ["passwd", "-apr1", password], { encoding: "utf8" }).trim()}`,
    `sha:{SHA}${createHash("sha1").update(password).digest("base64")}`,
  ];
  const basicAuth = { users: content(users.join("\n")), realm: "shop", removeHeader: true, userHeader: "X-User" };
  const login = (text) => ({ authorization: `Basic ${Buffer.from(text).toString("base64")}`, x_user: "forged" });

  test.each(["bcrypt", "md5", "sha"])("only the right one passes, with a %s hash", async (user) => {
    const { task, port } = await siteWith([{ basicAuth }]);
    for (const headers of [{}, login(`${user}:wrong`), login(`nobody:${password}`), { authorization: "Basic !" }]) {
      expect(await get(port, "/", headers)).toMatchObject({
        status: 401,
        headers: { "www-authenticate": 'Basic realm="shop"' },
      });
    }
    await request(port, { method: "POST", body: "body", headers: login(`${user}:${password}`) });
    expect(
      task.requests.map(({ body, headers }) => [body, headers["x-user"], headers.x_user, headers.authorization]),
    ).toEqual([["body", user, undefined, undefined]]);
  });

  test("a route whose passwords cannot be read stays shut", async () => {
    const { edge, port } = await siteWith([{ basicAuth: { ...basicAuth, users: { blob: "0".repeat(64) } } }]);
    expect((await get(port, "/", login(`sha:${password}`))).status).toBe(503);
    expect(edge.logged.join()).toContain("A route of shop_web is closed");
  });
});

describe("TLS", () => {
  const tlsOf = ({ cert, key }) => ({ certificate: content(cert), key: content(key) });

  test("the certificate is chosen by name, and plain HTTP is redirected", async () => {
    const [own, wild] = [makeCertificate("shop.test"), makeCertificate("*.shop.test")];
    const routes = [
      { host: "shop.test", tls: tlsOf(own) },
      { host: "*.shop.test", tls: tlsOf(wild), plainHttp: "serve" },
    ];
    const { task, edge, port } = await siteWith(routes, { env: { BATON_HTTPS_PORT: "8443" } });
    const secure = (host, ca) => request(edge.ports.https, { secure: true, ca, headers: { host } });
    expect([(await secure("shop.test", own.cert)).status, (await secure("a.shop.test", wild.cert)).status]).toEqual([
      200, 200,
    ]);
    expect(task.requests[0].headers).toMatchObject({ "x-forwarded-proto": "https", "x-forwarded-port": "8443" });
    await expect(secure("other.test", own.cert)).rejects.toThrow(/handshake failure/);

    const headers = { host: "shop.test:8080" };
    expect(await get(port, "/a?b", headers)).toMatchObject({
      status: 301,
      headers: { location: "https://shop.test:8443/a?b" },
    });
    expect((await request(port, { method: "POST", headers })).status).toBe(308);
    expect((await get(port, "/", { host: "a.shop.test" })).status).toBe(200);
  });

  test("a new certificate is served at once, and a broken one harms no other host", async () => {
    const [first, second] = [makeCertificate("shop.test"), makeCertificate("shop.test")];
    const { task, edge } = await siteWith([{ host: "shop.test", tls: tlsOf(first) }]);
    await edge.route(
      routed([task], { host: "shop.test", tls: tlsOf(second) }),
      routed([task], { host: "bad.test", tls: tlsOf({ ...first, key: second.key }) }),
    );
    expect(
      (await request(edge.ports.https, { secure: true, ca: second.cert, headers: { host: "shop.test" } })).status,
    ).toBe(200);
    expect(edge.logged.join()).toContain("cannot be used");
  });

  test("a challenge is answered on both ports, since a proxy in front may redirect it", async () => {
    const order = { until: Infinity, challenge: { token: "token", answer: "proof" } };
    const store = { now: Date.now, certificates: { list: async () => new Map([["shop.test", { order }]]) } };
    const { edge, port } = await siteWith([{ host: "shop.test", tls: "auto" }], { store });
    const options = { path: "/.well-known/acme-challenge/token", headers: { host: "shop.test" } };
    expect((await request(port, options)).text).toBe("proof");
    expect((await request(edge.ports.https, { ...options, secure: true, rejectUnauthorized: false })).text).toBe(
      "proof",
    );
  });

  test("a route with no host serves clients that name none", async () => {
    const { edge } = await siteWith([{ tls: "self-signed" }]);
    expect((await request(edge.ports.https, { secure: true, rejectUnauthorized: false })).status).toBe(200);
  });
});

describe("what a task is told of the client", () => {
  const forwarded = {
    "X-Forwarded-For": "192.0.2.1, 198.51.100.7, 10.0.0.2",
    X_Forwarded_For: "x",
    "X-Forwarded-Proto": "https",
    "X-Real-IP": "x",
    Forwarded: "for=x",
  };
  const trusting = { env: { BATON_TRUSTED_PROXIES: "127.0.0.1, 10.0.0.0/8" } };

  test("a client's own forwarding headers are dropped", async () => {
    const { task, port } = await siteWith([{}], { env: { BATON_TRUSTED_PROXIES: "10.0.0.0/8" } });
    await get(port, "/", { ...forwarded, host: "shop.test" });
    expect(task.requests[0].headers).toEqual({
      host: "shop.test",
      "x-forwarded-for": "127.0.0.1",
      "x-forwarded-host": "shop.test",
      "x-forwarded-port": "80",
      "x-forwarded-proto": "http",
      "x-real-ip": "127.0.0.1",
      "x-request-id": expect.any(String),
    });
  });

  test("a trusted proxy is believed as far as the first address that is not one", async () => {
    const { task, port } = await siteWith([{ plainHttp: "redirect" }], trusting);
    await get(port, "/", { ...forwarded, host: "shop.test" });
    expect(task.requests[0].headers).toMatchObject({
      "x-forwarded-for": "192.0.2.1, 198.51.100.7, 10.0.0.2, 127.0.0.1",
      "x-real-ip": "198.51.100.7",
      "x-forwarded-proto": "https",
      "x-forwarded-port": "443",
    });
  });

  test("each request has an id: its own, if that is well formed", async () => {
    const task = await httpTask();
    const { port } = await edgeFor([task]);
    for (const id of ["abc-123", "a b", "a b"]) await get(port, "/", { "X-Request-Id": id });
    const ids = task.requests.map(({ headers }) => headers["x-request-id"]);
    expect([ids[0], new Set(ids).size, ids.includes("a b")]).toEqual(["abc-123", 3, false]);
  });
});

test("the access log has a line of JSON for each request, with no query", async () => {
  const folder = mkdtempSync(join(tmpdir(), "edge-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = join(folder, "access.log");
  const { task, edge, port } = await siteWith([{ path: "/a" }], { env: { BATON_ACCESS_LOG: file } });
  await get(port, "/a?token=secret");
  await post(port);
  await edge.proxy.close();
  expect(
    readFileSync(file, "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toMatchObject([
    {
      method: "GET",
      path: "/a",
      status: 200,
      client: "127.0.0.1",
      service: "shop_web",
      task: task.name,
      bytes: task.name.length,
    },
    { method: "POST", path: "/", status: 404, error: "no-route" },
  ]);
});

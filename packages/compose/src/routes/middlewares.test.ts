import { RE2JS } from "re2js";
import { describe, expect, test } from "vitest";
import { convert, refusal } from "../testing/project.ts";

const USER = "ann:{SHA}qUqP5cyxm6YcTAhz05Hph5gvu9M=";
const files = { "5xx.html": "sorry", "503.json": "{}", users: `# staff\r\n${USER}\r\n`, plain: "ann:hunter2" };
const helper = { service: "auth", port: 9091 };

describe("the keys of a route", () => {
  /** The keys are on line 8. */
  const routeWith = (keys, place = "host: a.test") =>
    convert({
      ...files,
      "compose.yaml": `services:
  auth: { image: app, container_name: sso, labels: [traefik.http.middlewares.gz.compress=true] }
  web:
    image: app
    x-baton:
      routes:
        - { port: 80, ${place},
            ${keys} }`,
    }).services.web.ingress.routes[0];

  test("make middlewares in one order, however they are written", () => {
    const route = routeWith(
      `strip_prefix: true, basic_auth: users, forward_auth: { address: "http://sso:9091?a", copy_headers: X-User },
      middlewares: [gz, sso/Gate], max_body_size: 1m, rate_limit: 5/m, allow: 10.0.0.0/8, hsts: 2d, compress: true,
      error_pages: { 5xx: 5xx.html, 503: 503.json, 401: "http://shop_auth:9091/{status}" }, headers: { Server: , X-N: 1 }`.replaceAll(
        "\n",
        "",
      ),
      "path: /app",
    );
    expect(route).toMatchObject({ basicAuth: { users: { data: btoa(USER) } }, stripPrefixes: ["/app"] });
    expect(route.middlewares).toEqual([
      { kind: "compress" },
      {
        kind: "headers",
        response: [
          { name: "Server", value: "" },
          { name: "X-N", value: "1" },
        ],
      },
      { kind: "headers", response: [{ name: "Strict-Transport-Security", value: "max-age=172800", httpsOnly: true }] },
      { kind: "error-service", statuses: [{ from: 401, to: 401 }], address: { ...helper, path: "/{status}" } },
      { kind: "error-file", statuses: [{ from: 503, to: 503 }], page: { data: btoa("{}") }, type: "application/json" },
      { kind: "error-file", statuses: [{ from: 500, to: 599 }], page: { data: btoa("sorry") }, type: "text/html" },
      { kind: "allow", ranges: ["10.0.0.0/8"] },
      { kind: "rate-limit", requests: 5, periodMs: 60_000, burst: 5 },
      { kind: "body-limit", bytes: 1 << 20 },
      { kind: "compress" },
      { kind: "shared", stack: "sso", name: "gate" },
      { kind: "forward-auth", address: { ...helper, path: "/?a" }, copyHeaders: ["X-User"] },
    ]);
  });

  test.each([
    ["allow: 10.0.0.1", true],
    ["forward_auth: 'http://auth'", true],
    ["middlewares: gate", true],
    ["basic_auth: users, request_headers: { Authorization: x }", true],
    ["basic_auth: { secret: staff }, compress: true, hsts: true", undefined],
  ])("with %s, whether an earlier edge must keep the route closed is %s", (keys, closed) => {
    expect(routeWith(keys).closed).toBe(closed);
  });

  test.each([
    ["host: www.a.test", "a.test", "http://www.a.test/x/y?z", "http://a.test/x/y?z"],
    ["host: www.a.test", "https://A.test:8443/", "http://www.a.test:80/x?z", "https://a.test:8443/x?z"],
    ["host: www.a.test", "a.test", "http://www.a.test:8080/x", "http://a.test:8080/x"],
    ["host: www.a.test", "https://a.test", "http://www.a.test:8080/x", "https://a.test/x"],
    ["path: /old", "/new", "http://[::1]:8080/old", "http://[::1]:8080/new"],
    ["path: /old", "/new", "https://a.test/old/x?z", "https://a.test/new/x?z"],
    ["path: /old", "/", "https://a.test/old?z", "https://a.test/?z"],
    ["path: /old", "b.test", "https://a.test/old", "https://b.test/old"],
    ["path: /a.b", "https://b.test/c", "https://a.test/a.b?z", "https://b.test/c?z"],
  ])("a route with %s and the redirect %s sends %s to %s", (place, to, url, expected) => {
    const [{ pattern, replacement, permanent }] = routeWith(`redirect: "${to}"`, place).middlewares;
    const groups = RE2JS.compile(pattern).matcher(url);
    expect([groups.matches(), permanent]).toEqual([true, true]);
    expect(replacement.replace(/\$\{(\d)\}/g, (_all, n) => groups.group(Number(n)) ?? "")).toBe(expected);
  });

  test.each([
    ["allow: [10.0.0.0/33]", "allow[0]: expected an address, or a range"],
    ["allow: []", "allow: expected at least one address"],
    ["rate_limit: 100", "rate_limit: expected a rate such as 100/s"],
    ["rate_limit: 0/s", "rate_limit.requests: expected a whole number above 0"],
    ["max_body_size: -1", "max_body_size: expected a size above 0"],
    ["hsts: always", "hsts: expected true, false or a duration"],
    ["compress: { encodings: [deflate] }", "compress.encodings[0]: expected zstd, br or gzip"],
    ['headers: { X-A: "a\\r\\nSet-Cookie: b" }', "headers.X-A: expected one line of text"],
    ["headers: { 'X A': b }", "headers.X A: expected letters"],
    ["request_headers: { Content-Length: 0 }", "request_headers.Content-Length: only the edge may set this header"],
    ["redirect: a.test", "redirect: it leads back to this route"],
    ["redirect: /app", "redirect: it leads back to this route"],
    ["redirect: 'ftp://b.test'", "redirect: expected a host, a path, or a URL"],
    ["redirect: { regex: '(?=a)', to: b }", "redirect.regex: invalid or unsupported Perl syntax"],
    ["redirect: { regex: 'a{1000}b{1000}c{1000}', to: b }", "redirect.regex: it is too complex"],
    ["basic_auth: plain", "basic_auth: expected a file of users as NAME:HASH"],
    ["basic_auth: { users: ['ann:hunter2'] }", "basic_auth.users: expected users as NAME:HASH"],
    ["basic_auth: { file: users, secret: staff }", 'basic_auth: expected one of "users", "file" and "secret"'],
    ["basic_auth: { file: users, realm: é }", "basic_auth: expected printable ASCII"],
    ["forward_auth: 'http://other.test/'", "forward_auth: expected an address such as http://SERVICE:PORT/PATH"],
    ["forward_auth: 'http://auth@other.test/'", "forward_auth: expected an address"],
    ["error_pages: { 302: 5xx.html }", "error_pages.302: expected a status from 400 to 599"],
    ["strip_prefix: true", 'strip_prefix: the route has no "path"'],
    ["middlewares: auth@file", 'middlewares: its middleware "auth@file" is not defined'],
  ])("%s is refused, with its line", (keys, message) => {
    const text = refusal(() => routeWith(keys));
    expect(text).toContain(`compose.yaml:8: services.web.x-baton.routes[0].${message}`);
    expect(text).not.toContain("hunter2");
  });
});

describe("Traefik's middlewares", () => {
  const prefixed = (labels) =>
    Object.entries(labels).map(([key, value]) => `traefik.http.${key}=${value.replaceAll("$", "$$$$")}`);
  const under = (prefix, options) =>
    Object.fromEntries(Object.entries(options).map(([key, value]) => [`${prefix}.${key}`, value]));
  function read(labels) {
    const own = { "routers.r.rule": "Host(`a.test`)", "routers.r.middlewares": "m", ...labels };
    const auth = { image: "app", labels: prefixed({ "services.pages.loadbalancer.server.port": "9091" }) };
    const { services, warnings } = convert(
      JSON.stringify({ services: { auth, web: { image: "app", expose: [80], labels: prefixed(own) } } }),
    );
    return { ...services.web.ingress, warnings: warnings.filter((text) => text.includes("services.web")).join("\n") };
  }
  const defining = (kind, options) => read(under(`middlewares.m.${kind}`, options));

  test.each([
    ["ratelimit", { average: "6", period: "60" }, [{ kind: "rate-limit", requests: 6, periodMs: 60_000, burst: 1 }]],
    ["ratelimit", { average: "0", burst: "5" }, undefined],
    [
      "ipWhiteList",
      { sourceRange: "10.0.0.0/8, ::1", "ipStrategy.depth": "2" },
      [{ kind: "allow", ranges: ["10.0.0.0/8", "::1"], client: { depth: 2 } }],
    ],
    ["retry", { attempts: "4", initialInterval: "100ms" }, undefined],
    ["buffering", { retryExpression: "IsNetworkError()" }, undefined],
    ["compress", { defaultEncoding: "gzip" }, [{ kind: "compress" }]],
    ["buffering", { maxRequestBodyBytes: "9", memRequestBodyBytes: "1" }, [{ kind: "body-limit", bytes: 9 }]],
    [
      "compress",
      { encodings: "gzip,br", excludedContentTypes: "Text/CSV; a=b" },
      [{ kind: "compress", encodings: ["gzip", "br"], excludedTypes: ["text/csv"] }],
    ],
    [
      "forwardAuth",
      {
        address: "http://auth:9091/api?rd=x",
        trustForwardHeader: "true",
        authResponseHeaders: "Remote-User,Remote-Name",
      },
      [
        {
          kind: "forward-auth",
          address: { ...helper, path: "/api?rd=x" },
          copyHeaders: ["Remote-User", "Remote-Name"],
        },
      ],
    ],
    [
      "errors",
      { status: "401-403", service: "pages", query: "/in?rd={url}", "statusRewrites.401": "302" },
      [
        {
          kind: "error-service",
          statuses: [
            { from: 401, to: 401, becomes: 302 },
            { from: 401, to: 403 },
          ],
          address: { ...helper, path: "/in?rd={url}" },
        },
      ],
    ],
    [
      "headers",
      {
        stsSeconds: "9",
        stsPreload: "true",
        frameDeny: "true",
        "customResponseHeaders.x-powered-by": "",
        accessControlAllowOriginList: "*",
      },
      [
        {
          kind: "headers",
          response: [
            { name: "X-Powered-By", value: "" },
            { name: "Strict-Transport-Security", value: "max-age=9; preload", httpsOnly: true },
            { name: "X-Frame-Options", value: "DENY" },
          ],
        },
        { kind: "cors", origins: ["*"], preflight: [{ name: "Access-Control-Max-Age", value: "0" }] },
      ],
    ],
  ])("%s with %j", (kind, options, expected) => {
    const { routes, warnings } = defining(kind, options);
    expect([routes.map(({ middlewares }) => middlewares), warnings]).toEqual([[expected], ""]);
  });

  test("redirectscheme is temporary unless it says otherwise, and keeps its port", () => {
    const redirectOf = (options) => defining("redirectscheme", { scheme: "https", ...options }).routes[0].httpsRedirect;
    expect([redirectOf({}), redirectOf({ permanent: "true", port: "8443" })]).toEqual([
      { permanent: false },
      { permanent: true, port: 8443 },
    ]);
  });

  test("a chain keeps its order, and only what needs no third stack is offered to others", () => {
    const { routes, sharedMiddlewares } = read({
      "middlewares.m.chain.middlewares": "users,gate@docker,gz",
      "middlewares.users.basicauth.users": USER,
      "middlewares.gz.compress": "true",
    });
    expect(routes[0].middlewares.map(({ kind }) => kind)).toEqual(["basic-auth", "shared", "compress"]);
    expect(sharedMiddlewares.map(({ name }) => name)).toEqual(["gz", "users"]);
  });

  test("another stack's middleware, which may only redirect, opens nothing that the HTTPS router does not", () => {
    const secure = { "routers.s.rule": "Host(`a.test`) && PathPrefix(`/public`)", "routers.s.tls.certresolver": "le" };
    expect(read(secure).routes.map(({ path, middlewares, closed }) => [path, middlewares, closed])).toEqual([
      ["/", undefined, true],
      ["/public", undefined, undefined],
    ]);
  });

  test.each([
    ["chain", { middlewares: "m,m" }, "a chain that contains itself"],
    ["ratelimit", { average: "many" }, 'has "many" as its average'],
    ["ipallowlist", { sourcerange: "10.0.0/8" }, "expected an address, or a range"],
    ["forwardauth", { address: "https://sso.test/" }, "whose host is a service of this stack"],
    ["forwardauth", { address: "http://auth", forwardBody: "true" }, 'the option "forwardauth.forwardbody"'],
    ["headers", { allowedHosts: "a.test" }, 'the option "headers.allowedhosts"'],
    ["headers", { "customRequestHeaders.Connection": "x" }, "only the edge may set this header"],
    ["errors", { status: "500", service: "none" }, "needs a service of this stack"],
    ["redirectregex", { regex: "(", replacement: "x" }, "missing closing )"],
  ])("a router is not published with %s and %j", (kind, options, reason) => {
    expect(defining(kind, options)).toEqual({ ports: [], routes: [], warnings: expect.stringContaining(reason) });
  });
});

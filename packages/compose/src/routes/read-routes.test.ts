import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { loadProject, toStackSpec } from "../index.ts";

const cwd = mkdtempSync(join(tmpdir(), "routes-"));
afterAll(() => rmSync(cwd, { recursive: true }));

function read(web, others = {}) {
  const text = JSON.stringify({ services: { web: { image: "app", ...web }, ...others } }).replaceAll("$", () => "$$");
  const project = loadProject({ cwd, env: {}, name: "shop", files: ["-"], stdin: Buffer.from(text) });
  const spec = toStackSpec(project);
  return { spec, routes: spec.services.web.ingress.routes, warnings: project.report.warnings.join("\n") };
}

describe("x-baton.routes", () => {
  const declare = (...routes) => read({ "x-baton": { routes } });
  const makePair = (name) => {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${name}.key`];
    execFileSync("openssl", ["req", "-x509", ...key, "-subj", `/CN=${name}`, "-out", `${name}.pem`], {
      cwd,
      stdio: "ignore",
    });
  };

  test("hosts and paths are written as a browser sends them", () => {
    expect(declare({ host: "Bücher.Example.", path: "/café/", port: 80, tls: "auto", sticky: true }).routes).toEqual([
      {
        host: "xn--bcher-kva.example",
        path: "/caf%C3%A9",
        match: "prefix",
        target: 80,
        protocol: "http",
        tls: "auto",
        stickyCookie: "baton_task",
      },
    ]);
  });

  test("the port and its protocol default to the service's only one", () => {
    const { routes } = read({
      ports: [{ target: 50051, app_protocol: "grpc" }],
      "x-baton": { routes: [{ host: "*.a.test" }] },
    });
    expect(routes).toMatchObject([{ host: "*.a.test", target: 50051, protocol: "h2c" }]);
  });

  test.each([
    [[{ host: "a.test:80", port: 80 }], "routes[0].host: expected a host name"],
    [[{ host: "https://a.test", port: 80 }], "routes[0].host: expected a host name"],
    [[{ path: "api", port: 80 }], "routes[0].path: expected a path"],
    [[{ path: "/a/../b", port: 80 }], "routes[0].path: expected a path"],
    [[{ host: "a.test" }], "routes[0].port: this key is required"],
    [[{ host: "*.a.test", port: 80, tls: "auto" }], '"auto" needs a "host" that is one name'],
    [[{ port: 80, sticky: "a b" }], "the name of a cookie"],
    [[{ port: 80 }, { path: "/", port: 81 }], "routes[1]: */ is routed twice"],
  ])("%j is refused", (routes, message) => {
    expect(() => declare(...routes)).toThrow(message);
  });

  test("a certificate and its key are read and checked against each other", () => {
    makePair("a.test");
    makePair("b.test");
    const withTls = (certificate, key, host = "a.test") => declare({ host, port: 80, tls: { certificate, key } });
    expect(withTls("a.test.pem", "a.test.key")).toMatchObject({
      warnings: "",
      routes: [{ tls: { key: { data: expect.any(String) } } }],
    });
    expect(withTls("a.test.pem", "a.test.key", "b.test").warnings).toContain("not for b.test");
    expect(withTls("a.test.pem", { secret: "key" }).routes[0].tls.key).toEqual({ secret: "key" });
    expect(() => withTls("a.test.pem", "b.test.key")).toThrow("the key is not the certificate's");
    expect(() => withTls("a.test.key", "a.test.key")).toThrow("both in PEM");
    expect(() => withTls("missing.pem", "a.test.key")).toThrow("tls.certificate");
  });
});

describe("Traefik labels", () => {
  const USER = "admin:$apr1$abcdefgh$0123456789012345678901";
  const prefixed = (labels) =>
    Object.fromEntries(Object.entries(labels).map(([key, value]) => [`traefik.http.${key}`, value]));
  const base = {
    "services.web.loadbalancer.server.port": "3000",
    "middlewares.auth.basicauth.users": USER,
    "middlewares.sso.forwardauth.address": "x",
  };
  const label = (labels, others) => read({ deploy: { labels: prefixed({ ...base, ...labels }) } }, others);
  const shown = ({ routes }) =>
    routes.map(
      ({ host = "", path, match, basicAuth, closed }) =>
        `${host}${path}${match === "exact" ? "$" : ""}${basicAuth ? " auth" : ""}${closed ? " closed" : ""}`,
    );

  test.each([
    ["Host(`A.test`)", ["a.test/"]],
    ['Host("a.test", "b.test")', ["a.test/", "b.test/"]],
    ["Host(`a.test`) && (Path(`/x`) || PathPrefix(`/y`))", ["a.test/x$", "a.test/y"]],
    ["Host(`a.test`) || Host(`b.test`) && Path(`/x`)", ["a.test/", "b.test/x$"]],
    ["PathPrefix(`/a`) && PathPrefix(`/a/b`)", ["/a/b"]],
  ])("the rule %s gives %j", (rule, expected) => {
    const result = label({ "routers.r.rule": rule });
    expect([shown(result), result.warnings]).toEqual([expected, ""]);
  });

  test("the usual pair of routers is one route, and its password hash is in no label", () => {
    const { routes, spec, warnings } = label(
      {
        "routers.plain.rule": "Host(`a.test`)",
        "routers.plain.entryPoints": "web",
        "routers.plain.middlewares": "up@swarm",
        "routers.secure.rule": "Host(`a.test`)",
        "routers.secure.tls.certResolver": "le",
        "routers.secure.middlewares": "www, auth, strip",
        "middlewares.www.redirectregex.regex": "^https://www\\.(.*)",
        "middlewares.www.redirectregex.replacement": "https://${1}",
        "middlewares.strip.stripprefix.prefixes": "/a,/b",
        "services.web.loadbalancer.sticky.cookie.name": "pin",
      },
      { other: { image: "app", labels: prefixed({ "middlewares.up.redirectscheme.scheme": "https" }) } },
    );
    expect(warnings).toBe("");
    expect(routes).toEqual([
      {
        host: "a.test",
        path: "/",
        match: "starts-with",
        target: 3000,
        protocol: "http",
        tls: "auto",
        plainHttp: "redirect",
        stickyCookie: "pin",
        httpsRedirect: { permanent: false },
        middlewares: [
          { kind: "redirect", pattern: "^https://www\\.(.*)", replacement: "https://${1}", permanent: false },
        ],
        basicAuth: { realm: "traefik", users: { data: btoa(USER) } },
        stripPrefixes: ["/a", "/b"],
      },
    ]);
    expect(JSON.stringify(spec)).not.toContain("apr1");
  });

  test("a router on both entry points serves both, with a self-signed certificate if it names no resolver", () => {
    const { routes, warnings } = label({
      "routers.r.rule": "Host(`a.test`)",
      "routers.r.entrypoints": "web,websecure",
    });
    expect(routes).toMatchObject([{ tls: "self-signed", plainHttp: "serve" }]);
    expect(warnings).toContain("self-signed");
  });

  test.each([
    [{ "routers.r.rule": "HostRegexp(`.*`)" }, 'its rule uses "HostRegexp"'],
    [{ "routers.r.rule": "Host(`a.test`) && ClientIP(`10.0.0.0/8`)" }, 'its rule uses "ClientIP"'],
    [{ "routers.r.rule": "Host(`a.test`) && !Path(`/x`)" }, 'its rule uses "!"'],
    [{ "routers.r.rule": "Path(`/{id}`)" }, "is not a plain path"],
    [{ "routers.r.rule": "Host(`a.test`" }, "its rule ends too soon"],
    [{ "routers.r.rule": "(".repeat(5000) }, "nested more than 32 deep"],
    [{ "routers.r.middlewares": "sso" }, "whose host is a service of this stack"],
    [{ "routers.r.middlewares": "p", "middlewares.p.plugin.x.y": "z" }, 'is of the kind "plugin"'],
    [{ "routers.r.middlewares": "auth@file" }, "is not defined by a label in this stack"],
    [{ "routers.r.middlewares": "auth", "middlewares.auth.basicauth.usersfile": "/users" }, "basicauth.usersfile"],
    [{ "routers.r.middlewares": "auth", "middlewares.auth.basicauth.users": "admin:plain" }, "NAME:HASH"],
    [{ "routers.r.middleware": "auth" }, 'the option "middleware"'],
    [{ "router.r.middlewares": "auth" }, "a label that names middlewares cannot be read"],
    [{ "routers.r.tls.options": "mtls@file" }, 'the option "tls.options"'],
    [{ "routers.r.entrypoints": "vpn" }, "may be a private one"],
    [{ "routers.r.service": "api@internal" }, "is not defined by this service's labels"],
    [{ "services.web.loadbalancer.server.scheme": "https" }, 'the scheme "https"'],
  ])("%j is not published", (labels, reason) => {
    const { routes, warnings } = label({ "routers.r.rule": "Host(`a.test`)", ...labels });
    expect(routes).toEqual([]);
    expect(warnings).toContain(reason);
  });

  test.each([
    ["Host(`a.test`) && PathPrefix(`/admin`)", "sso", ["a.test/", "a.test/admin closed"]],
    ["Host(`a.test`) && PathRegexp(`admin`)", "auth", ["a.test/ closed"]],
    ["PathPrefix(`/admin`)", "auth", ["/admin auth", "a.test/", "a.test/admin auth"]],
    ["Host(`b.test`)", "sso", ["a.test/"]],
  ])("an open router does not serve what %s protects with %s", (rule, middlewares, expected) => {
    const labels = {
      "routers.open.rule": "Host(`a.test`)",
      "routers.r.rule": rule,
      "routers.r.middlewares": middlewares,
    };
    expect(shown(label(labels))).toEqual(expected);
  });

  test.each([
    [{ middlewares: "auth" }, ["a.test/", "a.test/admin auth"]],
    [{ middlewares: "auth", entrypoints: "web" }, ["a.test/", "a.test/admin auth"]],
    [{ middlewares: "sso" }, ["a.test/", "a.test/admin closed"]],
    [{ middlewares: "auth", entrypoints: "port443" }, ["a.test/", "a.test/admin closed"]],
    [{ middlewares: "to-https@file", entrypoints: "web" }, ["a.test/", "a.test/admin"]],
    [{ middlewares: "to-https@file", rule: "Host(`a.test`)" }, ["a.test/"]],
  ])("beside an open HTTPS router, one with no tls and %j gives %j", (options, expected) => {
    const own = Object.entries({ rule: "Host(`a.test`) && PathPrefix(`/admin`)", ...options });
    const labels = Object.fromEntries(own.map(([key, value]) => [`routers.r.${key}`, value]));
    const open = { "routers.open.rule": "Host(`a.test`)", "routers.open.tls.certresolver": "le" };
    expect(shown(label({ ...open, ...labels }))).toEqual(expected);
  });

  test("an open router does not serve what a router in another service's labels protects", () => {
    const labels = prefixed({
      "routers.r.rule": "Host(`a.test`) && PathPrefix(`/admin`)",
      "routers.r.middlewares": "auth",
      "routers.r.service": "web@swarm",
    });
    const result = label({ "routers.open.rule": "Host(`a.test`)" }, { other: { image: "app", labels } });
    expect(shown(result)).toEqual(["a.test/", "a.test/admin closed"]);
    expect(result.warnings.match(/is not published/g)).toHaveLength(1);
  });

  test("priority decides between routers, not the longer path", () => {
    const labels = {
      "routers.open.rule": "PathPrefix(`/open`)",
      "routers.r.rule": "PathPrefix(`/`)",
      "routers.r.middlewares": "auth",
    };
    expect(shown(label(labels))).toEqual(["/ auth", "/open"]);
    expect(shown(label({ ...labels, "routers.r.priority": "100" }))).toEqual(["/ auth", "/open auth"]);
  });

  test("a redirect to HTTPS opens nothing that the HTTPS router does not", () => {
    const redirecting = {
      "routers.up.rule": "Host(`a.test`)",
      "routers.up.middlewares": "up",
      "middlewares.up.redirectscheme.scheme": "https",
    };
    const secure = { "routers.r.rule": "Host(`a.test`) && PathPrefix(`/public`)", "routers.r.tls.certresolver": "le" };
    expect(shown(label({ ...redirecting, ...secure }))).toEqual(["a.test/ closed", "a.test/public"]);
    expect(shown(label({ ...redirecting, ...secure, "routers.r.middlewares": "sso" }))).toEqual([
      "a.test/ closed",
      "a.test/public closed",
    ]);
  });

  test("labels are not read when disabled, beside x-baton.routes, or where the stack runs Traefik itself", () => {
    const labels = prefixed({ ...base, "routers.r.rule": "Host(`a.test`)" });
    expect(read({ labels }).routes).toHaveLength(1);
    expect(read({ labels: { ...labels, "traefik.enable": "false" } }).routes).toEqual([]);
    expect(read({ labels, "x-baton": { routes: [] } }).routes).toEqual([]);
    const own = read({ labels }, { proxy: { image: "traefik:v3", ports: ["80:80"] } });
    expect([own.routes, own.spec.services.web.template.labels]).toEqual([[], labels]);
    expect(own.warnings).toContain("left to it");
  });

  test("labels of Traefik 1 are named", () => {
    expect(read({ labels: { "traefik.frontend.rule": "Host:a.test" } }).warnings).toContain(
      "traefik.frontend.rule: nothing is published",
    );
  });
});

import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { get } from "../testing/clients.ts";
import { content, routed, startProxy } from "../testing/edge.ts";
import { httpTask } from "../testing/tasks.ts";

const passwordFor = (user) => ({
  users: content(`${user}:{SHA}${createHash("sha1").update("secret").digest("base64")}`),
  realm: "shop",
});
const basicAuth = passwordFor("ann");
const login = { authorization: `Basic ${btoa("ann:secret")}` };

/** Those of the paths that reach the task. */
async function passing(routes, paths, headers = {}) {
  const [task, edge] = [await httpTask(), startProxy()];
  await edge.route(...routes.map((route) => routed([task], route)));
  const answers = await Promise.all(paths.map((path) => get(edge.ports.http, path, headers)));
  return paths.filter((_, i) => answers[i].status === 200);
}

test.each([[{ basicAuth }], [{ closed: true }]])(
  "no spelling of a protected path reaches the task by an open route",
  async (protection) => {
    const protectedRoutes = [{ path: "/admin" }, { path: "/caf%C3%A9" }, { path: "/metrics", match: "exact" }];
    const paths = [
      "/admin",
      "/ADMIN",
      "/%61dmin",
      "/%2561dmin",
      "/x/../admin",
      "/x/%2e%2e/admin",
      "//admin",
      "//host/admin",
      "/x/..%2fadmin",
      "/x\\..\\admin",
      "/admin;x",
      "/;a%2fb/admin",
      "/x/..;/admin",
      "/admin#",
      "/admin%2fx",
      "/admin%2f..%2fx",
      "/x/..%2fadmin/a\\..\\..\\b",
      "http://a/admin",
      "//caf%c3%a9",
      "/metrics/",
    ];
    expect(await passing([{}, ...protectedRoutes.map((route) => ({ ...route, ...protection }))], paths)).toEqual([]);
  },
);

test("a stripped prefix opens no other way to a protected path", async () => {
  const app = { match: "starts-with", stripPrefixes: ["/app"] };
  const routes = [
    { ...app, path: "/app" },
    { ...app, path: "/app/admin", basicAuth },
  ];
  const paths = ["/app/shop", "/appadmin", "/app./admin", "/app../admin", "/app..%2fadmin", "/app/..%2fadmin"];
  expect(await passing(routes, paths)).toEqual(["/app/shop"]);
});

test.each(["ADMIN.test.:80", "admin%2etest", "admin.test..", "admin.test,x"])(
  "the host %s does not get around a password",
  async (host) => {
    expect(await passing([{}, { host: "admin.test", basicAuth }], ["/"], { host })).toEqual([]);
  },
);

test("one password does not open what another protects", async () => {
  const routes = [{ basicAuth }, { path: "/admin", basicAuth: passwordFor("bob") }];
  expect(await passing(routes, ["/shop", "/Admin", "//admin"], login)).toEqual(["/shop"]);
});

test("unusual paths that lead nowhere near a protected route pass", async () => {
  const routes = [
    { basicAuth },
    { path: "/Open" },
    { path: "/caf%C3%A9" },
    { path: "/up", match: "exact", stripPrefixes: ["/up"] },
  ];
  const open = ["/Open/A%2Fb;c//d", "/Open/a..b/.c", "/Open/x/../y", "/caf%C3%A9/x", "/up"];
  expect(await passing(routes, open)).toEqual(open);
  const elsewhere = ["/ADMIN", "/a%2f..%2fb"];
  expect(await passing([{}, { host: "other.test", path: "/admin", basicAuth }], elsewhere)).toEqual(elsewhere);
});

test("with the password, routes that share it pass under any spelling", async () => {
  const routes = [
    { path: "/admin", match: "exact", basicAuth },
    { path: "/admin/", match: "starts-with", basicAuth },
  ];
  const paths = ["/admin", "/admin/", "/admin/A%2Fb"];
  expect(await passing(routes, paths, login)).toEqual(paths);
});

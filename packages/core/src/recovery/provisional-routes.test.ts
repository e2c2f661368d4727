import { expect, test } from "vitest";
import { needsProvisionalRoutes, provisionalRoutes, backendsOf } from "./provisional-routes.ts";
import { mergeTables, replacesOwnRoutes, withSavedSettings } from "./route-table.ts";

const port = { published: 80, target: 3000 };
const table = (...targets: string[]): any => ({
  service: "shop_web",
  stack: "shop",
  generation: "g1",
  release: 1,
  ports: [
    { ...port, targets: targets.map((name) => ({ task: name.split("@")[0], node: name.split("@")[1] ?? "n1" })) },
  ],
  routes: [],
});
const task = (id, { slot = "1", target = 3000 } = {}): any => ({
  id,
  slot,
  service: "shop_web",
  stack: "shop",
  node: "n1",
  release: 2,
  ingress: { ports: [{ ...port, target }], routes: [] },
  endpoints: { [target]: { direct: { address: "10.0.0.9", port: target } } },
});
const seen = (running: string[], ...ready) => ({ node: { id: "n1", host: "h1" }, running: new Set(running), ready });
const idsOf = (routes) => backendsOf(routes).map((target) => target.task);

test("a node's gone tasks give way to its ready ones, each at its own port, and other nodes' stay", () => {
  const ready = [task("new", { target: 4000 }), task("trial", { slot: "canary-1" })];
  const routes = provisionalRoutes(table("old", "kept", "far@n2"), seen(["kept", "new", "trial", "booting"], ...ready));

  expect(idsOf(routes)).toEqual(["kept", "far", "new"]);
  expect(backendsOf(routes).at(-1)!.direct).toEqual({ address: "10.0.0.9", port: 4000, host: "h1" });
  expect(routes).toMatchObject({ generation: "g1", provisional: { gone: ["old"] } });
});

test("a service that was lost whole gets its ports from its containers", () => {
  expect(provisionalRoutes(undefined, seen(["new"], task("new")))).toMatchObject({ stack: "shop", ports: [port] });
  expect(provisionalRoutes(undefined, seen(["booting"]))).toBeUndefined();
});

test.each([
  [table("kept", "far@n2"), false],
  [table("kept", "old"), true],
  [table(), true],
  [undefined, true],
])("only routes that lead nowhere or to a gone task need correcting (%#)", (stored, expected) => {
  expect(needsProvisionalRoutes(stored, seen(["kept"]))).toBe(expected);
});

test.each([
  ["the rewound store's", table("old"), true],
  ["none", undefined, true],
  ["an earlier resync's", { ...table("other"), provisional: { gone: [] } }, true],
  ["those from before the loss", table("new", "newer"), false],
])("an edge whose routes are %s takes the resync's: %#", (_whose, own, expected) => {
  expect(replacesOwnRoutes(provisionalRoutes(table("old"), seen(["new"], task("new")))!, own)).toBe(expected);
  expect(replacesOwnRoutes(table("new"), own)).toBe(false);
});

test("an edge that takes the resync's tasks keeps its own middlewares and maintenance", () => {
  const route = (id, fields = {}) => ({ path: "/", match: "prefix", targets: [{ task: id }], ...fields });
  const middlewares = [{ kind: "allow", ranges: ["10.0.0.0/8"] }];
  const own = { ...table(), routes: [route("old", { middlewares })], maintenance: true };
  const stored = { ...table(), routes: [route("new")], provisional: { gone: ["old"] } };
  const merged = mergeTables(new Map([["shop_web", own]]), new Map([["shop_web", stored]]), "g2", false);
  expect(merged.get("shop_web")).toMatchObject({ routes: [route("new", { middlewares })], maintenance: true });
});

test("an edge that starts after lost writes keeps the access checks that it saved, but not the addresses", () => {
  const allow = [{ kind: "allow", ranges: ["192.0.2.1"] }];
  const tableWith = (fields, name, middlewares?) => {
    const routes = [{ path: "/", match: "prefix", middlewares, targets: [{ task: name }] }];
    return new Map([["shop_web", { ...table(), routes, ...fields }]]);
  };
  const saved = tableWith({ release: 2 }, "gone", allow);
  const routeAfter = (fields) => withSavedSettings(tableWith(fields, "found"), saved, "g2").get("shop_web")!.routes[0];

  expect(routeAfter({ generation: "" })).toMatchObject({ middlewares: allow, targets: [{ task: "found" }] });
  expect(routeAfter({ generation: "g2" })!.middlewares).toBeUndefined();
  expect(routeAfter({ release: 3 })!.middlewares).toBeUndefined();
});

import { describe, expect, test } from "vitest";
import { network, node, spec, volume } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";
import { servicesDownstream } from "./cycles.ts";
import { servicesCalledFrom } from "./eligibility.ts";
import { calledPort, redirectPrefix } from "./encoding.ts";

const member = (version = "v1", { template = {}, ...rest }: any = {}) =>
  spec(version, { template: { ...network, ...template }, ...rest });
const local = (name = "n1", more = {}) => node(name, { host: name.replace("n", "h"), ...more });
const callsOf = (world, short = "api") => world.routes.get(`shop_${short}`)?.calls;
const withVips = (world) => {
  world.tasks = world.tasks.map((task) => ({ ...task, vipBridges: ["shop_default"] }));
  return world.plan();
};

function calledFrom(world, name) {
  const state = {
    routes: [...world.routes.values()],
    claims: [...world.claims.values()],
    services: [...world.services.values()],
  };
  const from = world.nodes.find((one) => one.name === name);
  return servicesCalledFrom(from, state, [])
    .map(({ service }) => service)
    .toSorted();
}

describe("who gets a VIP", () => {
  test.each([
    ["a plain service", {}, true],
    ["one with no task", { replicas: 0 }, true],
    ["two writers of a volume", { replicas: 2, template: volume }, true],
    ["a database", { template: volume }, false],
    ["a job", { job: true }, false],
    ["dnsrr", { endpointMode: "dnsrr" }, false],
    ["a fixed address", { template: { networks: [{ name: "shop_default", address: "10.9.0.5" }] } }, false],
    ["a network with a driver of its own", { template: { networks: [{ name: "lan", driver: "macvlan" }] } }, false],
  ])("%s", (_what, settings, expected) => {
    const world = new World(local());
    world.deploy({ api: member("v1", settings) });
    expect(callsOf(world) !== undefined).toBe(expected);
  });

  test("it has the service's names and each network's aliases", () => {
    const networks = [{ name: "shop_a", aliases: ["inner"] }, { name: "shop_b" }];
    const world = new World(local()).run({ api: member("v1", { template: { networks } }) });
    expect(callsOf(world).networks.map(({ bridge, names }) => [bridge.name, names])).toEqual([
      ["shop_a", ["api", "shop_api", "inner"]],
      ["shop_b", ["api", "shop_api"]],
    ]);
  });

  test("a node of an overlay that turns out to be unable is not asked again", () => {
    const world = Object.assign(new World(local("n1", { overlay: true })), { hasOverlays: true }).run({
      api: member(),
    });
    expect(calledFrom(world, "n1")).toEqual(["shop_api"]);
    world.nodes[0].vipProblem = "nft is missing";
    expect(calledFrom(world, "n1")).toEqual([]);
  });

  test("on an overlay every node must be able, but a node that is added later takes no VIP away", () => {
    const open = (...nodes) => Object.assign(new World(...nodes), { hasOverlays: true });
    const remote = node("n2", { overlay: true });
    const stack = (version) => ({ api: member(version), web: member(version, { replicas: 2 }) });
    expect(callsOf(open(local("n1", { overlay: true }), remote).run(stack("v1")))).toBeUndefined();

    const world = open(local("n1", { overlay: true })).run(stack("v1"));
    world.nodes.push(remote);
    world.run({ ...stack("v2"), web: member("v2", { replicas: 4 }) });
    expect(callsOf(world).networks).toMatchObject([{ bridge: { name: "2_shop_default" }, overlay: "shop_default" }]);
    expect(calledFrom(world, "n2")).toEqual(["shop_api", "shop_web"]);
  });

  test("on bridges it is only where the stack runs, also for a service with no task", () => {
    const world = new World(local("n1"), local("n2")).run({ api: member("v1", { replicas: 0 }), web: member() });
    expect([calledFrom(world, "n1"), calledFrom(world, "n2")]).toEqual([["shop_api", "shop_web"], []]);
  });
});

describe("its backends", () => {
  const tasksIn = (world) => callsOf(world).backends.map(({ task }) => task);

  test("are the ready tasks alone, and none while a stop-first task is replaced", () => {
    const world = new World(local());
    world.deploy({ api: member() });
    expect(tasksIn(world.prepare().start())).toEqual([]);
    expect(tasksIn(world.settle())).toEqual([world.tasks[0]!.id]);
    world.deploy({ api: member("v2") });
    expect([tasksIn(world.prepare()), world.routes.get("shop_api")!.expected]).toEqual([[], true]);
  });

  test("a change to dnsrr replaces the tasks that have no name, and keeps the VIP until they are gone", () => {
    const world = withVips(new World(local()).run({ api: member() }));
    const [old] = world.tasks;
    world.deploy({ api: member("v1", { endpointMode: "dnsrr" }) });
    expect(tasksIn(world)).toEqual([old!.id]);
    expect(callsOf(world.settle())).toBeUndefined();
    expect(world.tasks.map(({ id }) => id)).not.toContain(old!.id);
  });

  test("a service that is pruned gives up its names at once, and its address after its last task", () => {
    const world = withVips(new World(local()).run({ api: member(), web: member() }));
    world.deploy({ web: member() }, { prune: true });
    expect(callsOf(world).networks).toMatchObject([{ names: [] }]);
    expect(callsOf(world.settle())).toBeUndefined();
  });
});

describe("a service with no port", () => {
  const stack = { api: member("v1", { autoscale: { idleMs: 1000 } }), web: member() };
  const idle = (world) => {
    world.edge.load = { shop_api: { mean: 0, burst: 0, since: 0, idleSince: 0 } };
    return world.plan().service("api").scaling.asleep;
  };

  test("sleeps only if a call would wake it", () => {
    expect(idle(withVips(new World(local()).run(stack)))).toBe(true);
    expect(idle(new World(local()).run(stack))).toBeUndefined();
    expect(idle(withVips(new World(local("n2")).run(stack)))).toBeUndefined();
  });

  test("is refused if no other service could call it", () => {
    expect(new World(local()).deploy({ api: stack.api })).toMatchObject({ outcome: "refused" });
  });
});

test.each([
  [local(), ["h1"], undefined],
  [local(), [], "n1: no edge runs on that host"],
  [node("n1"), ["h1"], "n1: Baton does not run on that host"],
  [local("n1", { vipProblem: "nft is missing" }), ["h1"], "n1: nft is missing"],
])("a plan says where calls do not pass an edge (%#)", (only, edgeHosts, cause) => {
  const world = Object.assign(new World(only), { edgeHosts });
  const { warnings } = world.deploy({ api: member(), web: member() }, { dryRun: true }) as any;
  expect(warnings.map((text) => /\((.*)\)/.exec(text)?.[1])).toEqual(cause ? [cause] : []);
});

test("the services downstream of one are found across edges", () => {
  const edges: any = [{ callers: { b: ["a"], d: ["c"] } }, { callers: { a: ["b"], e: ["b"] } }, {}];
  expect([servicesDownstream("a", edges), servicesDownstream("c", edges)]).toEqual([["a", "b", "e"], ["d"]]);
});

test("a redirected address gives the port back, for its own service alone", () => {
  const prefix = redirectPrefix("shop_api");
  expect(calledPort(prefix, `${prefix.join(".")}.31.144`)).toBe(8080);
  expect(calledPort(redirectPrefix("shop_db"), `${prefix.join(".")}.31.144`)).toBeUndefined();
  expect(calledPort(prefix, "10.0.0.1")).toBeUndefined();
});

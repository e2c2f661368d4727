import { describe, expect, test } from "vitest";
import { missingMiddlewares } from "../index.ts";
import { port, spec } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";

const using = (...middlewares) => spec("v1", { ingress: { routes: [{ host: "a.test", target: 80, middlewares }] } });
const gate = { kind: "shared", name: "gate" };
const defining = spec("v1", {
  ingress: { sharedMiddlewares: [{ name: "gate", middlewares: [{ kind: "compress" }] }] },
});
const tokenFor = (...stacks) => ({ token: "ci", stacks, confinement: { grants: [], reservedPorts: [] } });
const refused = (text) => ({ refusal: { message: expect.stringContaining(text) } });
const routeOf = (world) => world.routes.get("shop_web").routes[0];

function addStack(world, stack, given) {
  const service = new World().run({ web: given }).service();
  world.services.set(`${stack}_web`, { ...service, name: `${stack}_web`, stack });
  return world;
}

describe("a service that a middleware calls", () => {
  const web = using({ kind: "forward-auth", address: { service: "auth", port: 9091, path: "/" } });

  test("has its ready tasks in the routes, though it publishes nothing", () => {
    const world = new World();
    world.deploy({ web, auth: spec("v1", { ingress: { middlewarePorts: [22] } }) });
    expect(world.routes.get("shop_auth")).toMatchObject({
      expected: true,
      middlewarePorts: [{ target: 9091, targets: [] }],
    });
    expect(world.settle().routes.get("shop_auth")).toMatchObject({
      ports: [],
      routes: [],
      middlewarePorts: [{ targets: [{ published: { port: 9091 } }] }],
    });
  });

  test("keeps its port when either is deployed alone, and cannot be left out or pruned", () => {
    const world = new World();
    expect(world.deploy({ web })).toMatchObject(refused("calls the service auth"));
    world.run({ web, auth: spec("v1") });
    for (const services of [{ web }, { auth: spec("v1") }])
      expect(world.deploy(services)).toMatchObject({ outcome: "unchanged" });
    expect(world.deploy({ web }, { prune: true })).toMatchObject(refused("calls the service auth"));
  });
});

test("a change of middlewares replaces no task", () => {
  const world = new World().run({ web: using() });
  const before = world.tasks.map(({ id }) => id);
  world.run({ web: using({ kind: "allow", ranges: ["10.0.0.0/8"] }) });
  expect([world.tasks.map(({ id }) => id), routeOf(world).middlewares.length]).toEqual([before, 1]);
});

describe("a middleware of another stack", () => {
  const deploy = (world, reference, author?) =>
    world.ask({ kind: "deploy", spec: { services: { web: using(reference) } }, prune: false }, author);

  test("is bound to its stack, and stays so when another defines the same name", () => {
    const world = addStack(new World(), "sso", defining);
    expect(deploy(world, gate, tokenFor("shop", "sso")).warnings).toEqual([
      expect.stringContaining("gate of the stack sso"),
    ]);
    addStack(world.settle(), "rival", defining);
    expect(deploy(world, gate)).toMatchObject({ outcome: "unchanged", warnings: [] });
    expect(routeOf(world).middlewares).toEqual([{ ...gate, stack: "sso" }]);

    world.services.delete("sso_web");
    expect(missingMiddlewares(world.service().target.spec, [...world.services.values()])).toEqual(["sso/gate"]);
    expect(deploy(world, gate)).toMatchObject(refused("the stack sso does not define"));
    expect(deploy(world, { ...gate, stack: "rival" })).toMatchObject({ outcome: "accepted" });
  });

  test.each([
    ["the token may not see it", gate, tokenFor("shop"), "no stack that this token may see defines"],
    ["the token names a stack that it may not see", { ...gate, stack: "sso" }, tokenFor("shop"), "may not see"],
    ["two stacks define it", gate, undefined, "the stacks sso, rival all define"],
  ])("leaves a new route closed, and a served one as it is, if %s", (_name, reference, author, text) => {
    const world = addStack(addStack(new World(), "sso", defining), "rival", defining);
    expect(deploy(world, reference, author).warnings).toEqual([expect.stringContaining(text)]);
    expect([routeOf(world.settle()).closed, routeOf(world).middlewares]).toEqual([true, undefined]);
    world.run({ web: using() });
    expect(deploy(world, reference, author)).toMatchObject(refused(text));
  });

  test("is not removed without a warning, which names only what the token may see", () => {
    const world = addStack(new World().run({ web: defining }), "blog", using({ kind: "compress" }));
    const user = world.services.get("blog_web")!;
    world.services.set("blog_web", { ...user, target: { ...user.target, spec: using({ ...gate, stack: "shop" }) } });
    expect(world.routes.get("shop_web").sharedMiddlewares).toEqual(defining.ingress.sharedMiddlewares);
    expect(world.deploy({ web: spec("v1") }, { dryRun: true }).warnings).toEqual([
      expect.stringMatching(/^blog_web uses the middleware gate/),
    ]);
    expect(world.ask({ kind: "remove" }, tokenFor("shop")).warnings).toEqual([
      expect.stringMatching(/^A service of another stack uses/),
    ]);
  });
});

test.each([
  ["stack", true],
  ["service", undefined],
] as const)("maintenance of a %s outlasts a deploy, and for a service that it adds is %s", (scope, expected) => {
  const world = new World().run({ web: spec("v1", port) });
  world.services.set("shop_web", { ...world.service(), maintenance: { since: 0, scope } });
  const { warnings } = world.deploy({ web: spec("v2", port), blog: using() });
  expect(warnings).toContainEqual(expect.stringContaining("baton maintenance off shop"));
  expect([...world.settle().routes.values()].map(({ maintenance }) => maintenance)).toEqual([true, expected]);
});

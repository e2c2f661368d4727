import { describe, expect, test } from "vitest";
import { authorizeExec, type OwnedNames } from "../index.ts";
import { spec } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";
import { authorizeRelease } from "./authorize.ts";
import { ownedNamesAfter, isOwnName, refuseTakenNames } from "./ownership.ts";

const ci = (...grants: string[]) => ({ token: "ci", confinement: { grants, reservedPorts: [7700] } });
const deploy = (world, web, author = ci()) =>
  world.ask({ kind: "deploy", spec: { services: { web } }, prune: false }, author);
const forbidden = (text) => ({ refusal: { kind: "forbidden", message: expect.stringContaining(text) } });
const accepted = { outcome: "accepted" };
const privileged = spec("v1", { template: { options: { privileged: true } } });
const bind = (source) => spec("v1", { template: { mounts: [{ type: "bind", source, target: "/x" }] } });
const routed = (host?: string, path = "/") => spec("v1", { ingress: { routes: [{ host, path, target: 80 }] } });

test("a refusal names the grant and changes nothing, and a release names its token", () => {
  const world = new World();
  expect(deploy(world, privileged)).toMatchObject(forbidden("--allow privileged"));
  expect(world.stack).toBeUndefined();
  expect(deploy(world, privileged, ci("privileged"))).toMatchObject(accepted);
  expect(world.release.token).toBe("ci");
});

test("one refusal names what every service lacks, as words that a shell leaves alone", () => {
  const services = { web: bind("/srv/it's $(here)"), agent: privileged, other: privileged, fine: spec("v1") };
  const decision = new World().ask({ kind: "deploy", spec: { services }, prune: false }, ci());
  expect(decision).toMatchObject(forbidden("may not run shop_web, shop_agent, shop_other."));
  expect(decision).toMatchObject(forbidden(String.raw`: --allow 'bind:/srv/it'\''s $(here)' --allow privileged`));
});

test.each([
  ["a privileged service", privileged],
  ["a service with an external secret", spec("v1", { externalSecrets: ["bank_key"] })],
])("update and rollback do not give it %s", (_name, web) => {
  const world = new World().run({ web });
  expect(world.ask({ kind: "update", service: "web", image: "mine:1" }, ci())).toMatchObject(forbidden("--allow"));
  expect(deploy(world, spec("v2"))).toMatchObject(accepted);
  expect(world.settle().ask({ kind: "rollback" }, ci())).toMatchObject(forbidden("--allow"));
  expect(world.ask({ kind: "rollback" }, { token: "admin" })).toMatchObject(accepted);
});

test("an admin's other service in the stack does not stop it from deploying its own", () => {
  expect(deploy(new World().run({ agent: privileged }), spec("v1"))).toMatchObject(accepted);
});

test.each([
  ["bind:/srv/shop", "/srv/shop", true],
  ["bind:/srv/shop", "/srv/shop/link", false],
  ["bind:/srv/shop/*", "/srv/shop/media", true],
  ["bind:/srv/shop/*", "/srv/shop/../bank", false],
  ["bind:/srv/shop/*", "/srv/shop/{{.Service.Labels.up}}", false],
  ["bind:/srv/{{.Service.Labels.dir}}", "/srv/{{.Service.Labels.dir}}", false],
  ["bind:/srv/{{.Task.Slot}}", "/srv/{{.Task.Slot}}", true],
  ["volume:*", "/srv/shop", false],
])("%s and a bind of %s", (grant, source, isAllowed) => {
  expect(deploy(new World(), bind(source), ci(grant))).toMatchObject(isAllowed ? accepted : forbidden("bind:"));
});

test.each([22, 443, 6379, 7700])("port %i takes a grant", (published) => {
  const web = spec("v1", { ingress: { ports: [{ published, target: 80 }] } });
  expect(deploy(new World(), web)).toMatchObject(forbidden(`--allow port:${published}`));
  expect(deploy(new World(), web, ci(`port:${published}`))).toMatchObject(accepted);
});

test("a port clash tells a token neither the other stack's service nor its address", () => {
  const other = new World().run({ web: spec("v1") }).service();
  const ports = [{ hostIp: "10.1.2.3", published: 8080, target: 80 }];
  const target = { ...other.target, spec: spec("v1", { ingress: { ports } }) };
  const world = new World();
  world.services.set("bank_web", { ...other, name: "bank_web", stack: "bank", target });
  const message = "shop_web wants port 8080, which another stack has. Choose another, or ask an admin.";
  const port = [{ published: 8080, target: 80 }];
  for (const web of [{ ingress: { ports: port } }, { template: { hostPorts: port } }])
    expect(deploy(world, spec("v1", web), ci("port:*"))).toMatchObject({ refusal: { message } });
});

describe("routes", () => {
  function besideBank(host: string | undefined, world = new World()) {
    const other = new World().run({ web: routed(host) }).service();
    world.services.set("bank_web", { ...other, name: "bank_web", stack: "bank" });
    return world;
  }

  test.each([
    ["bank.test", "bank.test"],
    ["*.bank.test", "pay.bank.test"],
    [undefined, "shop.test"],
    ["bank.test", "*.test"],
    ["bank.test", undefined],
  ])("beside another stack's %s, %s takes a grant", (theirs, ours) => {
    expect(deploy(besideBank(theirs), routed(ours, "/login"))).toMatchObject(forbidden(`route:${ours ?? "*"}`));
    expect(deploy(besideBank(theirs), routed(ours, "/login"), ci(`route:${ours ?? "*"}`))).toMatchObject(accepted);
  });

  test("a clash names the other service only to a token that may see its stack", () => {
    const clash = (author) => deploy(besideBank("bank.test"), routed("bank.test"), author);
    const naming = (who) => ({ refusal: { message: expect.stringContaining(`bank.test/, which ${who} has.`) } });
    expect(clash({ ...ci("route:*"), stacks: ["shop"] })).toMatchObject(naming("another stack"));
    expect(clash({ ...ci("route:*"), stacks: ["shop", "bank"] })).toMatchObject(naming("bank_web"));
    expect(clash({ token: "admin" })).toMatchObject(naming("bank_web"));
  });

  test("a free host takes none, nor does one that the stack had before another's catch-all came", () => {
    expect(deploy(besideBank("bank.test"), routed("shop.test"))).toMatchObject(accepted);
    const world = besideBank(undefined, new World().run({ web: routed("shop.test") }));
    expect(deploy(world, routed("shop.test", "/new"))).toMatchObject(accepted);
  });
});

describe("names", () => {
  const using = (stack, source, external?: boolean): any => ({
    stack,
    services: { web: spec("v1", { template: { mounts: [{ type: "volume", source, target: "/d", external }] } }) },
  });
  const longer: OwnedNames[] = [ownedNamesAfter([], using("a_b", "a_b_data"))];
  const shorter: OwnedNames[] = [ownedNamesAfter([], using("a", "a_b_data"))];

  test("a does not reach the things of a_b, used yet or not", () => {
    expect(isOwnName(longer, "a", "volume", "a_db_data")).toBe(true);
    expect(isOwnName(longer, "a", "volume", "a_b_data")).toBe(false);
    expect(isOwnName(longer, "a", "network", "a_b_later")).toBe(false);
    expect(isOwnName(longer, "a", "service", "a_b_web")).toBe(false);
  });

  test("a_b does not reach what a had first, even when an admin deploys it", () => {
    expect(isOwnName(shorter, "a_b", "volume", "a_b_data")).toBe(false);
    expect(() => refuseTakenNames(shorter, using("a_b", "a_b_data"))).toThrow("belongs to the stack a.");
    expect(() => refuseTakenNames(shorter, using("a_b", "a_b_data"), ci())).toThrow("belongs to another stack.");
    expect(() => refuseTakenNames(shorter, using("a_b", "a_b_data", true))).not.toThrow();
  });

  test("a name that another stack's file chose is that stack's, though an admin may share it", () => {
    const all = [ownedNamesAfter([], using("monitoring", "grafana_data"))];
    expect(isOwnName(all, "grafana", "volume", "grafana_data")).toBe(false);
    expect(isOwnName(all, "monitoring", "volume", "grafana_data")).toBe(false);
    expect(() => refuseTakenNames(all, using("grafana", "grafana_data"))).not.toThrow();
    expect(() => refuseTakenNames(longer, using("backup", "a_b_data"))).not.toThrow();
  });

  test.each([
    ["a", "volume", "a_{{.Service.Labels.rest}}"],
    ["a", "volume", "a_b_db.1.0123456789"],
    ["0", "network", "0_shop"],
  ] as const)("%s does not own the %s %s", (stack, kind, name) => {
    expect(isOwnName([], stack, kind, name)).toBe(false);
  });
});

test("exec is judged by the container that it would run in", () => {
  const [task] = new World().run({ web: privileged }).tasks;
  expect(() => authorizeExec(ci(), task!, spec("v2"), [])).toThrow("--allow privileged");
  expect(() => authorizeExec(ci("privileged"), task!, spec("v2"), [])).not.toThrow();
});

test.each(["shop_data_1", "shop_data_{{.Task.Slot}}"])("%s, bound to a host path, is not reached by name", (source) => {
  const data = { type: "volume", source: "shop_data_1", target: "/data" };
  const bound = { ...data, source, driverOptions: { type: "none", o: "bind", device: "/srv" } };
  const { release } = new World().run({ web: spec("v1", { template: { mounts: [bound] } }) });
  const draft = { ...release, services: { web: spec("v2", { template: { mounts: [data] } }) } };
  const cluster = {
    services: [],
    otherReleases: [],
    ownedNames: [ownedNamesAfter([ownedNamesAfter([], release)], draft)],
  };
  const change: any = { author: ci(), request: { kind: "rollback" } };
  expect(() => authorizeRelease(change, draft, cluster)).toThrow("--allow drivers");
});

import { describe, expect, test } from "vitest";
import { type FoundNetwork, type Inventory, Network, networkDrift } from "../index.ts";
import { node, spec } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";

const vault = (more: Partial<FoundNetwork> = {}): FoundNetwork => ({
  name: "shop_vault",
  driver: "bridge",
  internal: false,
  options: { "com.docker.network.bridge.name": "br-1" },
  declaredOptions: [],
  subnets: [{ subnet: "10.5.0.0/24" }],
  stack: "shop",
  ...more,
});
const onNetwork = (settings = {}) => ({
  web: spec("v1", { template: { networks: [{ name: "shop_vault", ...settings }] } }),
});
const onVolume = (settings = {}) => ({
  web: spec("v1", { template: { mounts: [{ type: "volume", source: "shop_data", target: "/data", ...settings }] } }),
});
const withNetwork =
  (isUsed: boolean, more = {}) =>
  (): Inventory => ({ networks: [{ ...vault(more), isUsed }], volumes: [] });
const withVolume =
  (more = {}) =>
  (): Inventory => ({ networks: [], volumes: [{ name: "shop_data", driver: "local", options: {}, ...more }] });
const refusal = (text: string) => ({ outcome: "refused", refusal: { message: expect.stringContaining(text) } });
const warning = (text: string) => ({ warnings: expect.arrayContaining([expect.stringContaining(text)]) });

describe("networks", () => {
  test.each([
    [{}, {}, []],
    [{ internal: true }, {}, ["internal"]],
    [{}, { internal: true }, ["internal"]],
    [{}, { internal: true, driver: "macvlan", stack: undefined }, []],
    [{}, { driver: "overlay" }, []],
    [{}, { driver: "macvlan" }, ["driver"]],
    [{ driver: "acme/net" }, { driver: "acme/net:latest" }, []],
    [{ driverOptions: { encrypted: "true" } }, {}, ["driver_opts (encrypted)"]],
    [{}, { options: { mtu: "1400" }, declaredOptions: ["mtu"] }, ["driver_opts (mtu)"]],
    [{ subnet: "10.6.0.0/24" }, {}, ["subnet"]],
    [{ subnet: "10.5.0.0/24", gateway: "10.5.0.1" }, {}, []],
    [{ subnet: "10.5.0.0/24", gateway: "10.5.0.9" }, {}, ["gateway"]],
  ])("a file's %j and an engine's %j differ in %j", (wanted, found, settings) => {
    expect(networkDrift("shop", Network.parse({ name: "shop_vault", ...wanted }), vault(found))).toEqual(settings);
  });

  test("closing one that is in use is refused before any task is touched", () => {
    const world = new World().run(onNetwork());
    world.inventory = withNetwork(true);
    expect(world.deploy(onNetwork({ internal: true }))).toMatchObject(
      refusal("shop_vault on n1 differs from the file in internal"),
    );
    expect([world.release.number, world.show()]).toEqual([1, ["1 v1 ready"]]);
  });

  test("an unused one may change if it is the stack's own, and a rollback is checked like a deploy", () => {
    const world = new World().run(onNetwork());
    world.inventory = withNetwork(false, { stack: undefined });
    expect(world.deploy(onNetwork({ internal: true }))).toMatchObject(refusal("internal"));
    world.inventory = withNetwork(false);
    expect(world.run(onNetwork({ internal: true })).release).toMatchObject({ number: 2, state: "succeeded" });
    world.inventory = withNetwork(true, { internal: true });
    expect(() => world.preview({ kind: "rollback" })).toThrow("differs from release 1 in internal");
    expect(world.ask({ kind: "rollback" })).toMatchObject(refusal("differs from release 1 in internal"));
    world.inventory = withNetwork(false, { internal: true });
    expect(world.preview({ kind: "rollback" })).toMatchObject({ restores: 1 });
  });

  test("a difference that the stack already runs with is a warning", () => {
    const world = new World().run(onNetwork({ internal: true }));
    world.inventory = withNetwork(true);
    expect(world.deploy(onNetwork({ internal: true }))).toMatchObject(warning("differs from the file in internal"));
  });

  test("a change is refused while a node that may have the network is down", () => {
    const world = new World(node("n1"), node("n2")).run(onNetwork()).setNode("n2", { state: "unreachable" });
    expect(world.deploy(onNetwork({ internal: true }))).toMatchObject(refusal("n2, which may still have the old one"));
  });

  test("new labels are a warning", () => {
    const world = new World().run(onNetwork());
    expect(world.deploy(onNetwork({ labels: { team: "a" } }))).toMatchObject(warning("keeps its old labels"));
  });
});

describe("volumes", () => {
  const driverOptions = { type: "cifs", o: "password=hunter2" };

  test("one that a removed stack left is refused other options, whose values stay unsaid", () => {
    const world = new World();
    world.inventory = withVolume();
    const decision = world.deploy(onVolume({ driverOptions }));
    expect(decision).toMatchObject(refusal("shop_data on n1 differs from the file in driver_opts (o, type)"));
    expect(JSON.stringify(decision)).not.toContain("hunter2");
    expect(world.deploy(onVolume({ driver: "acme" }))).toMatchObject(refusal("in driver,"));
    expect(world.deploy(onVolume({ external: true }))).toMatchObject({ outcome: "accepted" });
  });

  test("dropping its options is refused", () => {
    const world = new World().run(onVolume({ driverOptions }));
    world.inventory = withVolume({ options: driverOptions });
    expect(world.deploy(onVolume())).toMatchObject(refusal("driver_opts"));
  });

  test("a name with placeholders is checked for each slot", () => {
    const world = new World();
    world.inventory = withVolume({ name: "shop_data-1" });
    const services = onVolume({ source: "shop_data-{{.Task.Slot}}", driverOptions });
    expect(world.deploy(services)).toMatchObject(refusal("shop_data-1"));
  });
});

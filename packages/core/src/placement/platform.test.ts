import { expect, test } from "vitest";
import { network, node, spec } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";
import { runsNatively } from "./platform.ts";

const machine = (name, arch) => node(name, { engine: { ...node(name).engine, arch } });
const mixed = () => new World(machine("n1", "aarch64"), machine("n2", "x86_64"));
const amd64 = { options: { platform: "linux/amd64" } };

test.each([
  ["x86_64", "linux/amd64/v2", true],
  ["x86_64", "linux/i386", true],
  ["x86_64", "linux", true],
  ["x86_64", "arm64", false],
  ["x86_64", "windows/amd64", false],
  ["aarch64", "Linux/ARM64/v8", true],
  ["aarch64", "linux/x86_64", false],
  ["aarch64", "linux/arm/v7", true],
  ["armv7l", "linux/arm/v6", true],
  ["armv7l", "linux/arm64", false],
  ["armv6l", "linux/arm", false],
])("%s runs %s: %s", (arch, platform, runs) => {
  expect(runsNatively(machine("n1", arch), platform)).toBe(runs);
});

test("replicas, a global service and a bridged group keep to the nodes of their platform", () => {
  const world = mixed().run({
    web: spec("v1", { replicas: 2, template: amd64 }),
    agent: spec("v1", { mode: "global", template: amd64 }),
    api: spec("v1", { template: network }),
    legacy: spec("v1", { template: { ...network, ...amd64 } }),
  });
  expect(world.tasks.map((task) => task.node)).toEqual(["n2", "n2", "n2", "n2", "n2"]);
  expect(world.release.state).toBe("succeeded");
});

test("with no node of its platform a task is left to emulation, and is not moved while it is ready", () => {
  const world = new World(machine("n1", "aarch64"));
  expect(world.deploy({ web: spec("v1", { template: amd64 }) }).warnings).toEqual([
    expect.stringContaining("emulates"),
  ]);
  world.settle().nodes.push(machine("n2", "x86_64"));
  expect(world.settle().nodesOf()).toEqual(["n1"]);
  expect(world.run({ web: spec("v2", { template: amd64 }) }).nodesOf()).toEqual(["n2"]);
});

test.each([
  ["/var/run/docker.sock", "n2"],
  ["/run/dbus", "n2"],
  ["/etc/localtime", "n2"],
  ["/sys/fs/cgroup/", "n2"],
  ["/run/media/disk", "n1"],
  ["/dev/sdb", "n1"],
  ["/system", "n1"],
])("a slot with a stored pin for %s is on %s after a drain", (source, expected) => {
  const world = mixed().run({ web: spec("v1", { template: { mounts: [{ type: "bind", source, target: "/x" }] } }) });
  world.pins = [{ service: "shop_web", slot: "1", node: "n1", data: [source] }];
  expect(world.setNode("n1", { availability: "drain" }).settle().nodesOf()).toEqual([expected]);
  expect(world.pins).toHaveLength(expected === "n1" ? 1 : 0);
});

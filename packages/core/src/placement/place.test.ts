import { expect, test } from "vitest";
import { fillPlaceholders } from "../index.ts";
import { node, spec } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";
import { unmetConstraint } from "./constraints.ts";

test.each([
  ["node.hostname", true, "N1", true],
  ["node.role", true, "manager", false],
  ["node.labels.zone", true, "a", true],
  ["node.labels.Zone", true, "a", false],
  ["node.labels.missing", false, "a", true],
  ["node.labels.constructor", true, "a", false],
  ["node.platform.arch", true, "amd64", true],
  ["node.platform.os", false, "linux", false],
  ["node.ip", true, "10.0.0.0/24", true],
  ["node.ip", true, "10.0.1.0/24", false],
])("%s equals(%s) %s is %s", (attribute, equals, value, holds) => {
  expect(unmetConstraint(node("n1", { labels: { zone: "a" } }), [{ attribute, equals, value }]) === undefined).toBe(
    holds,
  );
});

const zones = () =>
  new World(
    node("n1", { labels: { zone: "a" } }),
    node("n2", { labels: { zone: "a" } }),
    node("n3", { labels: { zone: "b" } }),
  );

test.each([
  ["by default over nodes", {}, ["n1", "n1", "n2", "n3"]],
  ["by a preference first", { spread: ["node.labels.zone"] }, ["n1", "n2", "n3", "n3"]],
])("replicas spread %s", (_, placement, expected) => {
  expect(
    zones()
      .run({ web: spec("v1", { replicas: 4, placement }) })
      .nodesOf()
      .toSorted(),
  ).toEqual(expected);
});

test.each([
  [{ placement: { maxPerNode: 1 } }, "already has 1 replica (max_replicas_per_node)"],
  [{ template: { hostPorts: [{ published: 53, target: 53, protocol: "udp" }] } }, "has a task on host port 53/udp"],
  [{ template: { reservations: { nanoCpus: 1.5e9 } } }, "has 0.5 CPUs unreserved, not 1.5"],
  [{ template: { reservations: { memoryBytes: 600 * 2 ** 20 } } }, "has 424 MiB of memory unreserved, not 600 MiB"],
])("a task with no room says why, node by node: %o", (rest, rejection) => {
  const world = zones().run({ web: spec("v1", { replicas: 3, ...rest }) });
  world.ask({ kind: "scale", replicas: { web: 4 } });
  expect(world.service().status.reasons).toEqual([
    `slot 4 has no node: n1 ${rejection}; n2 ${rejection}; n3 ${rejection}`,
  ]);
  expect(world.wait(600_000).service().rollout).toMatchObject({
    state: "failed",
    failure: expect.stringContaining(rejection),
  });
});

test("a stop-first replacement inherits its predecessor's reservation and place", () => {
  const big = (version) => ({ web: spec(version, { template: { reservations: { nanoCpus: 2e9 } } }) });
  const world = new World(node("n1"), node("n2")).setNode("n1", { availability: "drain" }).run(big("v1"));
  expect(world.setNode("n1", { availability: "active" }).run(big("v2")).nodesOf()).toEqual(["n2"]);
  expect(world.show()).toEqual(["1 v2 ready"]);
});

test("placeholders are filled in the host name, the environment and volume names", () => {
  const template = {
    options: { hostname: "{{.Node.Hostname}}-{{ .Task.Slot }}" },
    environment: { TIER: '{{index .Service.Labels "tier"}}', FORMAT: "{{.Message}}" },
    mounts: [{ type: "volume", source: "{{.Service.Name}}-{{.Task.Slot}}", target: "/data" }],
  };
  const [task] = new World().run({ web: spec("v1", { template }) }).tasks;
  expect(fillPlaceholders(task, node("n1"), { tier: "front" })).toMatchObject({
    options: { hostname: "n1-1" },
    environment: { TIER: "front", FORMAT: "{{.Message}}" },
    mounts: [{ source: "shop_web-1" }],
  });
});

import { expect, test } from "vitest";
import { containerName } from "../../index.ts";
import { node, port, spec, volume } from "../../testing/fixtures.ts";
import { World } from "../../testing/world.ts";

const twoNodes = () => new World(node("n1"), node("n2"));
const global = (version, rest = {}) => ({ web: spec(version, { mode: "global", ...port, ...rest }) });
const replicated = (version, replicas, rest = {}) => ({ web: spec(version, { replicas, ...port, ...rest }) });

test("a stop-first task exits before the global one on its node starts, and only after the other node serves", () => {
  const world = twoNodes().run(replicated("v1", 1));
  const name = containerName(world.tasks[0]);
  world.deploy(global("v2"));
  expect(world.prepare().show()).toEqual(["n1 v1 ready", "n1 v2 prepared", "n2 v2 starting"]);
  expect(containerName(world.tasksOf()[0])).toBe(name);
  expect(world.start().ready().prove().show()).toEqual(["n1 v1 leaving", "n1 v2 prepared", "n2 v2 ready"]);
  expect(world.settle().show()).toEqual(["n1 v2 ready", "n2 v2 ready"]);
  expect(world.release.state).toBe("succeeded");
});

test("global tasks become replicas one at a time, also with the same template", () => {
  const hostPort = { template: { hostPorts: [{ published: 53, target: 53, protocol: "udp" }] } };
  const world = twoNodes().run(global("v1", hostPort));
  const before = world.tasks.map(({ id }) => id);
  expect(world.deploy(replicated("v1", 2, hostPort))).toMatchObject({ outcome: "accepted" });
  expect(world.prepare().prepare().show()).toEqual(["1 v1 leaving", "1 v1 prepared", "2 v1 ready", "2 v1 prepared"]);
  expect(world.settle().show()).toEqual(["1 v1 ready", "2 v1 ready"]);
  expect(world.tasks.filter(({ id }) => before.includes(id))).toEqual([]);
  expect(Object.keys(world.service().slots)).toEqual(["1", "2"]);
});

test.each([
  ["more replicas than nodes", replicated("v1", 5), global("v2"), ["n1 v2 ready", "n2 v2 ready"]],
  ["fewer replicas than nodes", global("v1"), replicated("v2", 1), ["1 v2 ready"]],
  ["more replicas than before", global("v1"), replicated("v2", 3), ["1 v2 ready", "2 v2 ready", "3 v2 ready"]],
])("with %s, some task is routed at every moment", (_what, from, to, end) => {
  const world = twoNodes().run({ web: { ...from.web, update: { ...from.web.update, order: "start-first" } } });
  world.deploy({ web: { ...to.web, update: { ...to.web.update, order: "start-first" } } });
  for (let round = 0; round < 8; round++) {
    for (const step of ["prepare", "start", "ready", "prove", "remove"] as const) {
      world[step]();
      expect(world.tasks.filter(({ state, desired }) => state === "ready" && desired === "running")).not.toEqual([]);
    }
  }
  expect(world.show()).toEqual(end);
});

test("a failed change is rolled back, and a task that it never reached runs on", () => {
  const world = twoNodes().run(replicated("v1", 1));
  const [{ id }] = world.tasks;
  world.deploy(global("v2"));
  world.prepare().start().end("n2").settle();
  expect(world.release.state).toBe("rolled-back");
  expect(world.tasks).toMatchObject([{ id, slot: "1", createdInSlot: undefined }]);
});

test("a named volume stays with its node, and data that is named after a slot refuses the change", () => {
  const onSecond = { placement: { constraints: [{ attribute: "node.hostname", equals: true, value: "n2" }] } };
  const world = twoNodes().run(global("v1", { template: volume, ...onSecond }));
  expect(world.run(replicated("v2", 1, { template: volume })).nodesOf()).toEqual(["n2"]);

  world.tasks = world.tasks.map((task) => ({ ...task, anonymousVolumes: ["shop_web.1.0123456789"] }));
  expect(world.plan().deploy(global("v3", { template: volume }))).toMatchObject({
    refusal: { details: { code: "mode-changed" } },
  });
});

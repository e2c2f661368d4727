import { expect, test } from "vitest";
import { node, spec, volume } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";

/** A deploy of the same file to a rewound store, whose one task has these fields. */
function redeployed(record, rest = {}) {
  const file = { web: spec("v1", rest) };
  const world = new World().run(file);
  world.tasks = world.tasks.map((task) => ({ ...task, proven: undefined, ...record }));
  world.generation = "g2";
  world.setNode("n1", { surveyed: "g2" }).deploy(file);
  return world;
}

const exit = (world) => ({ kind: "exited", exitCode: 1, message: "exited with code 1", at: world.now });

test.each([
  ["starting", {}],
  ["running", {}],
  ["ready", {}],
  ["ready", { restart: { condition: "none" } }],
])("a %s task with %o that is found dead is replaced, and fails no deploy", (state, rest) => {
  const world = redeployed({ state }, rest);
  expect(
    world
      .adopt(() => ({ ending: exit(world) }))
      .settle()
      .show(),
  ).toEqual(["1 v1 ready"]);
  expect(world.release.state).toBe("succeeded");
});

test.each([
  ["gets ready", "succeeded", (world) => world.settle()],
  ["dies too", "failed", (world) => world.remove().prepare().start().end("1")],
])(
  "a task that is found running and then dies is replaced, and if its successor %s the release has %s",
  (_, state, act) => {
    expect(act(redeployed({ state: "running" }).adopt().wait(1).end("1")).release.state).toBe(state);
  },
);

test.each([{ job: true }, { restart: { condition: "none" }, ingress: {} }])(
  "a one-shot with %o that is found running and then fails is not run again",
  (rest) => {
    const world = redeployed({ state: "running" }, rest).adopt().wait(1).end("1");
    expect(world.release.state).toBe("failed");
    expect(world.remove().show()).toEqual([]);
  },
);

test.each(["draining", "stopping", "removed"])("a task that was %s does not keep its service waiting", (state) => {
  const world = redeployed({ state, desired: "stopped" }).adopt();
  expect(world.service().status.adopting).toBeUndefined();
  expect(world.settle().release.state).toBe("succeeded");
});

test.each([
  [{ template: volume }, []],
  [{ onNodeLoss: "wait" }, []],
  [{}, ["n1"]],
])("while a lost node has not listed its containers, a new slot with %o runs on %o", (rest, nodes) => {
  const world = new World(node("n1"), node("n2", { state: "lost", surveyed: undefined }));
  expect(world.run({ web: spec("v1", rest) }).nodesOf()).toEqual(nodes);
  expect(world.setNode("n2", { state: "ready" }).nodesOf()).toEqual(nodes);
  expect(world.setNode("n2", { surveyed: "g1" }).nodesOf()).toEqual(["n1"]);
});

test.each([
  ["gets ready", "succeeded", (world) => world.settle()],
  ["hangs too", "failed", (world) => world.remove().prepare().start().wait(600_000)],
])("a task that is found hung is replaced, and if its successor %s the release has %s", (_, state, act) => {
  expect(act(redeployed({ state: "running" }).adopt().wait(600_000)).release.state).toBe(state);
});

test("a stack that is not found may be on a node that has not listed its containers", () => {
  const world = new World(node("n1"), node("n2", { state: "unreachable", surveyed: undefined }));
  expect(world.ask({ kind: "remove" })).toMatchObject({ refusal: { message: expect.stringContaining("is on n2") } });
});

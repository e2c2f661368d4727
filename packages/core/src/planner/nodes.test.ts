import { describe, expect, test } from "vitest";
import { nodeState } from "../index.ts";
import { network, node, port, spec, volume } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";

const threeNodes = () => new World(node("n1"), node("n2"), node("n3"));
const reasons = (world, short = "web") => world.service(short).status.reasons.join("\n");

describe("global mode", () => {
  const global = (version, rest = {}) => ({ web: spec(version, { mode: "global", ...rest }) });

  test("a node change in mid-update takes down no second task", () => {
    const world = threeNodes().run(global("v1"));
    world.deploy(global("v2"));
    world.prepare().remove().start().prepare();
    for (const name of ["n1", "n2", "n3"]) world.setNode(name, { labels: { rack: "a" } });
    expect(world.show()).toEqual(["n1 v2 starting", "n2 v1 ready", "n2 v2 prepared", "n3 v1 ready"]);
  });

  test("tasks on nodes that no longer fit leave one at a time", () => {
    const world = threeNodes().run(
      global("v1", { placement: { constraints: [{ attribute: "node.labels.off", equals: false, value: "yes" }] } }),
    );
    world.setNode("n1", { labels: { off: "yes" } }).setNode("n2", { availability: "drain" });
    expect(world.show()).toEqual(["n1 v1 leaving", "n2 v1 ready", "n3 v1 ready"]);
    expect(world.remove().show()).toEqual(["n2 v1 leaving", "n3 v1 ready"]);
  });

  test("an update goes round a lost node, which catches up when it returns", () => {
    const world = threeNodes().run(global("v1")).setNode("n3", { state: "lost" }).run(global("v2"));
    expect(world.release.state).toBe("succeeded");
    expect(world.setNode("n3", { state: "ready" }).settle().show()).toEqual([
      "n1 v2 ready",
      "n2 v2 ready",
      "n3 v2 ready",
    ]);
  });
});

describe("drain", () => {
  test("tasks move within the budget", () => {
    const world = new World().run({ web: spec("v1", { replicas: 2 }) });
    world.nodes.push(node("n2"));
    expect(world.plan().nodesOf()).toEqual(["n1", "n1"]);
    world.setNode("n1", { availability: "drain" }).prepare().prepare();
    expect(world.show()).toEqual(["1 v1 leaving", "1 v1 prepared", "2 v1 ready", "2 v1 prepared"]);
    expect(world.settle().nodesOf()).toEqual(["n2", "n2"]);
  });

  test("with no room the task stays, and says why", () => {
    const world = new World().run({ web: spec("v1") }).setNode("n1", { availability: "drain" });
    expect(world.settle().show()).toEqual(["1 v1 ready"]);
    expect(reasons(world)).toBe("slot 1 has no node: n1 is drained");
  });

  test("a task stays with its data", () => {
    const world = threeNodes()
      .run({ web: spec("v1", { template: volume }) })
      .setNode("n1", { availability: "drain" });
    expect(world.settle().nodesOf()).toEqual(["n1"]);
    expect(reasons(world)).toContain("drained but has data");
  });
});

describe("a lost node", () => {
  test("its task is replaced, is not routed again, and is stopped on its return", () => {
    const world = threeNodes()
      .run({ web: spec("v1", { replicas: 2, ...port }) })
      .setNode("n1", { state: "lost" })
      .settle();
    expect(world.show()).toEqual(["1 v1 leaving", "1 v1 ready", "2 v1 ready"]);
    world.setNode("n1", { state: "ready" });
    expect(world.routes.get("shop_web").ports[0].targets.map((target) => target.node)).toEqual(["n3", "n2"]);
    expect(world.remove().nodesOf()).toEqual(["n3", "n2"]);
  });

  test.each([
    ["on_node_loss: wait", { onNodeLoss: "wait" }],
    ["has its data", { template: volume }],
  ])("no second copy runs where it %s, until the node is removed", (cause, rest) => {
    const world = threeNodes()
      .run({ web: spec("v1", { ...port, ...rest }) })
      .setNode("n1", { state: "lost" })
      .settle();
    expect(world.nodesOf()).toEqual(["n1"]);
    expect(reasons(world)).toContain(cause);
    expect(world.routes.get("shop_web").ports[0].targets).toHaveLength(1);
    world.nodes.shift();
    world.pins = [];
    expect(world.settle().nodesOf()).toEqual(["n2"]);
  });

  test("the first node to return from a general outage does not take over the others' tasks", () => {
    const world = threeNodes().run({ web: spec("v1", { replicas: 3 }) });
    world.nodes = world.nodes.map((one) => ({ ...one, state: "lost" }));
    expect(world.setNode("n1", { state: "ready", returnedAt: world.now }).nodesOf()).toEqual(["n1", "n2", "n3"]);
    expect(world.wait(5000).tasksOf()).toHaveLength(5);
  });

  test.each([
    ["ready", { byWorker: 99_000 }, "ready"],
    ["ready", { byWorker: 90_000 }, "unreachable"],
    ["unreachable", { byWorker: 85_000 }, "lost"],
    ["unreachable", { byWorker: 50_000, byEdge: 99_000 }, "unreachable"],
    ["ready", { byWorker: 50_000, since: 99_000 }, "ready"],
    ["lost", { byWorker: 50_000, since: 99_000 }, "lost"],
    ["lost", { byWorker: 99_000 }, "ready"],
  ])("a node that was %s and has the lastSeen %o is %s", (before, lastSeen, after) => {
    expect(nodeState(before, { since: 0, ...lastSeen }, 100_000)).toBe(after);
  });
});

describe("data", () => {
  test("a pin outlives rm", () => {
    const world = threeNodes()
      .setNode("n1", { availability: "drain" })
      .run({ web: spec("v1", { template: volume }) });
    world.setNode("n1", { availability: "active" }).ask({ kind: "remove" });
    world.remove().stack = undefined;
    expect(world.run({ web: spec("v2", { template: volume }) }).nodesOf()).toEqual(["n2"]);
  });

  test("services that share a volume share its node", () => {
    const world = threeNodes().run({ db: spec("v1", { template: volume }), backup: spec("v1", { template: volume }) });
    expect(world.nodesOf("backup")).toEqual(world.nodesOf("db"));
  });

  test("a task that never started leaves no pin", () => {
    const world = threeNodes();
    world.deploy({ web: spec("v1", { template: volume }) });
    world.ask({ kind: "scale", replicas: { web: 0 } });
    expect(world.pins).toEqual([]);
  });
});

describe("bridge networks", () => {
  const pair = { web: spec("v1", { replicas: 2, template: network }), api: spec("v1", { template: network }) };

  test("services that share one stay together, also through a drain", () => {
    const world = new World(...["n1", "n2", "n3"].map((name) => node(name, { host: name })));
    expect(world.deploy(pair)).toMatchObject({ warnings: [expect.stringContaining("kept on one node")] });
    expect([...world.settle().nodesOf(), ...world.nodesOf("api")]).toEqual(["n1", "n1", "n1"]);
    world.setNode("n1", { availability: "drain" }).settle();
    expect([...world.nodesOf(), ...world.nodesOf("api")]).toEqual(["n2", "n2", "n2"]);
  });

  test("with overlays they spread", () => {
    const world = new World(node("n1", { overlay: true }), node("n2", { overlay: true }));
    world.hasOverlays = true;
    expect(world.run(pair).nodesOf().toSorted()).toEqual(["n1", "n2"]);
  });
});

describe("a store that lost writes", () => {
  test("nothing is started or stopped until a deploy, which keeps what matches", () => {
    const world = new World().run({ web: spec("v1", { replicas: 2 }) });
    const ids = world.tasksOf().map(({ id }) => id);
    world.generation = "g2";
    expect(
      world
        .setNode("n1", { surveyed: "g2", availability: "drain" })
        .end("1")
        .tasks.map(({ desired }) => desired),
    ).toEqual(["running", "running"]);
    expect(world.ask({ kind: "scale", replicas: { web: 1 } })).toMatchObject({ outcome: "refused" });
    world.setNode("n1", { availability: "active" }).deploy({ web: spec("v1", { replicas: 2 }) });
    expect(
      world
        .adopt()
        .settle()
        .tasksOf()
        .map(({ id }) => ids.includes(id)),
    ).toEqual([false, true]);
  });

  test("a deploy to an empty store adopts containers by their labels, with their count", () => {
    const { tasks } = new World().run({ web: spec("v1", { replicas: 3 }) });
    const world = new World(node("n1", { orphans: tasks }));
    world.deploy({ web: spec("v1") });
    expect(
      world
        .adopt()
        .tasksOf()
        .map(({ id }) => id),
    ).toEqual(tasks.map(({ id }) => id));
    expect(world.release).toMatchObject({ number: 2, state: "succeeded" });
  });
});

import { describe, expect, test } from "vitest";
import { port, spec } from "../../testing/fixtures.ts";
import { World } from "../../testing/world.ts";

const web = (version, replicas, update = {}, rest = {}) => ({
  web: spec(version, { replicas, update, ...port, ...rest }),
});
const routed = (world) => world.routes.get("shop_web").ports[0].targets.length;

function updating(replicas, update = {}, rest = {}) {
  const world = new World().run(web("v1", replicas, update, rest));
  world.deploy(web("v2", replicas, update, rest));
  return world;
}

test("a task is routed when it is ready, and not when it has merely started", () => {
  const world = new World();
  world.deploy(web("v1", 1));
  expect(routed(world.prepare().start())).toBe(0);
  expect(world.routes.get("shop_web").expected).toBe(true);
  expect(routed(world.ready())).toBe(1);
});

describe("stop-first", () => {
  test("the old task is untouched until its replacement is prepared", () => {
    const world = updating(1);
    expect(world.wait(60_000).show()).toEqual(["1 v1 ready", "1 v2 pending"]);
    expect(world.prepare().show()).toEqual(["1 v1 leaving", "1 v2 prepared"]);
    expect(routed(world)).toBe(0);
  });

  test("the new task starts when the old one is removed, however long that takes", () => {
    const world = updating(1, {}, { template: { stopGraceMs: 3_600_000 } }).prepare();
    expect(world.wait(3_000_000).show()).toEqual(["1 v1 leaving", "1 v2 prepared"]);
    expect(world.release.state).toBe("rolling");
    expect(world.remove().show()).toEqual(["1 v2 starting"]);
  });

  test.each([
    [1, 1],
    [2, 2],
    [0, 4],
  ])("parallelism %i takes down %i of 4", (parallelism, down) => {
    const world = updating(4, { parallelism }).prepare().prepare().prepare();
    expect(world.show().filter((line) => line.endsWith("leaving"))).toHaveLength(down);
  });

  test("the window slides: one slot's finishing frees one turn", () => {
    const world = updating(4, { parallelism: 2 }).prepare().prepare().remove().start().ready("2");
    expect(world.show()).toEqual([
      "1 v2 starting",
      "2 v2 ready",
      "3 v1 leaving",
      "3 v2 prepared",
      "4 v1 ready",
      "4 v2 prepared",
    ]);
  });

  test("a crashed slot uses up the budget, and is filled once", () => {
    const world = updating(3).end("3").prepare().remove();
    expect(world.show()).toEqual(["1 v1 ready", "1 v2 prepared", "2 v1 ready", "3 v2 starting"]);
  });

  test("delay follows each slot", () => {
    const world = updating(3, { delayMs: 10_000 }).prepare().remove().boot();
    expect(world.wait(9999).show()).toContain("2 v1 ready");
    expect(world.wait(1).show()).toContain("2 v1 leaving");
  });

  test("the last old task stays until a new one has passed monitor", () => {
    const world = updating(2).prepare().remove().boot();
    expect(world.show()).toEqual(["1 v2 ready", "2 v1 ready", "2 v2 prepared"]);
    expect(world.prove().show()).toContain("2 v1 leaving");
  });
});

describe("start-first", () => {
  const startFirst = { order: "start-first" };

  test("the old task leaves in the pass that routes the new one", () => {
    const world = updating(1, startFirst).prepare().start();
    expect(world.show()).toEqual(["1 v1 ready", "1 v2 starting"]);
    expect(world.ready().show()).toEqual(["1 v1 leaving", "1 v2 ready"]);
    expect(routed(world)).toBe(1);
  });

  test("an extra container counts until it has exited", () => {
    const world = updating(3, startFirst).boot().boot();
    expect(world.show()).toEqual(["1 v1 leaving", "1 v2 ready", "2 v1 ready", "2 v2 prepared", "3 v1 ready"]);
    expect(world.remove().show()).toContain("2 v2 starting");
  });

  test.each([
    ["a host port", { template: { hostPorts: [{ published: 53, target: 53 }] } }],
    ["max_replicas_per_node", { placement: { maxPerNode: 1 } }],
  ])("with %s it goes stop-first and says so", (cause, rest) => {
    const world = new World().run(web("v1", 1, startFirst, rest));
    expect(world.deploy(web("v2", 1, startFirst, rest))).toMatchObject({
      warnings: expect.arrayContaining([expect.stringContaining(cause)]),
    });
    expect(world.prepare().show()).toEqual(["1 v1 leaving", "1 v2 prepared"]);
  });
});

test("a second deploy replaces the unready task at once, and takes down no other", () => {
  const world = updating(3).prepare().remove().start().prepare();
  world.deploy(web("v3", 3));
  expect(world.prepare().remove().show()).toEqual(["1 v3 starting", "2 v1 ready", "2 v3 prepared", "3 v1 ready"]);
  expect(world.releases.map(({ state }) => state)).toEqual(["succeeded", "superseded", "rolling"]);
});

test("image and count changed together make no container of the old version", () => {
  const world = new World().run(web("v1", 1));
  world.deploy(web("v2", 3));
  expect(world.show()).toEqual(["1 v1 ready", "1 v2 pending", "2 v2 starting", "3 v2 starting"]);
});

test("scaling down takes the task that never got ready", () => {
  const world = new World().run(web("v1", 3)).end("1").remove();
  world.ask({ kind: "scale", replicas: { web: 2 } });
  expect(world.show()).toEqual(["2 v1 ready", "3 v1 ready"]);
});

test("a port that cannot be opened fails the release, and the old port serves throughout", () => {
  const world = new World().run(web("v1", 1));
  world.edge = { listeners: { 8080: true, 9090: "address in use" } };
  world.deploy({ web: spec("v2", { ingress: { ports: [{ published: 9090, target: 80 }] } }) });
  expect(world.prepare().routes.get("shop_web").ports).toMatchObject([
    { published: 9090 },
    { published: 8080, targets: [{}] },
  ]);
  expect(world.wait(2000).remove().show()).toEqual(["1 v1 ready"]);
  expect(world.release).toMatchObject({
    state: "rolled-back",
    reason: expect.stringContaining("9090: address in use"),
  });
});

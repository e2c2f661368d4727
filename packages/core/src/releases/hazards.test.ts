import { describe, expect, test } from "vitest";
import { outcomeOf } from "../index.ts";
import { network, node, port, spec, volume } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";
import { revisionOf } from "./targets.ts";

const failUpdate = (world, services) => {
  world.deploy(services);
  return world.prepare().remove().boot().end("1").settle();
};

test("a revision stays the same from one Baton to the next, or an upgrade would restart everything", () => {
  expect(revisionOf(spec("v1", { template: { ...volume, ...network } }))).toBe("baaf2f6389a1a6cd");
});

test("a server that exits with 0 has not completed: a deploy starts it again, and so does a rollback", () => {
  const web = (version) => ({ web: spec(version, { ...port, restart: { condition: "on-failure" } }) });
  const world = new World().run(web("v1")).end("1", { exitCode: 0 }).settle();
  expect(world.show()).toEqual([]);
  expect(world.run(web("v1")).show()).toEqual(["1 v1 ready"]);
  expect(failUpdate(world, web("v2")).show()).toEqual(["1 v1 ready"]);
});

test("a drain after a rollback goes by update_config", () => {
  const web = (version) => ({ web: spec(version, { replicas: 3, rollback: { parallelism: 0 } }) });
  const world = failUpdate(new World().run(web("v1")), web("v2"));
  world.nodes.push(node("n2"));
  world.setNode("n1", { availability: "drain" }).prepare().prepare();
  expect(world.show().filter((line) => line.endsWith("leaving"))).toHaveLength(1);
});

test("services that moved off a lost node together stay when it returns", () => {
  const world = new World(node("n1"), node("n2")).run({
    web: spec("v1", { template: network }),
    api: spec("v1", { template: network }),
  });
  world.setNode("n1", { state: "lost" }).settle().setNode("n1", { state: "ready" }).settle();
  expect([...world.nodesOf(), ...world.nodesOf("api")]).toEqual(["n2", "n2"]);
});

const hostPort = { hostPorts: [{ published: 8080, target: 80 }] };
test.each([
  ["a host port to a new name", hostPort, { pg: spec("v1", { template: hostPort }) }],
  ["a host port to the edge", hostPort, { db: spec("v1", port) }],
])("handing %s is refused until the old tasks are stopped", (_, template, next) => {
  const world = new World().run({ db: spec("v1", { template }) });
  expect(world.deploy(next, { prune: true })).toMatchObject({
    refusal: { message: expect.stringContaining("baton scale shop_db=0") },
  });
  world.ask({ kind: "scale", replicas: { db: 0 } });
  expect(world.settle().deploy(next, { prune: true }).outcome).toBe("accepted");
});

test("a paused version does not become the good one by being carried along", () => {
  const web = (version) => ({ web: spec(version, { replicas: 2, update: { failureAction: "pause" } }) });
  const world = failUpdate(new World().run(web("v1")), web("v2")).run({ api: spec("v1") });
  expect(world.release).toMatchObject({
    state: "succeeded",
    services: { web: { template: { environment: { VERSION: "v1" } } } },
  });
});

test("a volume that the image declares keeps a service from being rolled back too", () => {
  const world = new World().run({ web: spec("v1") });
  world.deploy({ web: spec("v2") });
  world.tasks = world.tasks.map((task) => ({ ...task, anonymousVolumes: ["shop_web.1.data"] }));
  expect(world.prepare().remove().boot().end("1").release.reason).toContain("stays on its new version");
});

describe("a migration", () => {
  test("that is running finishes before the next deploy's begins, unless it outlasts the progress deadline", () => {
    const world = new World().run({ web: spec("v1", { job: true }) }).wait(1000);
    expect(world.run({ web: spec("v2", { job: true }) }).show()).toEqual(["1 v1 starting"]);
    expect(world.end("1", { exitCode: 0 }).settle().show()).toEqual(["1 v2 starting"]);
    expect(
      world
        .wait(1000)
        .run({ web: spec("v3", { job: true }) })
        .wait(599_000)
        .settle()
        .show(),
    ).toEqual(["1 v3 starting"]);
  });

  test("that is only known by having exited before is waited for past monitor", () => {
    const stack = (version) => ({ web: spec(version), migrate: spec(version, { restart: { condition: "none" } }) });
    const world = new World().run(stack("v1")).end("migrate", { exitCode: 0 }).settle();
    expect(world.run(stack("v2")).wait(60_000).show()).toEqual(["1 v1 ready"]);
    expect(world.end("migrate").settle().release.state).toBe("rolled-back");
    expect(world.show("migrate")).toEqual([]);
  });
});

test("a removal that waits for a lost node ends its waiter, and holds up no later rollback", () => {
  const world = new World(node("n1"), node("n2")).run({ db: spec("v1", { template: volume }), web: spec("v1") });
  const decision = world.setNode("n1", { state: "lost" }).deploy({ web: spec("v1") }, { prune: true });
  const { stack, release, generation } = world.settle().wait(600_000);
  const change = { id: "c", stack: "shop", kind: "deploy", createdAt: 0, decision };
  expect(outcomeOf(change, { generation, stack, release, services: [...world.services.values()] })).toEqual({
    state: "failed",
    message: expect.stringContaining("baton node rm --force n1"),
  });
  expect(failUpdate(world, { web: spec("v2") }).release.state).toBe("rolled-back");
});

test("failures while a host comes back up use no max_attempts", () => {
  const world = new World().run({ web: spec("v1", { restart: { maxAttempts: 1 } }) }).end("1", { kind: "interrupted" });
  for (let i = 0; i < 4; i++) world.wait(10_000).remove().boot().end("1");
  expect(world.wait(10_000).settle().show()).toEqual(["1 v1 ready"]);
});

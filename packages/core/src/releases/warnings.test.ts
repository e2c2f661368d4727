import { describe, expect, test } from "vitest";
import { outcomeOfRelease } from "../index.ts";
import { network, node, port, spec, volume } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";

describe("a database that was scaled to 0", () => {
  const stack = (web = {}, db = {}) => ({
    db: spec("v1", db),
    web: spec("v1", { dependsOn: { db: "healthy" }, ...web }),
  });
  function stopped() {
    const world = new World().run(stack());
    world.ask({ kind: "scale", replicas: { db: 0, web: 0 } });
    return world.settle();
  }

  test("stays there, and the deploy says so", () => {
    const world = stopped();
    expect(world.deploy(stack()).warnings).toContainEqual(expect.stringContaining("baton scale shop_db=1"));
    expect(outcomeOfRelease(world.release, []).message).toContain("not running: shop_db, shop_web");
  });

  test("keeps what depends on it from starting, until the file gives it a count", () => {
    const world = stopped();
    expect(world.deploy(stack({ replicas: 1 }))).toMatchObject({
      refusal: { message: expect.stringMatching(/shop_web cannot start.*baton scale shop_db=1/) },
    });
    expect(world.tasks).toEqual([]);
    expect(world.run(stack({ replicas: 1 }, { replicas: 1 })).show()).toEqual(["1 v1 ready"]);
  });

  test("by the file itself only draws a warning", () => {
    expect(new World().deploy(stack({}, { replicas: 0 })).warnings).toEqual([
      expect.stringContaining("shop_web runs without shop_db"),
    ]);
  });
});

describe.each([true, false])("with dryRun %s, a deploy warns", (dryRun) => {
  const hostPort = { template: { hostPorts: [{ published: 8080, target: 80 }] } };

  test.each([
    ["of a port that moves to the host", port, hostPort, [/8080.*mode: host/]],
    ["of a host port whose task is replaced", hostPort, hostPort, [/8080\/tcp on the host/]],
    ["of nothing that the edge holds", port, port, []],
  ])("%s", (_, before, after, expected) => {
    const { warnings } = new World().run({ web: spec("v1", before) }).deploy({ web: spec("v2", after) }, { dryRun });
    expect(warnings).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
  });

  test("of the restarts after network enable, once", () => {
    const stack = { web: spec("v1", { template: network }), db: spec("v1", { template: { ...network, ...volume } }) };
    const world = new World(node("n1", { overlay: true, host: "h1" })).run(stack);
    world.hasOverlays = true;
    expect(world.deploy(stack, { dryRun }).warnings).toEqual([
      expect.stringMatching(/network enable.*shop_db, shop_web will restart/),
      expect.stringMatching(/shop_db restarts.*will fail/),
    ]);
    expect(world.run(stack).deploy(stack, { dryRun }).warnings).toEqual([]);
  });
});

test("a migration that outlasts its deadline is reported as running until it exits", () => {
  const stack = (version) => ({ migrate: spec(version, { job: true }) });
  const world = new World().run(stack("v1")).end("migrate", { exitCode: 0 }).settle().run(stack("v2"));
  const startedAt = world.now;
  expect(world.wait(600_000).release).toMatchObject({
    state: "rolled-back",
    reason: expect.stringMatching(/still running after 10 min.*x-baton.progress_deadline/),
  });
  expect(world.service("migrate").status).toMatchObject({ completed: 0, unfinishedJob: { release: 2, startedAt } });
  world.end("migrate", { exitCode: 0 }).settle();
  expect(world.service("migrate").status).toMatchObject({ completed: 1, unfinishedJob: undefined });
});

import { expect, test } from "vitest";
import { outcomeOf } from "../../index.ts";
import { node, spec } from "../../testing/fixtures.ts";
import { World } from "../../testing/world.ts";

test("a rollout that stalls asks for another pass, which sees to its stuck task", () => {
  const world = new World().run({ web: spec("v1") });
  world.ask({ kind: "scale", replicas: { web: 2 } });
  world.prepare().start().wait(600_000);
  expect(world.wakes.get("shop_web")[0]).toBe(world.now);
  expect(world.show()).toEqual(["1 v1 ready", "2 v1 leaving", "2 v1 pending"]);
});

test("tasks that keep failing after monitor do not put the deadline off", () => {
  const world = new World();
  world.deploy({ web: spec("v1", { replicas: 2, progressDeadlineMs: 20_000, restart: { delayMs: 0 } }) });
  world.prepare().start().ready();
  for (let round = 0; round < 30; round++) {
    const slot = `${1 + (round % 2)}`;
    world.prove(slot).end(slot).remove().boot().wait(2000);
  }
  expect(world.release).toMatchObject({ state: "failed", reason: expect.stringContaining("no progress") });
});

/** A first release is scaled to two slots and aborted, while the second has yet to start. */
function scaledAndPaused(rest) {
  const world = new World();
  world.deploy({ web: spec("v1", rest) });
  world.boot().ask({ kind: "scale", replicas: { web: 2 } });
  world.ask({ kind: "abort" });
  return world;
}

function outcomeOfScale({ generation, stack, services }) {
  const change = { stack: "shop", kind: "scale", replicas: { web: 2 }, decision: { outcome: "accepted" } };
  return outcomeOf(change, { generation, stack, services: [...services.values()] }).state;
}

test.each([
  ["gets ready", "succeeded", {}, (world) => world.boot()],
  [
    "completes",
    "succeeded",
    { job: true },
    (world) => world.boot().end("1", { exitCode: 0 }).end("2", { exitCode: 0 }),
  ],
  ["never gets ready", "failed", {}, (world) => world.prepare().start().wait(600_000)],
])("scaling a paused service whose new task %s has %s", (_, state, rest, act) => {
  const world = scaledAndPaused(rest);
  expect(outcomeOfScale(world)).toBe("running");
  expect(outcomeOfScale(act(world))).toBe(state);
});

test("a pause has no deadline while every slot is filled", () => {
  const world = scaledAndPaused({}).boot().wait(6_000_000);
  expect(world.end("2", { kind: "interrupted" }).remove().service().rollout.state).toBe("rolling");
});

test.each([
  ["is moved", "rolling", (world) => world.setNode("n1", { availability: "drain" }).prepare()],
  ["has failed", "failed", (world) => world.prove("1").end("1").prepare()],
])("after a long stop of a new task that %s, the rollout is %s", (_, state, act) => {
  const world = new World(node("n1"), node("n2"));
  const update = { parallelism: 0, monitorMs: 60_000 };
  world.deploy({ web: spec("v1", { replicas: 2, update, progressDeadlineMs: 20_000, drainTimeoutMs: 90_000 }) });
  expect(act(world.boot()).wait(80_000).remove().service().rollout.state).toBe(state);
});

test.each([
  ["drain", (now) => ({ state: "draining", drain: { since: now, tableVersion: 1 } }), 40_000],
  ["signal", (now) => ({ state: "stopping", signalledAt: now }), 10_000],
])("a %s that an outage made late gets all its time before the deadline", (_, progress, allowedMs) => {
  const world = new World().run({ web: spec("v1") });
  world.deploy({ web: spec("v2", { progressDeadlineMs: 1000 }) });
  world.prepare().now += 100_000;
  world.tasks = world.tasks.map((task) => (task.stop ? { ...task, ...progress(world.now) } : task));
  expect(world.wait(allowedMs).release.state).toBe("rolling");
  expect(world.wait(5000).release.state).toBe("rolling-back");
});

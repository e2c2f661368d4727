import { expect, test } from "vitest";
import { spec } from "../../testing/fixtures.ts";
import { World } from "../../testing/world.ts";

const running = (restart = {}) => new World().run({ web: spec("v1", { restart }) });

function waitsAfterCrashes(world, count) {
  return Array.from({ length: count }, () => {
    const wait = (world.end("1").remove().tasksOf()[0].notBefore ?? world.now) - world.now;
    world.wait(wait).boot();
    return wait / 1000;
  });
}

test("restarts back off from nothing to a minute", () => {
  expect(waitsAfterCrashes(running(), 9)).toEqual([0, 1, 2, 4, 8, 16, 32, 60, 60]);
});

test("a delay replaces the back-off", () => {
  expect(waitsAfterCrashes(running({ delayMs: 3000 }), 3)).toEqual([3, 3, 3]);
});

test.each([
  ["any", 0, ["1 v1 starting"], undefined],
  ["any", 1, ["1 v1 starting"], undefined],
  ["on-failure", 0, [], "completed"],
  ["on-failure", 1, ["1 v1 starting"], undefined],
  ["none", 0, [], "completed"],
  ["none", 1, [], "given-up"],
])("condition %s and exit code %i", (condition, exitCode, tasks, outcome) => {
  const world = running({ condition }).end("1", { exitCode }).remove();
  expect(world.show()).toEqual(tasks);
  expect(world.service().slots[1].finished?.outcome).toBe(outcome);
});

test("max_attempts counts restarts within the window, and a deploy is a fresh try", () => {
  const restart = { maxAttempts: 1, windowMs: 60_000 };
  const world = running(restart).end("1").settle().wait(61_000).end("1").wait(1000).settle();
  expect(world.show()).toEqual(["1 v1 ready"]);
  expect(world.end("1").remove().service().status.reasons).toEqual([
    "slot 1 exited with code 1, and is not restarted after 1 restart",
  ]);
  expect(world.run({ web: spec("v1", { restart }) }).show()).toEqual(["1 v1 ready"]);
});

test("a restart of the engine uses up no attempt", () => {
  const world = running({ condition: "none" }).end("1", { kind: "interrupted" }).settle();
  expect(world.show()).toEqual(["1 v1 ready"]);
  expect(world.service().slots[1].failures).toEqual([]);
});

test("a restarted task that never gets ready is replaced at the progress deadline", () => {
  const world = running().end("1").remove().prepare().start();
  expect(world.wait(599_000).show()).toEqual(["1 v1 starting"]);
  expect(world.wait(1000).show()).toEqual(["1 v1 leaving", "1 v1 pending"]);
});

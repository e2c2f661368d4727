import { expect, test } from "vitest";
import { port, spec } from "../../../../packages/core/src/testing/fixtures.ts";
import { World } from "../../../../packages/core/src/testing/world.ts";
import { viewReasons } from "./reasons.ts";
import { withTimeLeft } from "./time-left.ts";

function reasonsOf(world: World, changes: object, afterMs: number) {
  world.tasks = world.tasks.map((task, i) => (i === 0 ? { ...task, ...changes } : task));
  const reasons = viewReasons(world.plan().service().status!.causes!);
  return withTimeLeft(reasons, world.tasks, (id) => id, world.now + afterMs);
}

test("a drain and a stop say how long they may still take", () => {
  const world = new World().run({ web: spec("v1", port) });
  world.deploy({ web: spec("v2", port) });
  const drain = { since: world.prepare().now, tableVersion: 1, waitingFor: "3 requests in flight" };
  expect(reasonsOf(world, { state: "draining", drain }, 18_000)).toContain(
    "slot 1 is draining: 3 requests in flight, 12 s left",
  );
  expect(reasonsOf(world, { state: "stopping", signalledAt: world.now }, 4000)).toContain(
    "slot 1 is stopping: signalled, waiting for its exit, 6 s left until it is killed",
  );
});

test("so do a start and the monitor period", () => {
  const world = new World();
  world.deploy({ web: spec("v1", { mode: "global" }) });
  const probing = { startAllowanceMs: 90_000, probe: { failures: 2, output: "HTTP 503" } };
  expect(reasonsOf(world.prepare().start(), probing, 30_000)).toEqual([
    "the task on n1 is waiting to be healthy, at most 60 s left: HTTP 503",
  ]);
  expect(reasonsOf(world.ready(), {}, 2000)).toEqual(["new tasks are within their monitor period, 3 s left"]);
});

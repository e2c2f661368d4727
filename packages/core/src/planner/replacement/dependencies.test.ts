import { expect, test } from "vitest";
import { spec } from "../../testing/fixtures.ts";
import { World } from "../../testing/world.ts";

function restarted(dependsOn = { db: "healthy" }) {
  const migrate = spec("v1", { job: true, dependsOn: { db: "healthy" } });
  const world = new World().run({ db: spec("v1"), migrate, web: spec("v1", { dependsOn }) });
  world.end("migrate", { exitCode: 0 }).settle().wait(100_000);
  const ending = { kind: "interrupted", engineRestartedAt: world.now };
  return { world: world.end("web", ending).remove().boot(), ending };
}

test.each([{ db: "healthy" }, { migrate: "completed" }])("after Docker restarts, %o waits for the database", (on) => {
  const { world, ending } = restarted(on);
  // The database's record still says that it is ready.
  expect(world.show()).toEqual(["1 v1 prepared"]);
  expect(world.end("db", ending).remove().prepare().start().wait(30_000).show()).toEqual(["1 v1 prepared"]);
  expect(world.service().status.reasons).toEqual([expect.stringContaining("for shop_db")]);
  expect(world.ready("db").boot().show()).toEqual(["1 v1 ready"]);
});

test("service_started waits only for the start", () => {
  const { world, ending } = restarted({ db: "started" });
  expect(world.end("db", ending).remove().prepare().start("db").show()).toEqual(["1 v1 starting"]);
});

test("a dependency that never comes back holds a task up for a minute", () => {
  const { world, ending } = restarted();
  expect(world.end("db", ending).wait(59_000).show()).toEqual(["1 v1 prepared"]);
  expect(world.wait(1000).show()).toEqual(["1 v1 starting"]);
});

test("a dependency that outlived the restart, or is scaled to 0, is not waited for to the end", () => {
  expect(restarted().world.wait(15_000).show()).toEqual(["1 v1 starting"]);
  const { world } = restarted();
  world.ask({ kind: "scale", replicas: { db: 0 } });
  expect(world.show()).toEqual(["1 v1 starting"]);
});

import { expect, test } from "vitest";
import { rollbackTarget } from "../index.ts";
import { spec, volume } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";

const web = (version, rest = {}) => ({ web: spec(version, rest) });
const deployed = (...versions) => versions.reduce((world, version) => world.run(web(version)), new World());
const failRollout = (world) => world.prepare().remove().boot().end("web").settle();

function force(world, service = "web") {
  world.ask({ kind: "update", service, force: true });
  return world.settle();
}

/** Also checks that the release which the API announces is the one that is restored. */
function rollBack(world) {
  const announced = rollbackTarget(world.releases, [...world.services.values()]);
  expect(world.ask({ kind: "rollback" }).outcome).toBe("accepted");
  expect(world.release.restores).toBe(announced.number);
  return world.settle().tasksOf()[0].template.environment.VERSION;
}

test("each rollback goes one version further back, until none is left", () => {
  const world = force(deployed("v1", "v2", "v3")).run(web("v3", { replicas: 2 }));
  expect([rollBack(world), rollBack(world)]).toEqual(["v2", "v1"]);
  expect(world.ask({ kind: "rollback" })).toMatchObject({
    refusal: { kind: "conflict", message: expect.stringContaining("no earlier release") },
  });
});

test("a release that was rolled away from stays passed over after later deploys, until --to names it", () => {
  const world = deployed("v1", "v2", "v3");
  rollBack(world);
  world.run(web("v4"));
  expect([rollBack(world), rollBack(world)]).toEqual(["v2", "v1"]);
  world.ask({ kind: "rollback", to: 3 });
  expect(rollBack(world.settle().run(web("v5")))).toBe("v3");
});

test("after an automatic rollback it goes to the version before the one that runs", () => {
  const world = deployed("v1", "v2");
  world.deploy(web("v3"));
  expect(rollBack(failRollout(world))).toBe("v1");
});

test("it first takes back a service that an automatic rollback left on its new version", () => {
  const stack = (version) => ({ ...web(version), db: spec(version, { template: volume }) });
  const world = new World().run(stack("v1")).run(stack("v2"));
  world.deploy(stack("v3"));
  expect([rollBack(failRollout(world)), ...world.show("db")]).toEqual(["v2", "1 v2 ready"]);
});

test("after a rollback that failed it returns to the last good release", () => {
  const world = deployed("v1", "v2");
  world.ask({ kind: "rollback" });
  expect(rollBack(failRollout(world))).toBe("v2");
});

test("any number of restarts leaves two versions to go back to", () => {
  const world = deployed("v0", "v1", "v2", "v3");
  for (let i = 0; i < 22; i++) force(world);
  expect(world.releases).toHaveLength(22);
  expect([rollBack(world), rollBack(world)]).toEqual(["v2", "v1"]);
});

test("a rollback leaves alone a service that was only restarted since", () => {
  const stack = (version) => ({ ...web(version), db: spec("v1") });
  const world = force(new World().run(stack("v1")).run(stack("v2")), "db");
  const [{ id }] = world.tasksOf("db");
  expect([rollBack(world), world.tasksOf("db")[0].id]).toEqual(["v1", id]);
});

function crashLooping() {
  const world = deployed("v1", "v2");
  for (let i = 0; i < 2; i++) world.wait(8000).end("web").wait(2000).settle();
  return world;
}

test("the same file again fails while it crashes in a loop, and a rollback goes past it", () => {
  const world = crashLooping();
  world.deploy(web("v2"));
  expect(world.wait(8000).release.state).toBe("rolling");
  expect(world.end("web").wait(5000).settle().release.state).toBe("rolled-back");
  expect(rollBack(world)).toBe("v1");
});

test("the same file again succeeds once the loop is over", () => {
  const world = crashLooping();
  world.deploy(web("v2"));
  expect(world.wait(17_000).release).toMatchObject({ number: 3, state: "succeeded" });
});

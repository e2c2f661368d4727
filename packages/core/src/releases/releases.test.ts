import { describe, expect, test } from "vitest";
import { node, port, spec, volume } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";

const web = (version, rest = {}) => ({ web: spec(version, { replicas: 2, ...rest }) });
const states = (world) => world.releases.map(({ state }) => state);

/** v2 is ready in slot 1, and within its monitor period. */
function halfUpdated(rest = {}) {
  const world = new World().run(web("v1", rest));
  world.deploy(web("v2", rest));
  return world.prepare().remove().boot();
}

test("a release succeeds only after monitor", () => {
  const world = new World();
  world.deploy(web("v1"));
  expect(world.boot().wait(60_000).release.state).toBe("rolling");
  expect(world.prove().release.state).toBe("succeeded");
});

test("the same file again follows the release under way, and then changes nothing", () => {
  const world = new World();
  world.deploy(web("v1"));
  expect(world.deploy(web("v1"))).toMatchObject({ outcome: "unchanged", release: 1 });
  expect(world.settle().deploy(web("v1"))).toMatchObject({ outcome: "unchanged", release: 1 });
});

describe("a failure", () => {
  test("inside monitor rolls back, and leaves matching tasks alone", () => {
    const world = halfUpdated();
    const untouched = world.tasksOf()[1].id;
    expect(world.end("1").release.state).toBe("rolling-back");
    expect(world.settle().show()).toEqual(["1 v1 ready", "2 v1 ready"]);
    expect(world.tasksOf()[1].id).toBe(untouched);
    expect(world.release).toMatchObject({ state: "rolled-back", reason: "shop_web: slot 1 exited with code 1." });
  });

  test("after monitor is an ordinary restart", () => {
    expect(states(halfUpdated().prove().end("1").settle())).toEqual(["succeeded", "succeeded"]);
  });

  test("within max_failure_ratio is put up with", () => {
    expect(
      halfUpdated({ update: { maxFailureRatio: 0.5 } })
        .end("1")
        .settle()
        .show(),
    ).toEqual(["1 v2 ready", "2 v2 ready"]);
  });

  test("with pause leaves each slot on its version, also through scaling", () => {
    const world = halfUpdated({ update: { failureAction: "pause" } })
      .end("1")
      .wait(1000)
      .settle();
    world.ask({ kind: "scale", replicas: { web: 3 } });
    expect(world.settle().show()).toEqual(["1 v2 ready", "2 v1 ready", "3 v1 ready"]);
    expect(world.release.state).toBe("paused");
  });

  test("of the rollback too is final", () => {
    const world = halfUpdated().end("1").remove().prepare().start().end("1");
    expect(world.release).toMatchObject({
      state: "failed",
      reason: expect.stringContaining("rollback to release 1 failed too"),
    });
  });

  test("of a first release leaves it in place", () => {
    const world = new World();
    world.deploy(web("v1"));
    expect(world.boot().end("1").wait(1000).settle().show()).toEqual(["1 v1 ready", "2 v1 ready"]);
    expect(world.release.state).toBe("failed");
  });

  test("takes back the whole release, but for a service that may have written to its volume", () => {
    const stack = (version) => ({ web: spec(version), api: spec(version), db: spec(version, { template: volume }) });
    const world = new World().run(stack("v1"));
    world.deploy({ ...stack("v2"), added: spec("v2") });
    world.prepare().remove().boot().end("web").settle();
    expect(["api", "db", "added"].map((short) => world.show(short))).toEqual([["1 v1 ready"], ["1 v2 ready"], []]);
    expect(world.release).toMatchObject({
      state: "rolled-back",
      reason: expect.stringContaining("shop_db stays on its new version"),
    });
  });
});

describe("order", () => {
  const stack = (version) => ({
    db: spec("v1"),
    migrate: spec(version, { job: true, dependsOn: { db: "healthy" } }),
    web: spec(version, { dependsOn: { migrate: "completed" } }),
    worker: spec(version),
  });
  const deployed = () => new World().run(stack("v1")).end("migrate", { exitCode: 0 }).settle();

  test("a first deploy follows depends_on", () => {
    const world = new World();
    world.deploy(stack("v1"));
    expect([...world.prepare().start().services.keys()]).toEqual(["shop_db", "shop_worker"]);
    expect(world.ready().boot().services.has("shop_web")).toBe(false);
    expect(world.end("migrate", { exitCode: 0 }).settle().release.state).toBe("succeeded");
  });

  test("a failed migration touches no old task, and the old one is not run again", () => {
    const world = deployed();
    const before = world.tasks.map(({ id }) => id).toSorted();
    world.run(stack("v2")).end("migrate").settle();
    expect(world.tasks.map(({ id }) => id).toSorted()).toEqual(before);
    expect(world.release.state).toBe("rolled-back");
  });

  test("a job runs once for each release that changes it", () => {
    const world = deployed();
    expect(world.run({ ...stack("v1"), worker: spec("v2") }).show("migrate")).toEqual([]);
    expect(world.run(stack("v2")).show("migrate")).toEqual(["1 v2 starting"]);
  });

  test("a plan gives that order, shows no value, and changes nothing", () => {
    const world = deployed();
    const { plan } = world.deploy(stack("hunter2"), { dryRun: true });
    expect(plan.map(({ service, action, stage }) => `${stage} ${action} ${service}`)).toEqual([
      "1 keep shop_db",
      "2 run shop_migrate",
      "3 update shop_web",
      "3 update shop_worker",
    ]);
    expect(JSON.stringify(plan)).toContain("environment: VERSION");
    expect(JSON.stringify(plan)).not.toContain("hunter2");
    expect(world.releases).toHaveLength(1);
  });
});

test("a service missing from the file goes only with prune, and only after success", () => {
  const world = new World().run({ ...web("v1"), old: spec("v1") }).run(web("v2"));
  world.deploy(web("v3"), { prune: true });
  expect(world.show("old")).toEqual(["1 v1 ready"]);
  expect(world.settle().services.has("shop_old")).toBe(false);
});

test("an absent count keeps the current one, also through a rollback", () => {
  const world = new World().run({ web: spec("v1") });
  world.ask({ kind: "scale", replicas: { web: 3 } });
  world.settle().deploy({ web: spec("v2") });
  expect(world.prepare().remove().boot().end("1").settle().show()).toEqual(["1 v1 ready", "2 v1 ready", "3 v1 ready"]);
});

describe("rollback", () => {
  test("restores the digest of the release before", () => {
    const world = new World().run(web("v1"));
    world.lookUp = (image) => ({ found: "registry", pinned: `${image}@sha256:2` });
    expect(world.run(web("v1")).tasks[0].template.pinnedImage).toBe("app:1@sha256:2");
    world.ask({ kind: "rollback" });
    expect(world.settle().tasks[0].template.pinnedImage).toBe("app:1@sha256:1");
  });

  test("finds the last good release after any number of bad ones", () => {
    const world = new World().run(web("v1"));
    for (let i = 0; i < 30; i++) world.deploy(web(`bad${i}`));
    expect(world.releases).toHaveLength(21);
    world.ask({ kind: "rollback" });
    expect(world.settle().show()).toEqual(["1 v1 ready", "2 v1 ready"]);
  });
});

test("an image that no registry has keeps its tasks on the nodes that hold it", () => {
  const world = new World(node("n1"), node("n2"));
  world.lookUp = (_, id) =>
    id === "n2" ? { found: "local", pinned: "sha256:1" } : { found: "nowhere", message: "no" };
  expect(world.deploy(web("v1"))).toMatchObject({ warnings: [expect.stringContaining("runs only on n2")] });
  expect(world.nodesOf()).toEqual(["n2", "n2"]);
});

test.each([
  ["a missing image", { web: spec("v2", { template: { image: "app:typo" } }) }, "unavailable", "app:typo"],
  ["a port that is taken", { api: spec("v1", port) }, "invalid", "port 8080"],

  [
    "a circle",
    { a: spec("v1", { dependsOn: { b: "started" } }), b: spec("v1", { dependsOn: { a: "started" } }) },
    "invalid",
    "circle",
  ],
  [
    "a canary with a volume",
    { web: spec("v2", { ...port, canary: {}, template: volume }) },
    "invalid",
    "writable volume",
  ],
  [
    "autoscale with nothing to measure",
    { api: spec("v1", { autoscale: { min: 1 } }) },
    "invalid",
    "nothing to measure",
  ],
])("%s is refused, and nothing changes", (_, services, kind, words) => {
  const world = new World().run(web("v1", port));
  world.lookUp = (image) =>
    image === "app:1" ? { found: "registry", pinned: "app:1@sha256:1" } : { found: "nowhere", message: "not found" };
  const before = structuredClone([world.stack, world.releases, world.services]);
  expect(world.deploy(services)).toEqual({
    outcome: "refused",
    refusal: {
      kind,
      message: expect.stringContaining(words),
      details: { code: expect.any(String), images: kind === "unavailable" ? [words] : undefined },
    },
  });
  expect([world.stack, world.releases, world.services]).toEqual(before);
});

import { describe, expect, test } from "vitest";
import { outcomeOf, planRun } from "../index.ts";
import { node, port, spec } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";

const migrate = (version, rest = {}) => spec(version, { job: true, exclusive: ["web"], ...rest });
const web = (version, rest = {}) => spec(version, { replicas: 2, ...port, ...rest });
const both = (version, rest = {}) => ({ migrate: migrate(version), web: web(version, rest) });
const finish = (world: World, exitCode = 0) => world.end("migrate", { exitCode }).remove("migrate");
const runningOf = (world: World, short = "web") => world.show(short).filter((line) => /ready|starting/.test(line));

function deployed(services, ...nodes): World {
  const world = new World(...nodes);
  world.deploy(services);
  finish(world.settle()).settle();
  expect(world.release.state).toBe("succeeded");
  return world;
}

/** Release 2's migration is running. */
function migrating(rest = {}, ...nodes): World {
  const world = deployed(both("v1", rest), ...nodes);
  world.deploy(both("v2", rest));
  expect(world.settle().show("migrate")).toEqual(["1 v2 starting"]);
  return world;
}

test("everything is created before the old version stops, and the new one starts only after the one-shot", () => {
  const world = deployed(both("v1"));
  world.deploy(both("v2"));
  expect(world.show()).toEqual(["1 v1 ready", "2 v1 ready"]);
  expect(world.prepare("migrate").show()).toEqual(["1 v1 ready", "1 v2 pending", "2 v1 ready", "2 v2 pending"]);
  const ahead = world.tasksOf().flatMap(({ id, standby }) => (standby ? id : []));
  expect(runningOf(world.prepare("1"))).toHaveLength(2);

  expect(runningOf(world.prepare("2"))).toEqual([]);
  expect(world.routes.get("shop_web")).toMatchObject({ expected: true, holdTimeoutMs: 700_000 });
  expect(world.remove("1").show("migrate")).toEqual(["1 v2 prepared"]);
  expect(world.remove("2").show("migrate")).toEqual(["1 v2 starting"]);
  expect(runningOf(world.settle().end("migrate", { exitCode: 0 }))).toEqual([]);

  expect(runningOf(world.remove("migrate"))).toEqual(["1 v2 starting", "2 v2 starting"]);
  expect(world.routes.get("shop_web")!.holdTimeoutMs).toBe(700_000);
  expect(
    world
      .settle()
      .tasksOf()
      .map(({ id }) => id),
  ).toEqual(ahead);
  expect(world.release.state).toBe("succeeded");
  expect(world.routes.get("shop_web")!.holdTimeoutMs).toBe(100_000);
});

test("an unchanged one-shot stops nothing, and a new service waits for it without depends_on", () => {
  const world = new World();
  world.deploy(both("v1"));
  expect(world.settle().show()).toEqual([]);
  finish(world)
    .settle()
    .deploy({ migrate: migrate("v1"), web: web("v2") });
  expect(world.show()).toEqual(["1 v1 ready", "1 v2 pending", "2 v1 ready"]);
});

test("an update of the one-shot alone succeeds only once the named services are back", () => {
  const world = deployed(both("v1"));
  world.ask({ kind: "update", service: "migrate", image: "app:2" });
  expect(finish(world.settle()).release.state).toBe("rolling");
  expect([world.settle().release.state, world.show()]).toEqual(["succeeded", ["1 v1 ready", "2 v1 ready"]]);
});

describe("the old version comes back", () => {
  test("when the one-shot fails, and the release ends only once it is ready", () => {
    const world = finish(migrating(), 1);
    expect(runningOf(world)).toEqual(["1 v1 starting", "2 v1 starting"]);
    expect(world.release.state).toBe("rolling-back");
    expect(world.settle().show()).toEqual(["1 v1 ready", "2 v1 ready"]);
    expect(world.release.state).toBe("rolled-back");
  });

  test.each([
    ["an abort", (world) => world.ask({ kind: "abort" })],
    ["a deploy that takes it back", (world) => world.deploy({ migrate: migrate("v2"), web: web("v1") })],
  ])("after %s, but not while the one-shot runs", (_, interrupt) => {
    const world = migrating();
    interrupt(world);
    expect(runningOf(world.remove().prepare("web"))).toEqual([]);
    expect(runningOf(finish(world))).toEqual(["1 v1 starting", "2 v1 starting"]);
  });

  test.each([
    ["rollback", "rolled-back"],
    ["pause", "paused"],
    ["continue", "failed"],
  ])("once a one-shot that hangs is stopped at its deadline, with failure_action: %s", (failureAction, state) => {
    const world = deployed(both("v1"));
    const rest = { update: { failureAction }, restart: { condition: "none" } };
    world.deploy({ migrate: migrate("v2", rest), web: web("v2") });
    expect(world.settle().wait(599_000).show("migrate")).toEqual(["1 v2 starting"]);
    expect(world.wait(1000).show("migrate")).toEqual(["1 v2 leaving"]);
    expect(runningOf(world)).toEqual([]);
    expect(world.settle().show()).toEqual(["1 v1 ready", "2 v1 ready"]);
    expect(world.release).toMatchObject({ state, reason: expect.stringContaining("raise x-baton.progress_deadline") });
    expect(world.show("migrate")).toEqual([]);
  });

  test("and the one-shot never runs, if the release is aborted during the drain", () => {
    const world = deployed(both("v1"));
    world.deploy(both("v2"));
    world.prepare().prepare().ask({ kind: "abort" });
    expect(world.settle().show()).toEqual(["1 v1 ready", "2 v1 ready"]);
    expect(world.show("migrate")).toEqual([]);
  });

  test("with a note, if the new one fails after a migration that succeeded", () => {
    const world = finish(migrating()).start().end("web").settle();
    expect(world.show()).toEqual(["1 v1 ready", "2 v1 ready"]);
    expect(world.release.reason).toContain("shop_migrate has run, and is not undone");
  });
});

test("a deploy of another one-shot lets the first finish, and no version starts between the two", () => {
  const world = migrating();
  world.deploy(both("v3"));
  expect(world.settle().show("migrate")).toEqual(["1 v2 starting"]);
  expect(finish(world).settle().show("migrate")).toEqual(["1 v3 starting"]);
  expect(runningOf(world)).toEqual([]);
  expect(finish(world).settle().show()).toEqual(["1 v3 ready", "2 v3 ready"]);
});

test("a new container that cannot be created fails the release before anything stops", () => {
  const world = deployed(both("v1"));
  const before = world.tasksOf().map(({ id }) => id);
  world.deploy(both("v2"));
  world.prepare("migrate").tasks.find(({ standby }) => standby)!.ending = {
    kind: "failed",
    message: "has no image",
    at: 0,
  };
  expect(world.settle().release).toMatchObject({ state: "rolled-back", reason: "shop_web: slot 1 has no image." });
  expect(world.tasksOf().map(({ id }) => id)).toEqual(before);
});

test("after the migration, the old version stays stopped while the new one waits for a dependency", () => {
  const all = (version) => ({ ...both(version, { dependsOn: { api: "healthy" } }), api: spec(version) });
  const world = deployed(all("v1"));
  world.deploy(all("v2"));
  expect(runningOf(finish(world.settle()))).toEqual([]);
  expect(world.settle().show()).toEqual(["1 v2 ready", "2 v2 ready"]);
});

test("after the migration, a newer release does not let the old version start either", () => {
  const all = (version, later = version) => ({
    db: spec("v1"),
    migrate: migrate(version, { dependsOn: { db: "healthy" } }),
    api: spec(later),
    web: web(later, { dependsOn: { api: "healthy" } }),
  });
  const world = deployed(all("v1"));
  world.deploy(all("v2"));
  finish(world.settle()).deploy(all("v2", "v3"));
  expect(runningOf(world.remove().prepare("web"))).toEqual([]);
  expect(world.service().suspensions).toMatchObject([{ active: true }]);
  expect(world.settle().show()).toEqual(["1 v3 ready", "2 v3 ready"]);
});

test.each([
  ["depends_on", { dependsOn: { api: "started" } }, {}, ["1 v1 ready"]],
  ["calls that an edge saw", {}, { shop_api: ["shop_web"] }, ["1 v1 ready"]],
  ["calls both ways", { dependsOn: { api: "started" } }, { shop_web: ["shop_api"] }, []],
])("a caller exits before its callee stops, unless they call each other: %s", (_, rest, callers, callee) => {
  const all = (version) => ({
    migrate: migrate(version, { exclusive: ["api", "web"] }),
    web: web("v1", rest),
    api: spec("v1"),
  });
  const world = deployed(all("v1"));
  world.edge = { callers };
  world.deploy(all("v2"));
  expect(runningOf(world.prepare())).toEqual([]);
  expect(runningOf(world, "api")).toEqual(callee);
  expect(runningOf(world.remove("web"), "api")).toEqual([]);
});

test("scaling, a restart and held requests start nothing meanwhile, and counts are kept", () => {
  const world = migrating();
  world.ask({ kind: "scale", replicas: { web: 3 } });
  world.ask({ kind: "restart", service: "web" });
  expect(runningOf(world.settle())).toEqual([]);
  expect(finish(world).settle().show()).toEqual(["1 v2 ready", "2 v2 ready", "3 v2 ready"]);

  const sleepy = migrating({ autoscale: { min: 0, max: 5 } });
  sleepy.edge = { held: { shop_web: 500 }, load: { shop_web: { mean: 500, burst: 500, since: 0 } } };
  expect(runningOf(sleepy.wait(1000).settle())).toEqual([]);
  expect(sleepy.service().scaling!.replicas).toBe(2);
});

test("a drain that its file allows does not use up the one-shot's deadline", () => {
  const world = deployed(both("v1"));
  world.deploy(both("v2"));
  finish(world.prepare().prepare().wait(3_600_000).settle());
  expect(world.settle().release.state).toBe("succeeded");
});

describe("a lost node", () => {
  test("with a named task keeps the one-shot waiting while the service serves on, and fails the release in the end", () => {
    const world = deployed(both("v1"), node("n1"), node("n2"));
    world.setNode("n2", { state: "lost" }).settle().deploy(both("v2"));
    expect(runningOf(world.settle())).toEqual(["1 v1 ready", "2 v1 ready"]);
    expect(world.show("migrate")).toEqual(["1 v2 prepared"]);
    expect(world.wait(600_000).settle().release.reason).toContain("baton node rm --force n2");
  });

  test("during the drain brings the service back, until that node has answered", () => {
    const world = deployed(both("v1"), node("n1"), node("n2"));
    world.deploy(both("v2"));
    world.prepare().prepare().setNode("n2", { state: "lost" }).settle();
    expect(runningOf(world)).toEqual(["1 v1 ready", "2 v1 ready"]);
    expect(world.setNode("n2", { state: "ready" }).settle().show("migrate")).toEqual(["1 v2 starting"]);
  });

  test("with the one-shot counts as running it, and gets no second one", () => {
    const world = migrating({}, node("n1"), node("n2"));
    world.setNode(world.nodesOf("migrate")[0]!, { state: "lost" }).settle().wait(600_000).settle();
    expect(runningOf(world)).toEqual([]);
    expect(world.show("migrate")).toHaveLength(1);
  });
});

test.each(["emptied", "rewound"])("after Redis was %s, a deploy adopts and stops the named tasks first", (loss) => {
  const before = deployed(both("v1"));
  const world = loss === "emptied" ? new World() : before;
  world.generation = "g2";
  world.setNode("n1", { surveyed: "g2", orphans: loss === "emptied" ? before.tasks : [] }).deploy(both("v2"));
  expect(world.prepare().adopt().show("migrate")).toEqual(["1 v2 prepared"]);
  expect(world.settle().show("migrate")).toEqual(["1 v2 starting"]);
  expect(runningOf(world)).toEqual([]);
  expect(finish(world).settle().show()).toEqual(["1 v2 ready", "2 v2 ready"]);
});

test("a turn from before Redis lost writes lets nothing start", () => {
  const world = migrating();
  const running = deployed(both("v2")).tasks;
  Object.assign(world, { generation: "g2", tasks: [] });
  world.setNode("n1", { surveyed: "g2", orphans: running }).deploy(both("v3"));
  expect(world.prepare().adopt().show("migrate")).toEqual(["1 v3 prepared"]);
});

test("a scheduled run stops what it names and brings the same version back, and stop cancels it", () => {
  const world = new World().run({ migrate: migrate("v1", { schedule: { cron: "* * * * *" } }), web: web("v1") });
  expect(world.show()).toEqual(["1 v1 ready", "2 v1 ready"]);
  expect(world.wait(60_000).prepare().show("migrate")).toEqual(["run v1 prepared"]);
  expect(world.settle().show("migrate")).toEqual(["run v1 starting"]);
  expect(runningOf(world)).toEqual([]);
  expect(finish(world).settle().show()).toEqual(["1 v1 ready", "2 v1 ready"]);

  world.wait(60_000).settle().ask({ kind: "stop", service: "migrate" });
  expect([world.show("migrate"), runningOf(world)]).toEqual([["run v1 leaving"], []]);
  expect(world.settle().show()).toEqual(["1 v1 ready", "2 v1 ready"]);
});

describe("stop, while a run of the one-shot waits for its turn", () => {
  function waiting(services): World {
    const world = deployed(services);
    const { now, generation, nodes, pins } = world;
    const input = { now, generation, nonce: "", nodes, pins, claims: [], edges: [], tasks: [] };
    world.tasks.push(planRun({ ...input, service: world.service("migrate") }, { id: "r1" }));
    expect(world.prepare().prepare().show("migrate")).toEqual(["run v1 prepared"]);
    return world;
  }

  function stop(world: World, service?: string) {
    const decision = world.ask({ kind: "stop", service });
    const change = { id: "c", stack: "shop", kind: "stop" as const, createdAt: 0, decision };
    return () =>
      outcomeOf(change, { generation: "g1", stack: world.stack, services: [...world.services.values()] }).state;
  }

  test("succeeds only once the run's container is gone", () => {
    const world = waiting(both("v1"));
    const state = stop(world, "migrate");
    expect([world.show("migrate"), state()]).toEqual([["run v1 leaving"], "running"]);
    expect([world.remove("migrate").show("migrate"), state()]).toEqual([[], "succeeded"]);
    expect(world.settle().show()).toEqual(["1 v1 ready", "2 v1 ready"]);
  });

  test("does not go by what a named service reported for the one-shot", () => {
    const world = waiting({ migrate: migrate("v1", { exclusive: ["web", "api"] }), web: web("v1"), api: spec("v1") });
    expect(world.remove("web").show()).toEqual(["1 v1 prepared", "2 v1 prepared"]);
    world.rounds = 0;
    const state = stop(world, "web");
    expect(state()).toBe("running");
    world.rounds = 6;
    expect([world.plan().show(), state()]).toEqual([["1 v1 leaving", "2 v1 leaving"], "running"]);
    expect([world.remove("web").show(), state()]).toEqual([[], "succeeded"]);
  });

  test("never starts that run while the one-shot's dependents are stopping", () => {
    const dependsOn = { migrate: "completed" };
    const world = waiting({ ...both("v1", { dependsOn }), slow: spec("v1", { dependsOn }) });
    const state = stop(world);
    expect(runningOf(world.remove("web"), "migrate")).toEqual([]);
    expect([world.settle().tasks, state()]).toEqual([[], "succeeded"]);
    expect(world.service("migrate").runHistory!.last).toMatchObject([{ outcome: "cancelled" }]);
  });
});

describe("a quick schedule", () => {
  const file = (version) => ({ migrate: migrate("v1", { schedule: { cron: "* * * * * *" } }), web: web(version) });

  test.each([
    ["a deploy", (world) => world.deploy(file("v2")), "v2"],
    ["a restart", (world) => world.ask({ kind: "restart" }), "v1"],
  ])("lets %s of a named service finish first", (_, change, version) => {
    const world = new World().run(file("v1"));
    change(world);
    world.wait(1000).prepare("migrate");
    expect(world.service().suspensions).toBeUndefined();
    expect([world.settle().show("migrate"), world.release.state]).toEqual([["run v1 starting"], "succeeded"]);
    expect(finish(world).settle().show()).toEqual([`1 ${version} ready`, `2 ${version} ready`]);
  });

  test("lets a named service come back between two runs", () => {
    const world = new World().run(file("v1")).wait(1000).settle();
    finish(world).start().wait(1000).prepare("migrate");
    expect(world.show()).toEqual(["1 v1 starting", "2 v1 starting"]);
    expect(world.ready("1").show()).toEqual(["1 v1 ready", "2 v1 starting"]);
    expect(runningOf(world.ready("2"))).toEqual([]);
  });

  test("does not replace a run that waits for the drains", () => {
    const schedule = { cron: "* * * * * *", overlap: "replace" };
    const world = new World().run({ migrate: migrate("v1", { schedule }), web: web("v1") });
    world.wait(1000).prepare("migrate").prepare();

    expect(world.wait(1000).show("migrate")).toEqual(["run v1 prepared"]);
    expect(world.service("migrate").runHistory!.last).toMatchObject([{ outcome: "skipped" }]);
    expect(world.settle().show("migrate")).toEqual(["run v1 starting"]);
  });

  test("waits for only half of its progress_deadline", () => {
    const world = new World().run(file("v1"));
    world.deploy(file("v2"));
    expect(runningOf(world.wait(299_999).prepare("migrate"))).toHaveLength(2);
    expect(runningOf(world.wait(1))).toEqual([]);
  });
});

test("one-shots that name each other take turns", () => {
  const world = new World();
  world.deploy({ migrate: migrate("v1", { exclusive: ["seed"] }), seed: migrate("v1", { exclusive: ["migrate"] }) });
  expect([world.settle().show("migrate"), world.show("seed")]).toEqual([["1 v1 starting"], ["1 v1 prepared"]]);
  expect(finish(world).settle().show("seed")).toEqual(["1 v1 starting"]);
});

test.each([
  [{ exclusive: ["wbe"] }, "names wbe, which is no service"],
  [{ exclusive: ["migrate"] }, "cannot name migrate itself"],
  [{ dependsOn: { web: "healthy" } }, "would stop web, which migrate depends on"],
  [{ job: false }, "only for a service that runs once"],
])("%j is refused", (rest, message) => {
  expect(new World().deploy({ migrate: migrate("v1", rest), web: web("v1") })).toMatchObject({
    refusal: { kind: "invalid", message: expect.stringContaining(message) },
  });
});

test("a named service that is never restarted can change while the one-shot stays the same", () => {
  const once = (version) => ({ migrate: migrate("v1"), web: spec(version, { restart: { condition: "none" } }) });
  const world = deployed(once("v1"));

  world.deploy(once("v2"));

  expect([finish(world.settle()).settle().show(), world.release.state]).toEqual([["1 v2 ready"], "succeeded"]);
});

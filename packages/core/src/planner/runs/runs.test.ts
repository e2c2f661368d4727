import { describe, expect, test } from "vitest";
import { cronProblem, isTimezone, planRun } from "../../index.ts";
import { network, node, port, spec, volume } from "../../testing/fixtures.ts";
import { World } from "../../testing/world.ts";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;

function scheduled(schedule = {}, rest = {}, { at = "2030-01-01T00:00:30Z", world = new World() } = {}) {
  world.now = Date.parse(at);
  return world.run({ web: spec("v1", { schedule: { cron: "* * * * *", ...schedule }, ...rest }) });
}

const runs = (world) => world.tasks.filter(({ run }) => run);
const times = (world) => runs(world).map(({ run }) => new Date(run.scheduledFor).toISOString().slice(11, 16));
const outcomes = (world) => world.service().runHistory?.last.map(({ outcome }) => outcome) ?? [];
const finish = (world, exitCode = 0) => world.boot().end("run", { exitCode }).remove();
const change = (world, changes) => {
  world.tasks = world.tasks.map((task) => (task.run ? { ...task, ...changes(task) } : task));
  return world.plan();
};

function ask(world, request = { command: ["sh"] } as object) {
  const { now, generation, nodes, pins } = world;
  const input = { now, generation, nonce: "", nodes, pins, claims: [], edges: [] };
  const id = `r${world.tasks.length}`;
  const task = planRun({ ...input, service: world.service(), tasks: world.tasksOf() }, { id, ...request });
  world.tasks.push(task);
  world.plan();
  return task;
}

/** The times of all runs while the clock moves through these steps, in UTC. */
function timesDuring(world, steps: number[]) {
  return steps.flatMap((ms) => {
    const started = times(world.wait(ms));
    finish(world);
    return started;
  });
}

describe("a schedule", () => {
  test("gets its image ready at deploy, and runs nothing until its time", () => {
    const world = new World();
    world.deploy({ web: spec("v1", { schedule: { cron: "0 3 * * *" } }) });
    expect([world.show(), world.release.state]).toEqual([["1 v1 pending"], "rolling"]);
    expect(world.prepare().show()).toEqual(["1 v1 leaving"]);
    expect(world.remove().release.state).toBe("succeeded");
    expect(world.wakes.get("shop_web")).toContain(3 * HOUR);
  });

  test("runs once for each time, and records how it went", () => {
    const world = scheduled();
    expect(timesDuring(world, [29_999, 1, 1, MINUTE])).toEqual(["00:01", "00:02"]);
    finish(world.wait(MINUTE), 3);
    expect(world.service().runHistory).toMatchObject({
      counts: { succeeded: 2, failed: 1 },
      lastResult: { outcome: "failed", exitCode: 3, release: 1 },
    });
    expect(world.tasks).toEqual([]);
  });

  test("catches up once after an outage, unless that is too late", () => {
    expect(timesDuring(scheduled({ cron: "* * * * * *" }), [400 * 24 * HOUR, 0])).toHaveLength(1);
    const world = scheduled({ cron: "0 3 * * *" });
    expect(timesDuring(world, [3.5 * HOUR, 25 * HOUR])).toEqual(["03:00"]);
    expect(outcomes(world)).toEqual(["missed", "succeeded"]);
  });

  test.each([
    ["30 2 * * *", "2030-03-30T22:00:10Z", ["01:00"]],
    ["30 2 * * *", "2030-10-26T22:00:10Z", ["00:30"]],
    ["30 * * * *", "2030-10-26T23:00:10Z", ["23:30", "00:30", "01:30", "02:30", "03:30"]],
  ])("%s is neither skipped nor doubled as Berlin's clocks change after %s", (cron, at, expected) => {
    const world = scheduled({ cron, timezone: "Europe/Berlin" }, {}, { at });
    expect(timesDuring(world, Array(20).fill(15 * MINUTE))).toEqual(expected);
  });

  test("repeats no time when the clock is set back, and loses none after it was far ahead", () => {
    const steps = [MINUTE, MINUTE, -2 * MINUTE, MINUTE, MINUTE, MINUTE];
    expect(timesDuring(scheduled(), steps)).toEqual(["00:01", "00:02", "00:03"]);
    expect(timesDuring(scheduled(), [MINUTE, 9 * HOUR, -9 * HOUR, MINUTE])).toEqual(["00:01", "09:01", "00:02"]);
  });

  test("catches nothing up after it was changed, scaled to 0 or stopped", () => {
    const world = scheduled({ cron: "0 3 * * *" }).wait(2.5 * HOUR);
    world.run({ web: spec("v1", { schedule: { cron: "0 2 * * *" } }) });
    world.ask({ kind: "scale", replicas: { web: 0 } });
    world.wait(24 * HOUR).ask({ kind: "scale", replicas: { web: 1 } });
    world.settle().ask({ kind: "stop" });
    world.wait(24 * HOUR).ask({ kind: "start" });
    expect([runs(world.settle()), outcomes(world)]).toEqual([[], []]);
    expect(times(world.wait(23.5 * HOUR))).toEqual(["02:00"]);
  });

  test("skips a time only for a run that was seen going after it", () => {
    const world = scheduled().wait(MINUTE).boot().wait(MINUTE);
    expect(outcomes(world)).toEqual([]);
    expect(times(finish(world))).toEqual(["00:02"]);
    change(world.boot().wait(MINUTE), () => ({ seenRunningAt: world.now }));
    expect([times(finish(world)), outcomes(world)]).toEqual([[], ["succeeded", "skipped", "succeeded"]]);
  });

  test.each([
    ["queue", ["run v1 starting"], "00:02"],
    ["replace", ["run v1 leaving"], "00:02"],
    ["allow", ["run v1 starting", "run v1 starting"], "00:01"],
  ])("with overlap: %s", (overlap, expected, left) => {
    const world = scheduled({ overlap }).wait(MINUTE).boot().wait(MINUTE);
    expect(change(world, () => ({ seenRunningAt: world.now })).show()).toEqual(expected);
    expect(times(world.end("run").remove())).toEqual([left]);
  });

  test("keeps to a short catch_up after an outage, but not to the millisecond", () => {
    const lateBy = (ms) => times(scheduled({ catchUpMs: 0 }).wait(30_000 + ms));
    expect([lateBy(3000), lateBy(3001)]).toEqual([["00:01"], []]);
  });

  test("does not miss a time because the run that it replaces uses its grace period", () => {
    const world = scheduled({ overlap: "replace", catchUpMs: 0 }, { template: { stopGraceMs: 30_000 } });
    world.wait(30_000).boot().wait(MINUTE).wait(31_000);
    expect([times(world.remove()), outcomes(world)]).toEqual([["00:02"], ["cancelled"]]);
  });

  test("stops a run at its timeout, which is a failure", () => {
    const world = scheduled({ timeoutMs: 5000 }).wait(MINUTE).boot();
    expect(world.wait(4999).show()).toEqual(["run v1 starting"]);
    expect(world.wait(1).remove().service().runHistory!.last).toMatchObject([
      { outcome: "failed", message: "was stopped: it reached its timeout of 5 s" },
    ]);
  });

  test("finishes a run on the release that began it, while the deploy succeeds", () => {
    const world = scheduled().wait(MINUTE).boot();
    world.run({ web: spec("v2", { schedule: { cron: "* * * * *" } }) });
    expect([world.show(), world.release.state]).toEqual([["run v1 starting"], "succeeded"]);
    expect(finish(world).wait(MINUTE).show()).toEqual(["run v2 starting"]);
  });

  test("places a run again only if its lost node had not started it", () => {
    const onTwo = (rest = {}) => scheduled({}, rest, { world: new World(node("n1"), node("n2")) }).wait(MINUTE);
    const live = (world) => runs(world).flatMap((task) => (task.abandoned ? [] : task.node));
    expect(live(onTwo().prepare().setNode("n1", { state: "lost" }))).toEqual(["n2"]);

    const started = onTwo().boot().setNode("n1", { state: "lost" });
    expect(live(started)).toEqual(["n1"]);
    expect([live(started.wait(MINUTE)), outcomes(started)]).toEqual([["n2"], ["failed"]]);

    const withData = onTwo({ template: volume }).boot().setNode("n1", { state: "lost" });
    expect([live(withData.wait(MINUTE).wait(MINUTE)), outcomes(withData)]).toEqual([["n1"], ["missed"]]);
  });

  test("waits for an exclusive migration, which waits for its run, and then runs the new version", () => {
    const file = (version) => ({
      web: spec(version, { schedule: { cron: "* * * * *" } }),
      migrate: spec(version, { job: true, exclusive: ["web"] }),
    });
    const world = scheduled().wait(MINUTE).boot();
    world.deploy(file("v2"));
    expect(world.settle().show("migrate")).toEqual(["1 v2 prepared"]);
    finish(world).settle().wait(MINUTE);
    expect([world.show("migrate"), runs(world)]).toEqual([["1 v2 starting"], []]);
    expect(() => ask(world)).toThrow("suspended for shop_migrate");
    expect(world.end("migrate", { exitCode: 0 }).settle().wait(1).show()).toEqual(["run v2 starting"]);
  });

  test("fails an exclusive run that cannot get its turn, and lets the named service have runs again", () => {
    const world = new World(node("n1"), node("n2"));
    world.now = Date.parse("2030-01-01T00:00:30Z");
    const web = spec("v1", { schedule: { cron: "@hourly" }, exclusive: ["api"] });
    world.run({ web, api: spec("v1", { replicas: 2 }) }).setNode("n2", { state: "lost" });
    world.settle().wait(HOUR).settle();
    expect(world.wait(10 * MINUTE - 1).show()).toEqual(["run v1 prepared"]);
    expect(world.wait(1).settle().service().runHistory!.last).toMatchObject([
      { outcome: "failed", message: expect.stringContaining("could not be stopped within 10 min") },
    ]);
    expect(world.service("api").suspensions).toBeUndefined();
  });

  test("stops an exclusive run that hangs, and brings the named service back", () => {
    const world = new World();
    world.now = Date.parse("2030-01-01T00:00:30Z");
    world.run({ web: spec("v1", { schedule: { cron: "@hourly" }, exclusive: ["api"] }), api: spec("v1") });
    world.wait(HOUR).settle();
    expect(world.wait(10 * MINUTE - 1).show("api")).toEqual(["1 v1 prepared"]);
    expect(world.wait(1).settle().show("api")).toEqual(["1 v1 ready"]);
    expect(outcomes(world)).toEqual(["failed"]);
  });

  test("starts no run on a volume until the task from before the schedule has exited", () => {
    const world = new World().run({ web: spec("v1", { template: volume }) });
    world.deploy({ web: spec("v2", { template: volume, schedule: { cron: "* * * * *" } }) });
    expect(world.prepare().wait(MINUTE).show()).toContain("1 v1 leaving");
    expect(runs(world)).toEqual([]);
    expect(runs(world.remove())).toHaveLength(1);
  });

  test("catches up only once what it depends on is up, or has had a minute", () => {
    const world = new World();
    world.now = 0;
    const web = spec("v1", { schedule: { cron: "0 3 * * *" }, dependsOn: { db: "healthy" } });
    world.run({ db: spec("v1"), web }).wait(3.5 * HOUR);
    expect(runs(world)).toEqual([]);
    expect(runs(world.end("db", { kind: "interrupted" }).remove().wait(30_000))).toEqual([]);
    expect(times(world.boot("db"))).toEqual(["03:00"]);

    finish(world).end("db").remove();
    expect(runs(world.wait(23.5 * HOUR).wait(MINUTE - 1))).toEqual([]);
    expect(times(world.wait(1))).toEqual(["03:00"]);
  });

  test("is refused where it cannot work", () => {
    const world = scheduled();
    expect(JSON.stringify(world.ask({ kind: "scale", replicas: { web: 2 } }))).toContain("replicas must be 1");
    const withPort = spec("v2", { schedule: { cron: "@daily" }, ...port });
    expect(JSON.stringify(world.deploy({ web: withPort }))).toContain("take no traffic");
    const wrong = ["", "* * *", "61 * * * *", "0 0 31 2 *", "2030-01-01T00:00:00", "@reboot", "0 0 0 1 1 * 2030"];
    expect(wrong.filter((cron) => !cronProblem(cron))).toEqual([]);
    expect(["UTC", "Asia/Tokyo", "Mars/Base", "+01:00", ""].filter(isTimezone)).toEqual(["UTC", "Asia/Tokyo"]);
  });
});

describe("a one-off run", () => {
  test("has nothing that belongs to serving, and outlasts a deploy and a drain", () => {
    const networks = [{ name: "shop_default", address: "10.0.0.9" }];
    const template = { networks, hostPorts: [{ published: 53, target: 53 }], options: { hostname: "web" } };
    const world = new World(node("n1"), node("n2")).run({ web: spec("v1", { ...port, template }) });
    const { template: own } = ask(world);
    expect(own).toMatchObject({ hostPorts: [], routedPorts: [], healthcheck: { test: ["NONE"] }, command: ["sh"] });
    expect([own.networks[0]!.address, own.options.hostname]).toEqual([undefined, undefined]);

    world.boot().run({ web: spec("v2", { ...port, template }) });
    world.setNode("n1", { availability: "drain" }).settle();
    expect([world.show(), world.release.state]).toEqual([["1 v2 ready", "run v1 starting"], "succeeded"]);
    expect(world.routes.get("shop_web")!.ports[0]!.targets).toHaveLength(1);
    expect(world.claims.get("shop_web")!.nodes.n1).toMatchObject({ tasks: 1, hostPorts: [] });
  });

  test("goes to its service's data, and never beside the same command on it", () => {
    const world = new World(node("n1", { availability: "drain" }), node("n2")).run({
      web: spec("v1", { template: volume }),
    });
    world.setNode("n1", { availability: "active" });
    expect(() => ask(world, {})).toThrow("a second time on the same data");
    world.ask({ kind: "scale", replicas: { web: 0 } });
    expect(ask(world.settle(), {}).node).toBe("n2");
    world.boot().ask({ kind: "scale", replicas: { web: 1 } });
    expect(world.settle().show()).toEqual(["1 v1 prepared", "run v1 starting"]);
    expect(finish(world).settle().show()).toEqual(["1 v1 ready"]);
  });

  test("starts once its client is attached, and is cancelled when the lease ends", () => {
    const world = new World().run({ web: spec("v1") });
    ask(world, { command: ["sh"], client: { stdin: false, leaseEnd: world.now + 1000 } });
    expect(world.boot().show()).toContain("run v1 prepared");
    change(world, ({ run }) => ({ run: { ...run, client: { ...run.client, isAttached: true } } }));
    expect(world.boot().wait(999).show()).toContain("run v1 starting");
    expect(outcomes(world.wait(1).remove())).toEqual(["cancelled"]);
  });

  test("fails for its client when its node is lost, and is still awaited for its data", () => {
    const world = scheduled({ cron: "@daily" }, { template: volume });
    ask(world, { client: { stdin: false, isAttached: true, leaseEnd: Infinity } });
    expect(outcomes(world.boot().setNode("n1", { state: "lost" }))).toEqual(["failed"]);
    expect(runs(world).map(({ desired, abandoned }) => [desired, abandoned])).toEqual([["stopped", undefined]]);
    expect(outcomes(world.setNode("n1", { state: "ready" }).remove())).toEqual(["failed"]);
  });

  test("is refused beside a scheduled run, and past the limit", () => {
    const world = scheduled().wait(MINUTE);
    expect(() => ask(world, {})).toThrow("allows no overlap");
    for (let count = 1; count < 20; count++) ask(world);
    expect(() => ask(world)).toThrow("20 runs going");
  });

  test("is adopted after lost writes as a run, and not as a replica", () => {
    const file = { web: spec("v1", { template: network }) };
    const before = new World().run(file);
    ask(before);
    const orphans = before.boot().tasks.map((task) => ({ ...task, state: "starting" as const }));
    const world = new World(node("n1", { orphans }));
    world.deploy(file);
    expect(
      world
        .adopt(({ run }) => ({ state: run ? "running" : "ready" }))
        .settle()
        .show(),
    ).toEqual(["1 v1 ready", "run v1 starting"]);
    expect(runs(world)[0].template.command).toEqual(["sh"]);
  });

  test("is stopped when its stack is removed, which waits for it", () => {
    const world = new World().run({ web: spec("v1") });
    ask(world);
    world.boot().ask({ kind: "remove" });
    expect(world.remove("1").show()).toEqual(["run v1 leaving"]);
    expect(world.remove().services.size).toBe(0);
  });
});

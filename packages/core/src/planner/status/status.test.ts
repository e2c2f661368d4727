import { describe, expect, test } from "vitest";
import { crashLoopNotice, type DecidedChange, outcomeOf } from "../../index.ts";
import { network, node, port, spec, volume } from "../../testing/fixtures.ts";
import { World } from "../../testing/world.ts";

const status = (world, short = "web") => world.service(short).status;
const codes = (world, short = "web") => status(world, short).causes.map(({ code }) => code);
const running = (settings = {}) => new World().run({ web: spec("v1", settings) });
/** Lets the task be ready for that long, ends it, and brings up the next after its back-off. */
const crashAfter = (world, ms, slot = "1") => {
  world.wait(ms).end(slot).remove();
  return world
    .wait(Math.max(...world.tasks.map(({ notBefore = world.now }) => notBefore), world.now) - world.now)
    .settle();
};

describe("restarts", () => {
  test("are counted by slot and summed, and begin again with another version", () => {
    const world = running({ replicas: 2 });
    for (const slot of ["1", "2", "1"]) crashAfter(world, 100_000, slot);
    expect(world.tasksOf().map(({ restarts }) => restarts.count)).toEqual([2, 1]);
    expect(status(world).restarts).toMatchObject({ count: 3, lastCause: "exited with code 1" });

    world.run({ web: spec("v2", { replicas: 2 }) });
    expect([status(world).restarts, world.service().restartsTotal]).toEqual([undefined, 3]);
  });

  test("count only once the next container has started", () => {
    const world = running({ restart: { delayMs: 60_000 } })
      .end("1")
      .settle();
    expect(status(world).restarts).toBeUndefined();
    expect(status(world.wait(60_000).settle()).restarts.count).toBe(1);
  });

  test("leave out a task that is not replaced, and one that never started", () => {
    expect(
      running({ restart: { condition: "none" } })
        .end("1")
        .settle()
        .service().restartsTotal,
    ).toBeUndefined();
    const world = running().end("1").remove().prepare().end("1", { kind: "failed" }).wait(1000).settle();
    expect(world.tasksOf()[0].restarts.count).toBe(1);
  });
});

describe("a crash loop", () => {
  test("is named from the second crash until a task has lasted twice as long, with one notice", () => {
    const world = running();
    const notices = [];
    const seen = [8000, 8000, 8000, 8000].map((uptime) => {
      const before = world.service();
      crashAfter(world, uptime);
      notices.push(crashLoopNotice(before, world.service(), world.now));
      return codes(world);
    });
    expect(seen).toEqual([["recovering"], ["crash-loop"], ["crash-loop"], ["crash-loop"]]);
    expect(notices.filter(Boolean)).toMatchObject([
      { text: "shop_web: slot 1 is in a crash loop: its last task exited with code 1", data: { restarts: 2 } },
    ]);
    expect(codes(world.wait(16_000))).toEqual(["crash-loop"]);
    expect(codes(world.wait(1000))).toEqual([]);
  });

  test("is suspected after one early crash, until the next task has outlived it", () => {
    const world = crashAfter(running(), 8000);
    expect(status(world).reasons).toEqual([
      "slot 1 is not yet known to be stable: its last task exited with code 1 after 8 s",
    ]);
    expect([codes(world.wait(12_999)), codes(world.wait(1))]).toEqual([["recovering"], []]);
    expect(codes(crashAfter(running(), 16_000))).toEqual([]);
    expect(codes(crashAfter(running(), 8000).run({ web: spec("v2") }))).toEqual([]);
  });

  test("is found with uneven uptimes, and among tasks that never get ready", () => {
    const uneven = crashAfter(crashAfter(crashAfter(running(), 2000), 20_000), 3000);
    expect(codes(uneven.wait(30_000))).toEqual(["crash-loop"]);

    const neverReady = running().wait(100_000);
    for (let crashes = 0; crashes < 3; crashes++) neverReady.end("1").remove().wait(4000).prepare().start();
    expect(codes(neverReady)).toEqual(["crash-loop", "task-not-ready"]);
  });

  test("is not crashes that are minutes apart, and ends with a new version or a stop", () => {
    const stopped = crashAfter(crashAfter(running(), 8000), 8000);
    stopped.ask({ kind: "stop" });
    expect(codes(stopped.settle())).toEqual(["suspended"]);
    expect(codes(crashAfter(crashAfter(crashAfter(running(), 5000), 120_000), 5000))).toEqual(["recovering"]);
    expect(codes(crashAfter(crashAfter(running(), 8000), 8000).run({ web: spec("v2") }))).toEqual([]);
  });
});

test("a wait for delay is a reason while another task waits for it", () => {
  const web = (version) => ({ web: spec(version, { replicas: 2, update: { delayMs: 30_000 } }) });
  const world = new World().run(web("v1")).run(web("v2"));
  expect(world.show()).toEqual(["1 v2 ready", "2 v1 ready", "2 v2 prepared"]);
  expect(status(world)).toMatchObject({
    reasons: ["waits 30 s between replacements (update_config.delay)"],
    causes: [{ until: world.now + 30_000 }],
    outdated: [{ release: 1, image: "app:1", tasks: 1 }],
  });
  expect(status(world.wait(30_000).settle())).toMatchObject({ reasons: [], outdated: undefined });
});

test("a service that a failed release left unchanged is of the good release, and so are its later tasks", () => {
  const world = new World().run({ web: spec("v1"), db: spec("v1") });
  world.deploy({ web: spec("v2"), db: spec("v1") });
  world.prepare().remove().start().end("web").wait(1000).settle();
  expect(world.release.state).toBe("rolled-back");
  expect(world.service("db").target.release).toBe(1);
  expect(world.end("db").settle().tasksOf("db")).toMatchObject([{ release: 1 }]);

  expect(world.stack.acknowledged).toBeUndefined();
  expect(world.deploy({ web: spec("v1"), db: spec("v1") })).toMatchObject({ outcome: "unchanged" });
  expect(world.stack.acknowledged).toBe(2);
});

describe("a canary", () => {
  const web = (version, replicas = 1) => ({
    web: spec(version, { replicas, ...port, canary: { steps: [{ percent: 10, manual: true }] } }),
  });
  const onTrial = () => new World().run(web("v1")).run(web("v2"));
  function scale(world, count) {
    const decision = world.ask({ kind: "scale", replicas: { web: count } });
    const change: DecidedChange = {
      id: "c",
      stack: "shop",
      kind: "scale",
      createdAt: 0,
      decision,
      replicas: { web: count },
    };
    return () => outcomeOf(change, { ...world, services: [world.service()] }).state;
  }

  test("has all the traffic while no old task is ready, and says so", () => {
    const world = onTrial();
    expect(status(world).canaryPercent).toBe(10);
    expect(status(world.end("1"))).toMatchObject({ canaryPercent: 100 });
    expect(codes(world)).toContain("canary-alone");
    expect(status(world.settle()).canaryPercent).toBe(10);
  });

  test("stops with a scale to 0 without passing, and goes on once an old task is back", () => {
    const world = onTrial();
    const down = scale(world, 0);
    expect(down()).toBe("running");
    expect([world.settle().show(), world.release.state, down()]).toEqual([[], "rolling", "succeeded"]);
    expect([status(world).canaryPercent, codes(world)]).toEqual([0, ["canary-at-zero"]]);

    const up = scale(world, 1);
    expect([world.boot("canary-1").routes.get("shop_web").split.percent, up()]).toEqual([0, "running"]);
    expect(world.settle().show()).toEqual(["1 v1 ready", "canary-1 v2 ready"]);
    expect([status(world).canaryPercent, up()]).toEqual([10, "succeeded"]);
  });

  test("is skipped by a deploy of 0 replicas", () => {
    const world = new World().run(web("v1")).run(web("v2", 0));
    expect([world.show(), world.release.state]).toEqual([[], "succeeded"]);
  });
});

test("on a drained node, a service with no data names the one that its bridge network ties it to", () => {
  const services = { web: spec("v1", { template: network }), db: spec("v1", { template: { ...network, ...volume } }) };
  const world = new World(node("n1"), node("n2")).run(services);
  const [name] = world.nodesOf("db");
  world.setNode(name, { availability: "drain" });
  expect(status(world, "db").reasons).toEqual([`slot 1 stays on ${name}, which is drained but has data that it needs`]);
  expect(status(world).reasons).toEqual([
    `slot 1 stays on ${name}, which is drained, since a bridge network ties it to shop_db. To let it move, run baton network enable, and deploy again`,
  ]);
});

test("a renamed service is told that its old self has the port", () => {
  const refusalOf = (services) => (running(port).deploy(services) as any).refusal.message;
  expect(refusalOf({ app: spec("v1", port) })).toMatch(
    /^shop_app wants port 8080, which shop_web has\. shop_web is deployed but not in the file\..*--prune/,
  );
  expect(refusalOf({ app: spec("v1", port), web: spec("v1", port) })).toMatch(
    /^shop_app and shop_web both want port 8080/,
  );
});

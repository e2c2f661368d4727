import { describe, expect, test } from "vitest";
import { network, port, spec } from "../../testing/fixtures.ts";
import { World } from "../../testing/world.ts";

const table = (world) => world.routes.get("shop_web");

function withLoad(world, load, held = 0) {
  world.edge = { load: { shop_web: { mean: 0, burst: 0, since: 0, ...load } }, held: { shop_web: held } };
  return world.plan();
}

describe("sleep", () => {
  const web = (version, sleep) => ({ web: spec(version, { ...port, autoscale: { idleMs: 10_000, sleep } }) });
  function asleep(sleep) {
    const world = new World().run(web("v1", sleep));
    return withLoad(world, { idleSince: world.now }).wait(10_000).remove().prepare();
  }

  test("it comes after idle, and not while anything is open or an edge is silent", () => {
    const world = new World().run(web("v1", "stop"));
    expect(world.wait(60_000).show()).toEqual(["1 v1 ready"]);
    expect(withLoad(world, { mean: 1 }).wait(60_000).show()).toEqual(["1 v1 ready"]);
    expect(withLoad(world, { idleSince: world.now }).wait(9999).show()).toEqual(["1 v1 ready"]);
    expect(world.wait(1).show()).toEqual(["1 v1 leaving", "1 v1 pending"]);
  });

  test.each([
    ["stop", "prepared", "starting"],
    ["pause", "asleep", "ready"],
  ])("with %s the task is %s, requests are held, and they wake it once", (sleep, resting, woken) => {
    const world = asleep(sleep);
    expect(world.show()).toEqual([`1 v1 ${resting}`]);
    expect(table(world)).toMatchObject({ expected: true, ports: [{ targets: [] }] });
    expect(withLoad(world, {}, 200).show()).toEqual([`1 v1 ${woken}`]);
  });

  test.each(["stop", "pause"])("with %s a deploy proves the new version before it sleeps again", (sleep) => {
    const world = asleep(sleep);
    world.deploy(web("v2", sleep));
    expect(world.prepare().remove().boot().show()).toEqual(["1 v2 ready"]);
    expect(world.release.state).toBe("rolling");
    expect(world.settle().service().status.asleep).toBe(true);
    expect(world.release.state).toBe("succeeded");
  });

  test.each([
    [undefined, 1000],
    [true, undefined],
  ])("with frozen %s the planner looks for a late request after %s ms", (frozen, ms) => {
    const world = asleep("pause");
    world.tasks = world.tasks.map((task) => ({ ...task, frozen }));
    expect(world.plan().wakes.get("shop_web").at(-1)).toBe(ms && world.now + ms);
  });

  test("a deploy of another service does not wake it", () => {
    const world = asleep("stop");
    world.deploy({ ...web("v1", "stop"), api: spec("v1") });
    expect(world.show()).toEqual(["1 v1 prepared"]);
    expect(world.settle().release.state).toBe("succeeded");
  });

  test("a wake that fails refuses the held requests and gives the cause", () => {
    const world = withLoad(asleep("stop"), {}, 1).start().end("1");
    expect(table(world).expected).toBe(false);
    expect(world.service().status.reasons[0]).toBe("its last wake failed: the task exited with code 1");
    expect(table(world.wait(1000)).expected).toBe(true);
  });

  test("a plan warns of a call by name that no edge would see", () => {
    const caller = spec("v1", { template: { ...network, environment: { URL: "http://web:80/" } } });
    const { warnings } = new World().deploy(
      { web: spec("v1", { ...port, autoscale: {}, template: network }), caller },
      { dryRun: true },
    );
    expect(warnings).toEqual([
      expect.stringContaining("straight to tasks"),
      expect.stringContaining("called by name from caller"),
    ]);
  });
});

describe("autoscale", () => {
  const web = (version) => ({ web: spec(version, { ...port, autoscale: { min: 1, max: 3, concurrency: 5 } }) });

  test("in mid-rollout it adds slots of the new version, up to max", () => {
    const world = new World().run(web("v1"));
    world.deploy(web("v2"));
    expect(withLoad(world, { mean: 2, burst: 40 }).show()).toEqual([
      "1 v1 ready",
      "1 v2 pending",
      "2 v2 starting",
      "3 v2 starting",
    ]);
  });

  test("scale says what governs the service", () => {
    const { refusal } = new World().run(web("v1")).ask({ kind: "scale", replicas: { web: 2 } });
    expect(refusal.message).toContain("governed by x-baton.autoscale, between 1 and 3");
  });
});

describe("canary", () => {
  const web = (version, canary) => ({ web: spec(version, { replicas: 4, ...port, canary }) });
  const old = ["1 v1 ready", "2 v1 ready", "3 v1 ready", "4 v1 ready"];
  function onTrial(canary = {}) {
    const world = new World().run(web("v1", canary));
    world.deploy(web("v2", canary));
    return world.boot();
  }
  function withTallies(world, canary, stable = {}) {
    const tally = (given) => ({ requests: 100, errors: 0, waitedMs: 1000, ...given });
    world.edge = {
      trials: { shop_web: { trial: table(world).split.trial, canary: tally(canary), stable: tally(stable) } },
    };
    return world.plan();
  }

  test("a good one goes through its steps to the ordinary rollout, and leaves nothing", () => {
    const world = onTrial();
    expect(world.show()).toEqual([...old, "canary-1 v2 ready"]);
    expect(table(world).ports[0].targets.filter(({ canary }) => canary)).toHaveLength(1);
    expect(table(withTallies(world, {}).wait(60_000)).split.percent).toBe(10);
    expect(table(world.boot()).split.percent).toBe(50);
    expect(withTallies(world, {}).wait(60_000).settle().show()).toEqual(old.map((line) => line.replace("v1", "v2")));
    expect(world.release.state).toBe("succeeded");
  });

  test.each([
    [{ errors: 3 }, {}, 0, "rolled-back"],
    [{ errors: 2 }, {}, 0, "rolling"],
    [{ errors: 12 }, { errors: 10 }, 0, "rolling"],
    [{ requests: 19, errors: 19 }, {}, 0, "rolling"],
    [{ waitedMs: 5000 }, {}, 0, "rolling"],
    [{ waitedMs: 5000 }, {}, 60_000, "rolled-back"],
  ])("%o against %o after %i ms is %s, with no old task touched", (canary, stable, ms, state) => {
    const world = withTallies(onTrial({ maxLatencyRatio: 2 }), canary, stable)
      .wait(ms)
      .remove();
    expect(world.release.state).toBe(state);
    expect(world.show().slice(0, 4)).toEqual(old);
  });

  test("a slot that crashes meanwhile gets the old version again", () => {
    expect(onTrial().end("2").remove().boot().show()).toEqual([...old, "canary-1 v2 ready"]);
  });

  test("with too few requests a step waits for promote, until the progress deadline", () => {
    const world = onTrial().prove().wait(120_000);
    expect(world.service().status.reasons).toEqual([expect.stringContaining("baton promote shop_web")]);
    expect(world.wait(540_000).remove().release.state).toBe("rolled-back");
  });

  test("blue-green moves all traffic at once, and keeps it there", () => {
    const world = onTrial({ steps: [{ percent: 0 }, { percent: 100 }] });
    world.ask({ kind: "promote" });
    expect(table(world).split.percent).toBe(0);
    expect(world.boot().tasksOf()).toHaveLength(8);
    withTallies(world, {}).wait(60_000).prepare();
    expect(world.show()).toContain("1 v1 leaving");
    expect(table(world).split.percent).toBe(100);
  });

  test("abort takes it back, and promote with full skips the steps", () => {
    const aborted = onTrial();
    aborted.ask({ kind: "abort" });
    expect(aborted.remove().show()).toEqual(old);
    expect(aborted.release).toMatchObject({ state: "rolled-back", reason: "it was aborted." });
    const promoted = onTrial();
    promoted.ask({ kind: "promote", full: true });
    expect(promoted.settle().release.state).toBe("succeeded");
  });
});

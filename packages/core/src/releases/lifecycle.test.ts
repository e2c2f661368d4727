import { describe, expect, test } from "vitest";
import { imageNeedsOf, matchesStack, outcomeOf, StackPattern } from "../index.ts";
import { node, port, spec, volume } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";

const web = (version, rest = {}) => spec(version, { ...port, dependsOn: { db: "healthy" }, ...rest });
const db = spec("v1", { template: volume });
const ids = (world: World, short = "web") => world.tasksOf(short).map(({ id }) => id);

function shop(...nodes): World {
  const world = new World(...nodes).run({ web: web("v1"), db });
  world.ask({ kind: "scale", replicas: { web: 3 } });
  return world.settle();
}

/** Asks, and returns a function that tells how the change stands. */
function ask(world: World, request) {
  const change = { id: "c", stack: "shop", kind: request.kind, createdAt: 0, decision: world.ask(request) };
  return () =>
    outcomeOf(change, { generation: world.generation, stack: world.stack, services: [...world.services.values()] });
}

function stopped(): World {
  const world = shop();
  world.ask({ kind: "stop" });
  return world.settle();
}

describe("stop and start", () => {
  test("go in the order of depends_on, and keep the counts, the pins and the releases", () => {
    const world = shop();
    const stop = ask(world, { kind: "stop" });
    expect([world.show(), world.show("db")]).toEqual([
      ["1 v1 leaving", "2 v1 leaving", "3 v1 leaving"],
      ["1 v1 ready"],
    ]);
    expect(world.routes.get("shop_web")!.expected).toBe(false);
    expect(world.remove("web").show("db")).toEqual(["1 v1 leaving"]);
    expect(stop().state).toBe("running");
    expect(world.settle().wait(86_400_000).tasks).toEqual([]);
    expect(stop().state).toBe("succeeded");
    expect(world.pins).toHaveLength(1);
    expect(imageNeedsOf(world.stack!, [], [...world.services.values()]).map(({ use }) => use)).toEqual([
      "idle",
      "idle",
    ]);

    const start = ask(world, { kind: "start", service: "web" });
    expect(world.routes.get("shop_web")!.expected).toBe(true);
    expect(world.prepare().start().show()).toEqual(["1 v1 prepared", "2 v1 prepared", "3 v1 prepared"]);
    expect(world.ready().boot().show()).toEqual(["1 v1 ready", "2 v1 ready", "3 v1 ready"]);
    expect(start().state).toBe("running");
    world.prove();
    expect(start().state).toBe("succeeded");
    expect(world.releases).toHaveLength(1);
  });

  test.each(["v1", "v2"])(
    "a deploy of %s starts it with the counts from before, and no other version first",
    (version) => {
      const world = stopped();
      world.deploy({ web: web(version), db });
      expect(world.show()).toEqual([]);
      expect(world.settle().show()).toEqual([1, 2, 3].map((slot) => `${slot} ${version} ready`));
      expect(world.release).toMatchObject({ number: 2, state: "succeeded" });
    },
  );

  test.each([
    [2, 3, [expect.stringContaining("3 replicas, as before it was stopped")]],
    [4, 4, []],
  ])(
    "a file that had 2 replicas and now has %i starts a service that was scaled to 3 with %i",
    (replicas, count, warnings) => {
      const world = new World().run({ web: spec("v1", { replicas: 2 }) });
      world.ask({ kind: "scale", replicas: { web: 3 } });
      world.settle().ask({ kind: "stop" });
      const file = { web: spec("v2", { replicas }) };
      expect(world.settle().deploy(file)).toMatchObject({ warnings });
      expect(world.settle().show()).toHaveLength(count);
      expect(world.run(file).show()).toHaveLength(replicas);
    },
  );

  test("an update starts its service and what that depends on, and scale starts nothing", () => {
    const world = stopped();
    world.ask({ kind: "scale", replicas: { web: 1 } });
    expect(world.settle().tasks).toEqual([]);
    expect(world.ask({ kind: "update", service: "web", image: "app:2" })).toMatchObject({
      warnings: ["shop_db was stopped, and is started too."],
    });
    expect([world.settle().show(), world.show("db")]).toEqual([["1 v1 ready"], ["1 v1 ready"]]);
  });

  test("a plan says that it switches a stopped schedule on", () => {
    const file = { web: spec("v1", { schedule: { cron: "@daily" } }) };
    const world = new World().run(file);
    world.ask({ kind: "stop" });
    expect(JSON.stringify(world.deploy(file, { dryRun: true }))).toMatch(/"update".*"is started","runs at/);
  });

  test("a job that has completed is not run again", () => {
    const world = new World().run({ job: spec("v1", { job: true }) });
    world.end("job", { exitCode: 0 }).settle().ask({ kind: "stop" });
    const start = ask(world, { kind: "start" });
    expect(world.tasks).toEqual([]);
    expect(start().state).toBe("succeeded");
  });

  test("stop warns of dependents, is refused during a release, and does not vouch for a lost node", () => {
    const world = shop(node("n1"), node("n2"));
    expect(world.ask({ kind: "stop", service: "db" })).toMatchObject({
      warnings: ["shop_web depends on shop_db, and keeps running."],
    });
    const stop = ask(world.settle().setNode("n2", { state: "lost" }), { kind: "stop" });
    world.settle();
    expect(stop()).toMatchObject({ state: "failed", message: expect.stringContaining("may still have a task on n2") });
    world.deploy({ web: web("v2"), db });
    expect(world.ask({ kind: "stop" })).toMatchObject({ refusal: { details: { code: "release-under-way" } } });
  });

  test.each([
    ["resumes as stopped", false, undefined],
    ["is put on hold if it was started since", true, "held"],
  ])("a restored stack that was stopped %s", (_, runs, state) => {
    const orphans = runs ? shop().tasks : [];
    const world = stopped();
    world.generation = "g2";
    world.stack = { ...world.stack!, restored: { state: "comparing" } };
    world.setNode("n1", { surveyed: "g2", orphans }).settle();
    expect(world.stack.restored?.state).toBe(state);
    expect(world.tasks).toEqual([]);
  });
});

test("a stop that a deploy overtakes does not report the service as stopped, and a later stop does", () => {
  const migrate = (version) => spec(version, { job: true });
  const world = shop();
  const stop = ask(world, { kind: "stop", service: "web" });

  world.deploy({ web: web("v2"), db, migrate: migrate("v1") });
  world.settle();

  expect(stop()).toEqual({ state: "failed", message: "shop_web did not stop: a later release starts it again." });
  world.end("migrate", { exitCode: 1 }).settle();
  expect(ask(world, { kind: "stop", service: "web" })().state).toBe("succeeded");
});

describe("restart", () => {
  test("is not over while a task that was leaving already still runs", () => {
    const world = shop();
    world.ask({ kind: "scale", replicas: { web: 0 } });
    const restart = ask(world, { kind: "restart", service: "web" });

    expect([restart().state, world.show()[0]]).toEqual(["running", "1 v1 leaving"]);
    world.settle();
    expect(restart().state).toBe("succeeded");
  });

  test("replaces dependencies first, and one task at a time with its successor prepared", () => {
    const world = shop();
    const before = ids(world);
    const restart = ask(world, { kind: "restart" });
    expect(world.prepare().remove().boot().show()).toEqual(["1 v1 ready", "2 v1 ready", "3 v1 ready"]);
    expect(world.prove().show()).toEqual(["1 v1 ready", "1 v1 pending", "2 v1 ready", "3 v1 ready"]);
    expect(
      world
        .prepare()
        .prepare()
        .show()
        .filter((line) => line.endsWith("leaving")),
    ).toEqual(["1 v1 leaving"]);
    expect(ids(world.settle()).filter((id) => before.includes(id))).toEqual([]);
    expect(restart()).toEqual({ state: "succeeded", message: "shop is restarted." });
    expect(world.releases).toHaveLength(1);
  });

  test("fails with its first new task, and leaves the others as they are", () => {
    const world = shop();
    const before = ids(world);
    const restart = ask(world, { kind: "restart", service: "web" });
    world.prepare().remove().start().end("1").settle();
    expect(restart()).toEqual({ state: "failed", message: "shop_web did not restart: slot 1 exited with code 1." });
    expect(ids(world).slice(1)).toEqual(before.slice(1));
  });

  test("neither supersedes a deploy nor waits for its migration", () => {
    const world = shop();
    world.deploy({ web: web("v2"), db, migrate: spec("v2", { job: true }) });
    const before = ids(world.settle());
    const restart = ask(world, { kind: "restart", service: "web" });
    expect(world.settle().show()).toEqual(["1 v1 ready", "2 v1 ready", "3 v1 ready"]);
    expect(ids(world).filter((id) => before.includes(id))).toEqual([]);
    expect(restart().state).toBe("succeeded");
    expect(world.end("migrate", { exitCode: 0 }).settle().release).toMatchObject({ number: 2, state: "succeeded" });
  });

  test.each([1, 0])("--spread evens out stop-first tasks with parallelism %i, except pinned ones", (parallelism) => {
    const world = new World().run({ web: web("v1", { replicas: 3, update: { parallelism } }), db });
    world.nodes.push(node("n2"), node("n3"));
    world.ask({ kind: "restart" });
    expect(world.settle().nodesOf()).toEqual(["n1", "n1", "n1"]);
    expect(world.ask({ kind: "restart", spread: true })).toMatchObject({
      warnings: ["shop_db stays where its data is."],
    });
    expect(world.settle().nodesOf().toSorted()).toEqual(["n1", "n2", "n3"]);
    expect(world.nodesOf("db")).toEqual(["n1"]);
  });

  test("--spread also evens out services that have one task each", () => {
    const names = ["a", "b", "c", "d", "e", "f"];
    const world = new World().run(Object.fromEntries(names.map((name) => [name, spec("v1")])));
    world.nodes.push(node("n2"), node("n3"));
    const restart = ask(world, { kind: "restart", spread: true });
    world.settle();
    expect(names.flatMap((name) => world.nodesOf(name)).toSorted()).toEqual(["n1", "n1", "n2", "n2", "n3", "n3"]);
    expect(restart().state).toBe("succeeded");
  });

  test("--spread uses a new node that has the very image which is in no registry, and names one that has not", () => {
    const world = new World();
    world.lookUp = (_, id) => ({ found: "local", pinned: id === "n3" ? "sha256:2" : "sha256:1" });
    const file = { web: spec("v1", { replicas: 4 }) };
    world.run(file).nodes.push(node("n2"), node("n3"));
    expect(world.ask({ kind: "restart", spread: true })).toMatchObject({
      warnings: ["shop_web is not spread to n3: that node lacks the image app:1, which is in no registry."],
    });
    expect(world.settle().nodesOf().toSorted()).toEqual(["n1", "n1", "n2", "n2"]);
    expect(world.deploy(file)).toMatchObject({ outcome: "unchanged" });
  });

  test("gives a slot that had given up another try, and starts nothing that is stopped", () => {
    const world = new World().run({ web: spec("v1", { restart: { condition: "none" } }) });
    expect(world.end("web").settle().show()).toEqual([]);
    world.ask({ kind: "restart" });
    expect(world.settle().show()).toEqual(["1 v1 ready"]);
    expect(stopped().ask({ kind: "restart" })).toMatchObject({ refusal: { details: { code: "is-stopped" } } });
  });
});

describe("a stack that expires", () => {
  const services = { web: web("v1"), db };
  const preview = () => {
    const world = new World();
    world.deploy(services, { expiresInSeconds: 60 });
    return world;
  };

  test("is removed that long after its release has ended, and keeps its pins", () => {
    const world = preview().wait(120_000).settle().wait(59_999);
    expect(world.stack!.removing).toBeUndefined();
    expect(world.wait(1).settle().services.size).toBe(0);
    expect(world.pins).toHaveLength(1);
  });

  test("is renewed by any deploy, which says so, until one says never", () => {
    const world = preview().settle().wait(50_000);
    expect(world.deploy(services)).toMatchObject({
      outcome: "unchanged",
      warnings: [expect.stringContaining("still expires")],
    });
    expect(world.wait(50_000).stack).toMatchObject({ expiry: { at: world.now + 10_000 } });
    world.deploy(services, { expiresInSeconds: null });
    expect(world.wait(86_400_000).stack!.removing).toBeUndefined();
  });

  test("is left alone while it is on hold", () => {
    const world = preview().settle();
    world.generation = "g2";
    expect(world.wait(120_000).stack!.removing).toBeUndefined();
  });
});

test.each([
  ["pr-*", "pr-12", true],
  ["pr-*", "prod", false],
  ["pr-*", "my-pr-1", false],
  ["*-preview", "shop-preview", true],
  ["a*a", "a", false],
  ["a.b", "a-b", false],
  ["shop", "shop2", false],
])("the pattern %s, given %s: %s", (pattern, stack, matches) => {
  expect(matchesStack([StackPattern.parse(pattern)], stack)).toBe(matches);
});

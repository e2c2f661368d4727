import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { type Action, hasReached, isCanarySlot, isOnTrial, type PlanEntry, type Task } from "../index.ts";
import { node, port, spec, volume } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";

const manual = (...percents: number[]) => ({ steps: percents.map((percent) => ({ percent, manual: true })) });
const password = (text: string) => ({ files: [{ target: "/run/secrets/password", content: { data: btoa(text) } }] });
const lines = (plan: PlanEntry[]) =>
  Object.fromEntries(plan.map(({ service, action, details }) => [service.slice(5), [action, ...details]]));

describe("every kind of preview says what then runs", () => {
  const version = fc.constantFrom("v1", "v1", "v2", "v3");
  const order = fc.record({ order: fc.constantFrom("stop-first", "start-first"), parallelism: fc.nat(2) });
  const replicas = fc.option(fc.integer({ min: 1, max: 3 }), { nil: undefined });
  const optional = <Value>(value: fc.Arbitrary<Value>) => fc.option(value, { nil: undefined, freq: 3 });
  const file = fc
    .record({
      db: fc.tuple(version, fc.constantFrom("a", "a", "b")),
      web: fc.tuple(version, replicas, order, fc.boolean(), fc.constantFrom("rollback", "rollback", "pause")),
      migrate: optional(fc.tuple(version, fc.constantFrom(undefined, undefined, ["web"]))),
      agent: optional(version),
    })
    .map(({ db, web: [web, count, update, hasCanary, failureAction], migrate, agent }) => ({
      db: spec(db[0], { template: { ...volume, ...password(db[1]) } }),
      web: spec(web, {
        ...port,
        replicas: count,
        update: { ...update, failureAction },
        canary: hasCanary ? manual(10, 50) : undefined,
        dependsOn: { db: "healthy" },
      }),
      ...(migrate && { migrate: spec(migrate[0], { job: true, exclusive: migrate[1], dependsOn: { db: "healthy" } }) }),
      ...(agent && { agent: spec(agent, { mode: "global" }) }),
    }));
  const deploy = fc.record({ kind: fc.constant("deploy"), spec: fc.record({ services: file }), prune: fc.boolean() });
  const actions = [
    fc.record({ kind: fc.constant("rollback"), to: optional(fc.integer({ min: 1, max: 2 })) }),
    fc.record({ kind: fc.constant("abort") }),
    fc.record({ kind: fc.constant("promote"), full: fc.boolean() }),
    fc.record({ kind: fc.constant("scale"), replicas: fc.record({ web: fc.nat(4) }) }),
  ];
  const restart = fc.record({
    kind: fc.constant("update"),
    service: fc.constantFrom("db", "web"),
    force: fc.constant(true),
  });
  const stop = fc.constant({ kind: "stop", service: "web" });
  /** A change, how many rounds it gets before the next, and whether `web` then crashes. */
  const past = fc.record({
    request: fc.oneof({ arbitrary: deploy, weight: 10 }, ...actions, restart, stop),
    rounds: fc.constantFrom(0, 1, 2, 3, 4, 12),
    crashes: fc.constantFrom(false, false, false, true),
  });

  function round(world: World, seen = new Map<string, Task>()): void {
    world.remove().prepare().start();
    for (const task of world.tasks) if (hasReached(task, "running")) seen.set(task.id, task);
    if (world.tasksOf("migrate").some(({ state }) => state === "running")) world.end("migrate", { exitCode: 0 });
    world.ready().prove();
  }

  /** Lets everything go well, and returns every task that ran. */
  function finish(world: World): Task[] {
    const seen = new Map<string, Task>();
    const state = () => JSON.stringify([world.tasks, [...world.services.values()], world.release.state]);
    for (let before = ""; before !== state(); world.wait(5000)) {
      before = state();
      round(world, seen);
      const web = world.service();
      if (isOnTrial(web?.rollout) && web.target.release === world.release.number)
        world.ask({ kind: "promote", full: true });
    }
    return [...seen.values()];
  }

  function previewOrRefusal(world: World, request): any {
    if (request.kind === "deploy") return world.ask({ ...request, dryRun: true });
    try {
      return world.preview(request);
    } catch (error: any) {
      if (!error.refusal) throw error;
      return error;
    }
  }

  const runs = (task: Task) => task.desired === "running" && hasReached(task, "running") && !task.ending;
  const isAmong = (tasks: Task[]) => (task: Task) => tasks.some(({ id }) => id === task.id);

  /** `before` ran when the preview was made, and `started` have started since. */
  function observe(world: World, service: string, before: Task[], started: Task[]) {
    const own = (tasks: Task[]) => tasks.filter((task) => task.service === service);
    const target = world.services.get(service)?.target;
    const isLeft = isAmong(world.tasks);
    const stopped = own(before).filter((task) => !isLeft(task) && !(task.job && target));
    const fresh = own(started).filter((task) => isLeft(task) || (task.job && task.revision === target?.revision));
    const version = target && !target.paused && !target.spec.job && target.spec.template.environment.VERSION;
    return {
      isRemoved: !target,
      tasks: { start: fresh.length, stop: stopped.length, keep: own(before).length - stopped.length },
      changesVersion:
        version && own(before).length > 0
          ? stopped.some(({ template }) => template.environment.VERSION !== version)
          : undefined,
    };
  }

  /** Returns whether the request was accepted, and so had an outcome to compare. */
  function compare(origin: World, request): boolean {
    const world = origin.copy();
    const preview = previewOrRefusal(world, request);
    expect([world.tasks, world.releases]).toEqual([origin.tasks, origin.releases]);
    const before = world.tasks.filter(runs);
    const decision: any = world.ask(request);
    expect(decision.refusal?.message).toBe(preview.refusal?.message);
    if (decision.refusal) return false;
    expect(preview.unchanged ?? preview.outcome === "unchanged").toBe(decision.outcome === "unchanged");
    expect(preview.warnings).toEqual(expect.arrayContaining(decision.warnings));

    const started = finish(world).filter((task) => !isCanarySlot(task.slot) && !isAmong(before)(task));
    const plan: PlanEntry[] = preview.plan;
    expect(plan.map(({ service }) => service)).toEqual(expect.arrayContaining([...world.services.keys()]));
    for (const { service, action, stage, details, tasks } of plan) {
      const seen = observe(world, service, before, started);
      const about = `${request.kind}: ${action} ${service}: ${details.join("; ")}`;
      expect(action === "remove", about).toBe(seen.isRemoved);
      const isOvertaken = details.some((line) => line.endsWith("so more may restart"));
      if (isOvertaken && service === "shop_migrate") continue;
      expect(tasks!.start + tasks!.keep, about).toBe(seen.tasks.start + seen.tasks.keep);
      // A service that is not at rest moves on while it waits for its turn, so the timing decides which tasks go.
      const { status, slots = {} } = origin.services.get(service) ?? {};
      const shrinksLater = stage > 1 && !status?.settled && tasks!.start + tasks!.keep < Object.keys(slots).length;
      if (isOvertaken || shrinksLater) continue;
      expect(tasks, about).toEqual(seen.tasks);
      expect(action === "keep" && seen.tasks.start + seen.tasks.stop > 0, about).toBe(false);
      if (seen.changesVersion === undefined) continue;
      expect(details.includes("environment: VERSION"), about).toBe(seen.changesVersion);
    }
    return true;
  }

  test("in generated histories", { timeout: 600_000 }, () => {
    const compared: string[] = [];
    const histories = fc.array(past, { minLength: 1, maxLength: 3 });
    const property = fc.property(file, histories, fc.tuple(deploy, ...actions), (first, history, requests) => {
      const origin = Object.assign(new World(node("n1"), node("n2")), { rounds: 2 });
      origin.deploy(first);
      finish(origin);
      for (const { request, rounds, crashes } of history) {
        origin.ask(request as never);
        for (let count = 0; count < rounds; count++) round(origin);
        if (crashes) origin.start().end("web");
        origin.plan().plan();
      }
      for (const request of requests) if (compare(origin, request)) compared.push(request.kind);
    });

    fc.assert(property, {
      numRuns: Number(process.env.BATON_PREVIEW_RUNS ?? 40),
      seed: Number(process.env.BATON_PREVIEW_SEED ?? 1),
      endOnFailure: true,
    });

    expect(new Set(compared)).toEqual(new Set(["deploy", "rollback", "abort", "promote", "scale"]));
  });
});

describe("going back", () => {
  const stack = (version: string) => ({
    db: spec(version, { template: { ...volume, image: `db:${version}` } }),
    api: spec(version, { dependsOn: { db: "healthy" } }),
  });
  /** `db` is ready on v2, and the new task of `api` has started. */
  function halfway(): World {
    const world = new World().run(stack("v1"));
    world.deploy(stack("v2"));
    return world.prepare().remove().boot().prove().prepare().remove().start();
  }

  test("a rollback names the database that an automatic one left on its data, and so does the history", () => {
    const world = halfway().end("api").settle();
    expect([world.release.state, world.show("db")]).toEqual(["rolled-back", ["1 v2 ready"]]);

    const { plan, warnings, restores } = world.preview({ kind: "rollback" });

    const changes = ["version: release 2 -> 1", "image: db:v2 -> db:v1 (1)", "environment: VERSION", "restarts 1 task"];
    expect(lines(plan)).toEqual({ db: ["update", ...changes, "stop-first, 1 at a time"], api: ["keep"] });
    expect(restores).toBe(1);
    expect(warnings).toEqual([
      expect.stringMatching(/^shop_db goes back .* release 1, but its data in shop_data does not.* release 2/),
    ]);
    expect(world.ask({ kind: "rollback" })).toMatchObject({ warnings });
    expect(world.settle().release.changes).toEqual([{ name: "shop_db", change: "changed", details: changes }]);
  });

  test("an abort says that the database stays", () => {
    const { plan, warnings } = halfway().preview({ kind: "abort" });
    expect(lines(plan)).toMatchObject({ db: ["keep"], api: expect.arrayContaining(["version: release 2 -> 1"]) });
    expect(warnings).toEqual([expect.stringContaining("shop_db stays on its new version")]);
  });

  test("a count that the file does not set is not said to go back", () => {
    const world = new World().run({ web: spec("v1") }).run({ web: spec("v2") });
    world.ask({ kind: "scale", replicas: { web: 3 } });
    const { web } = lines(world.settle().preview({ kind: "rollback" }).plan);
    expect(web).toContain("restarts 3 tasks");
    expect(web!.join()).not.toContain("replicas");
  });

  test("it names a secret that reverts and a job that runs again, or whose run is not undone", () => {
    const rotated = (blob: string) => ({
      db: spec("v1", { template: password(blob) }),
      migrate: spec(blob, { job: true }),
    });
    const world = new World().run(rotated("old")).end("migrate", { exitCode: 0 }).settle();
    world.run(rotated("new")).end("migrate", { exitCode: 0 }).remove().prepare().remove().start();
    const reverts = "shop_db gets back the value that release 1 had for /run/secrets/password.";
    expect(world.preview({ kind: "abort" }).warnings).toEqual([
      reverts,
      "shop_migrate has run for release 2, and what it did is not undone.",
    ]);

    const { plan, warnings } = world.settle().preview({ kind: "rollback" });
    expect(warnings).toEqual([
      reverts,
      "shop_migrate runs again, in its version of release 1, on the data as it is now.",
    ]);
    expect(lines(plan)).toMatchObject({
      db: expect.arrayContaining(["restarts 1 task"]),
      migrate: expect.arrayContaining(["run", "runs again"]),
    });
  });
});

test("neither scaling nor pruning rewrites what a release changed, and a restart shows as one", () => {
  const world = new World().run({ web: spec("v1"), other: spec("v1") }).run({ web: spec("v2"), other: spec("v1") });
  const recorded = [{ name: "shop_web", change: "changed", details: ["environment: VERSION", "restarts 1 task"] }];
  world.ask({ kind: "scale", replicas: { web: 2 } });
  expect(world.release.changes).toEqual(recorded);

  world.settle().ask({ kind: "update", service: "web", force: true });
  expect(world.release.changes).toEqual([
    { name: "shop_web", change: "restarted", details: ["changed: forced restart", "restarts 2 tasks"] },
  ]);

  for (let number = 4; number <= 23; number++) world.settle().deploy({ web: spec(`v${number}`), other: spec("v1") });
  expect(world.releases[0]).toMatchObject({ number: 4, changes: [{ name: "shop_web", change: "changed" }] });
});

test("a file that was deployed before the secrets of files were recorded is still unchanged", () => {
  const world = new World().run({ web: spec("v1") });
  expect(world.deploy({ web: spec("v1", { secretFiles: { "/key": "key" } }) }).outcome).toBe("unchanged");
});

describe("an action that names what it was decided on", () => {
  const web = (version: string) => ({ web: spec(version, { ...port, replicas: 2, canary: manual(10, 50) }) });
  const onTrial = () => new World().run(web("v1")).run(web("v2"));
  const kinds = ["promote", "abort", "rollback"] as const;

  test.each(kinds)("%s is refused once another release or step has come, and changes nothing", (kind) => {
    const request = { kind, expected: onTrial().preview({ kind }).expected } as Action;
    expect(request).toMatchObject({ expected: { release: 2, steps: { web: 1 } } });
    const [deployed, promoted, passed] = [onTrial().run(web("v3")), onTrial(), onTrial()];
    promoted.ask({ kind: "promote" });
    passed.ask({ kind: "promote", full: true });

    for (const [world, code] of [
      [deployed, "release-moved"],
      [promoted, "step-moved"],
      [passed, "step-moved"],
    ] as const) {
      const before = structuredClone([world.releases, world.service().target]);
      expect(world.ask(request)).toMatchObject({ refusal: { kind: "conflict", details: { code } } });
      expect([world.releases, world.service().target]).toEqual(before);
    }
    expect(onTrial().ask(request).outcome).toBe("accepted");
    expect(promoted.ask({ kind, expected: { release: 2 } }).outcome).toBe("accepted");
  });

  test("a promotion says where the traffic goes", () => {
    const first = (full: boolean) => lines(onTrial().preview({ kind: "promote", full }).plan).web![1];
    expect([first(false), first(true)]).toEqual([
      "new version's traffic: 10% -> 50%",
      "new version's traffic: 10% -> 100%",
    ]);
  });

  test("a scale to 0 brings no task to the canary's version, and a promotion there takes effect later", () => {
    const [world, down] = [onTrial(), { kind: "scale", replicas: { web: 0 } } as const];
    expect(lines(world.preview(down).plan).web).toEqual([
      "scale",
      "replicas: 2 -> 0",
      "stops 2 tasks",
      "stops 1 canary task",
    ]);
    world.ask(down);
    expect(lines(world.settle().preview({ kind: "promote" }).plan).web).toContain(
      "new version's traffic: 0% -> 50%, once it is scaled up",
    );
  });

  test("one that has nothing to do says so", () => {
    const world = new World().run(web("v1"));
    world.deploy(web("v2"));
    expect([1, 2].map(() => world.ask({ kind: "promote" }).outcome)).toEqual(["accepted", "unchanged"]);
    const scaled = new World().run(web("v1"));
    expect([2, 3, 3].map((count) => scaled.ask({ kind: "scale", replicas: { web: count } }).outcome)).toEqual([
      "unchanged",
      "accepted",
      "unchanged",
    ]);
  });
});

import { describe, expect, test } from "vitest";
import { node, port, spec, volume } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";

const bind = (source, readOnly = false) => ({ mounts: [{ type: "bind", source, target: "/data", readOnly }] });
const named = (source, rest = {}) => ({ mounts: [{ type: "volume", source, target: "/data", ...rest }] });
const db = (version, rest = {}) => spec(version, { template: volume, ...rest });
const prune = { prune: true };

describe("a renamed service", () => {
  test.each([
    ["the same volume", volume, volume, "refused"],
    ["the same volume and another image", volume, { ...volume, image: "other:1" }, "refused"],
    ["the same path", bind("/srv/pg"), bind("/srv/pg/"), "refused"],
    ["a path within the old one", bind("/srv"), bind("/srv/pg"), "refused"],
    ["a path around the old one", bind("/srv/pg"), bind("/srv"), "refused"],
    ["a volume on the old path", bind("/pg"), named("v", { driverOptions: { o: "bind", device: "/pg" } }), "refused"],
    ["a path that only begins alike", bind("/srv/pg"), bind("/srv/pg2"), "accepted"],
    ["another subpath", named("v", { subpath: "a" }), named("v", { subpath: "b" }), "accepted"],
    ["a volume for each service", named("{{.Service.Name}}"), named("{{.Service.Name}}"), "accepted"],
    ["data that it only reads", bind("/srv/pg"), bind("/srv/pg", true), "accepted"],
    ["data that the old one only reads", bind("/srv/pg", true), bind("/srv/pg"), "accepted"],
    ["the Docker socket", bind("/var/run/docker.sock"), bind("/var/run/docker.sock"), "accepted"],
  ])("with %s and no --prune", (_, before, after, outcome) => {
    const world = new World().run({ db: spec("v1", { template: before }) });
    expect(world.deploy({ pg: spec("v1", { template: after }) }).outcome).toBe(outcome);
  });

  test("is told both ways on, also by plan and while the old one is still rolling out", () => {
    const world = new World();
    world.deploy({ db: db("v1") });
    expect(world.deploy({ pg: db("v1") }, { dryRun: true }).refusal.message).toMatch(/--prune.*shares_data/);
    world.run({ pg: db("v1", { sharesData: true }) });
    expect([world.show("db"), world.show("pg")]).toEqual([["1 v1 ready"], ["1 v1 ready"]]);
  });

  test("is not mistaken for services of one file that share a volume", () => {
    const world = new World().run({ web: db("v1") }).run({ web: db("v1"), worker: db("v1") });
    expect(world.deploy({ worker: db("v2") }).outcome).toBe("accepted");
  });

  const both = (world) => [...world.boot().boot().show("db"), "|", ...world.show("pg")].join(" ");
  function renaming(template = {}) {
    const world = new World().run({ db: db("v1"), web: spec("v1") });
    world.lookUp = (image) => ({ found: "registry", pinned: `${image}@sha256:${image.at(-1)}` });
    world.deploy({ pg: spec("v2", { template: { ...volume, ...template } }), web: spec("v2") }, prune);
    return world;
  }

  test("with --prune starts after the old one has exited, and so does the old one in a rollback", () => {
    const world = renaming();
    expect(both(world)).toBe("1 v1 leaving | 1 v2 prepared");
    expect(both(world.settle())).toBe("| 1 v2 ready");
    expect(world.release.state).toBe("succeeded");
    world.ask({ kind: "rollback" });
    expect(both(world)).toBe("1 v1 prepared | 1 v2 leaving");
    expect(both(world.settle())).toBe("1 v1 ready |");
  });

  test("of the same image exits before an automatic rollback brings the old name back", () => {
    const world = renaming().prepare().remove().boot().end("web");
    expect(both(world)).toBe("1 v1 prepared | 1 v2 leaving");
    expect(both(world.settle())).toBe("1 v1 ready |");
    expect(world.release.state).toBe("rolled-back");
  });

  test("of another image stays once it was ready, and the old one cannot be started beside it", () => {
    const world = renaming({ image: "app:2" }).prepare().remove().boot().end("web").settle();
    expect(both(world)).toBe("| 1 v2 ready");
    expect(world.release).toMatchObject({ state: "rolled-back", reason: expect.stringContaining("db stays stopped") });
    expect(world.ask({ kind: "scale", replicas: { db: 1 } }).outcome).toBe("refused");
    expect(world.ask({ kind: "update", service: "db", force: true }).outcome).toBe("refused");
    world.ask({ kind: "rollback" });
    expect(both(world.settle())).toBe("1 v1 ready |");
  });

  test("waits for an old one that is start-first too, unless their data is shared", () => {
    const renamed = (rest) => {
      const world = new World().run({ db: db("v1", { update: { order: "start-first" } }) });
      world.deploy({ pg: db("v1", rest) }, prune);
      return both(world);
    };
    expect(renamed({})).toBe("1 v1 leaving | 1 v1 prepared");
    expect(renamed({ sharesData: true })).toBe("1 v1 ready | 1 v1 ready");
  });

  test("waits for one that an earlier deploy is still removing", () => {
    const world = new World().run({ db: db("v1"), web: spec("v1") });
    world.deploy({ web: spec("v1") }, prune);
    world.deploy({ pg: db("v1") });
    expect(both(world)).toBe("1 v1 leaving | 1 v1 prepared");
  });

  test("goes to the node that has its bind", () => {
    const world = new World(node("n1", { availability: "drain" }), node("n2"));
    world.run({ db: spec("v1", { template: bind("/pg") }) }).setNode("n1", { availability: "active" });
    world.deploy({ pg: spec("v1", { template: bind("/pg") }) }, prune);
    expect(world.settle().nodesOf("pg")).toEqual(["n2"]);
  });
});

describe("warnings", () => {
  const warningsOf = (services) => new World().run({ db: db("v1") }).deploy(services, { dryRun: true }).warnings;

  test.each([
    ["a second task", { db: db("v1", { replicas: 2 }) }, "only writer of shop_data"],
    ["a renamed volume", { db: spec("v1", { template: named("shop_pg") }) }, '"name: shop_data"'],
    ["a service that the file lacks", { web: spec("v1") }, "shop_db is not in the file"],
  ])("a plan warns of %s", (_, services, words) => {
    expect(warningsOf(services)).toEqual([expect.stringContaining(words)]);
  });

  test("an update, and a sharing that is meant, draw none", () => {
    expect([
      ...warningsOf({ db: db("v2") }),
      ...warningsOf({ db: db("v1", { replicas: 2, sharesData: true }) }),
    ]).toEqual([]);
  });

  test("scale warns of the second task, and not of the third", () => {
    const world = new World().run({ db: db("v1") });
    expect([2, 3].map((count) => world.ask({ kind: "scale", replicas: { db: count } }).warnings.length)).toEqual([
      1, 0,
    ]);
  });
});

describe("a version that was ready on its data", () => {
  const stack = (version) => ({ db: db(version), cache: spec(version, { template: named("c") }), web: spec(version) });
  const versions = (world) => ["db", "cache", "web"].flatMap((short) => world.settle().show(short));
  const kept = ["1 v2 ready", "1 v2 ready", "1 v1 ready"];
  function readyAtV2() {
    const world = new World().run(stack("v1"));
    world.deploy(stack("v2"));
    return world.prepare().remove().boot();
  }

  test("is what a later failure returns to, however many releases lie between", () => {
    const world = readyAtV2().end("web").settle();
    for (let i = 3; i < 24; i++) world.deploy(stack(`v${i}`));
    expect(versions(world.prepare().remove().prepare().start().end("db"))).toEqual(kept);
    expect(world.release.reason).toContain("shop_db goes back only to its version of release 2");
    expect(world.releases.map(({ number }) => number)).toContain(2);
  });

  test("in a superseded release is what an abort returns to", () => {
    const world = readyAtV2();
    world.deploy(stack("v3"));
    world.prepare().remove().ask({ kind: "abort" });
    expect(versions(world)).toEqual(kept);
  });

  test("stays if it got ready as the rollback was decided", () => {
    const world = new World().run(stack("v1"));
    world.deploy(stack("v2"));
    world.prepare().remove().start();
    world.tasks = world.tasks.map((task) => ({ ...task, state: "ready", readyAt: world.now }));
    world.ask({ kind: "abort" });
    expect(versions(world)).toEqual(kept);
  });

  test("is given to a slot that is added during a pause", () => {
    const paused = (version) => ({ db: db(version, { update: { failureAction: "pause" } }) });
    const world = new World().run(paused("v1"));
    world.deploy(paused("v2"));
    world.prepare().remove().boot().end("db").wait(1000).settle();
    world.ask({ kind: "scale", replicas: { db: 2 } });
    expect(world.settle().show("db")).toEqual(["1 v2 ready", "2 v2 ready"]);
  });

  test("is given up when the user rolls back", () => {
    const world = readyAtV2().end("web").settle();
    world.ask({ kind: "rollback" });
    world.settle().deploy(stack("v3"));
    world.prepare().remove().ask({ kind: "abort" });
    expect(versions(world)).toEqual(["1 v1 ready", "1 v1 ready", "1 v1 ready"]);
  });

  test("is not that of a canary, whose volumes are its own", () => {
    const web = (version) => ({ web: spec(version, { ...port, canary: {} }) });
    const world = new World().run(web("v1"));
    world.deploy(web("v2"));
    world.tasks = world.tasks.map((task) => ({ ...task, anonymousVolumes: [`shop_web.${task.slot}.data`] }));
    world.boot().ask({ kind: "abort" });
    expect(world.settle().service().target.spec.template.environment.VERSION).toBe("v1");
  });
});

test("an abort of a first deploy starts no migration, and the next deploy does", () => {
  const stack = { db: db("v1"), migrate: spec("v1", { job: true, dependsOn: { db: "healthy" } }) };
  const world = new World();
  world.deploy(stack);
  world.prepare().start().ask({ kind: "abort" });
  expect(world.settle().show("migrate")).toEqual([]);
  expect(world.run(stack).show("migrate")).toEqual(["1 v1 starting"]);
});

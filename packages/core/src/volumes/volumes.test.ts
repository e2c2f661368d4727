import { describe, expect, test } from "vitest";
import {
  beginOperation,
  chooseForRemoval,
  chooseVolume,
  describeFailure,
  type EngineVolume,
  listVolumes,
  pinnedTo,
  planVolumeOperation,
  type VolumeOperation,
  type VolumeRequest,
  withMarks,
} from "../index.ts";
import { network, node, port, spec, volume } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";

const plain = (name: string, rest = {}): EngineVolume => ({ name, labels: {}, isPlain: true, containers: [], ...rest });
const mounting = (...mounts: object[]) => ({
  mounts: mounts.map((mount, i) => ({ type: "volume", target: `/${i}`, ...mount })),
});
const db = (version = "v1", rest = {}) => spec(version, { template: volume, ...port, ...rest });

/** A stack that runs on n1, with the planner of one operation. A test does the worker's part. */
class Shop extends World {
  found = new Map<string, EngineVolume[]>([
    ["n1", [plain("shop_data")]],
    ["n2", []],
    ["n3", []],
  ]);

  constructor(services: object = { db: db() }) {
    super(node("n1"));
    this.run(services as never);
    this.nodes.push(node("n2"), node("n3"));
  }

  get survey() {
    const { now, generation, nodes, pins, found, volumeOperations: operations } = this;
    const [services, claims] = [[...this.services.values()], [...this.claims.values()]];
    return { now, generation, nodes, pins, found, operations, services, claims, ownedNames: [] };
  }

  get operation() {
    return this.volumeOperations[0]!;
  }

  begin(request: VolumeRequest, name = "shop_data") {
    const chosen = chooseVolume(listVolumes(this.survey), name, undefined);
    this.volumeOperations = [beginOperation(this.survey, "op", chosen, request)];
    return this;
  }

  move(to = "n2", name?: string) {
    return this.begin({ kind: "move", to: this.nodes.find(({ id }) => id === to) }, name);
  }

  /** Records the worker's progress, and runs all the planners. */
  step(progress: Partial<VolumeOperation> = {}) {
    Object.assign(this.operation, progress);
    for (let round = 0; round < 3; round++) {
      const { operation, movedPins } = planVolumeOperation(this.survey, this.operation);
      this.volumeOperations = [operation];
      if (movedPins) this.#switch(movedPins);
      this.plan();
    }
    return this;
  }

  #switch(moved) {
    const { node: from, to, volumes } = this.operation;
    this.pins = this.pins.map((pin) => (moved.includes(pin) ? pinnedTo(pin, to) : pin));
    this.nodes = this.nodes.map((one) => (one.id === from ? withMarks(one, volumes, { to, at: this.now }) : one));
    this.found.set(
      to,
      volumes.map((name) => plain(name)),
    );
  }

  /** Up to where the services are told to stop. */
  copy() {
    return this.step({ chores: {} }).step({
      chores: {},
      copied: this.operation.kind === "restore" ? "whole" : "nearly",
    });
  }

  stop() {
    return this.copy().settle().step();
  }

  finish() {
    return this.stop().step({ copied: "whole" }).step({ chores: {} }).settle().step();
  }
}

describe("a move", () => {
  test("stops nothing until the copy and the images are there, holds requests, and starts only on the whole copy", () => {
    const shop = new Shop().move().step({ chores: {}, copied: "nearly" });
    expect([shop.operation.chores, shop.show("db")]).toEqual([{ n2: "fetch" }, ["1 v1 ready"]]);

    shop.step({ chores: {} });
    expect([shop.operation.phase, shop.show("db")[0]]).toEqual(["stopping", "1 v1 leaving"]);
    shop.settle().step();
    expect([shop.operation.phase, shop.show("db")]).toEqual(["stopped", ["1 v1 prepared"]]);
    expect(shop.routes.get("shop_db")).toMatchObject({ expected: true, ports: [{ targets: [] }] });
    shop.step({ copied: "whole" }).settle();
    expect([shop.operation.chores, shop.show("db")]).toEqual([{ n1: "mark", n2: "mark" }, ["1 v1 prepared"]]);
    shop.step({ chores: {} });
    expect(shop.operation.phase).toBe("starting");

    shop.settle().step();
    expect([shop.show("db"), shop.nodesOf("db")]).toEqual([["1 v1 ready"], ["n2"]]);
    expect(shop.operation).toMatchObject({ phase: "ended", failure: undefined });
  });

  test("takes along the slot's other volumes, those who share one, and the services on their bridge network", () => {
    const shop = new Shop({
      db: db("v1", { template: mounting({ source: "shop_data" }, { source: "shop_log-{{.Task.Slot}}" }) }),
      shipper: spec("v1", { template: { ...mounting({ source: "shop_log-1", readOnly: true }), ...network } }),
      web: spec("v1", { template: network }),
      other: spec("v1", { template: mounting({ source: "shop_other" }) }),
    });
    shop.found.get("n1")!.push(plain("shop_log-1"), plain("shop_other"));

    shop.move().finish();

    expect(shop.operation.volumes).toEqual(["shop_data", "shop_log-1"]);
    expect(["db", "shipper", "web", "other"].flatMap((name) => shop.nodesOf(name))).toEqual(["n2", "n2", "n2", "n1"]);
  });

  const onN1 = { placement: { constraints: [{ attribute: "node.hostname", equals: true, value: "n1" }] } };
  test.each<[string, () => Shop]>([
    ["shop_db cannot run there: n2 does not meet node.hostname", () => new Shop({ db: db("v1", onN1) })],
    ["n2 is drained", () => new Shop().setNode("n2", { availability: "drain" })],
    [
      "n2 has a shop_data of its own, for other_db",
      () => {
        const shop = new Shop();
        shop.pins.push({ service: "other_db", slot: "1", node: "n2", data: ["shop_data"] });
        return shop;
      },
    ],
    ["shop_db is global", () => new Shop({ db: db("v1", { mode: "global" }) })],
    [
      "shop_db also writes to /srv/db",
      () =>
        new Shop({
          db: db("v1", { template: mounting({ source: "shop_data" }, { type: "bind", source: "/srv/db" }) }),
        }),
    ],
    [
      "has a driver or driver_opts",
      () =>
        Object.assign(new Shop(), {
          found: new Map([
            ["n1", [plain("shop_data", { isPlain: false })]],
            ["n2", []],
          ]),
        }),
    ],
    [
      "the container mine uses shop_data",
      () => {
        const shop = new Shop();
        shop.found.get("n1")![0]!.containers.push({ name: "mine", writes: false, isTask: false });
        return shop;
      },
    ],
  ])("is refused where %s", (cause, open) => {
    expect(() => open().move()).toThrow(cause);
  });

  test("chooses a node that will do, and notes what it must set aside there", () => {
    const shop = new Shop().setNode("n2", { availability: "drain" });
    shop.nodes[2] = withMarks(shop.nodes[2]!, ["shop_data"], { to: "n1", at: 1 });
    shop.found.set("n3", [plain("shop_data")]);

    expect(shop.begin({ kind: "move" }).operation).toMatchObject({ to: "n3", displaced: ["shop_data"] });
  });

  test.each<[string, (shop: Shop) => unknown, string?]>([
    ["its copy fails", (shop) => shop.step({ failure: "on n2, its disk is full" }), "on n2, its disk is full"],
    ["the target is lost", (shop) => shop.setNode("n2", { state: "lost" }).step(), "n2 does not answer"],
    ["the target is unreachable", (shop) => shop.setNode("n2", { state: "unreachable" }).step()],
    ["the copy begins anew", (shop) => shop.step({ copied: undefined })],
  ])("lets the service start on the source again if %s", (_what, fault, failure) => {
    const shop = new Shop().move().stop();

    fault(shop);
    shop.settle().step();

    expect([shop.show("db"), shop.nodesOf("db")]).toEqual([["1 v1 ready"], ["n1"]]);
    expect(shop.operation).toMatchObject(
      failure ? { phase: "ended", failure, chores: { n2: "discard" } } : { phase: "copying" },
    );
  });

  test("gives way to a deploy, even after its last pass, and goes on when that is over", () => {
    const shop = new Shop().move().stop();

    shop.deploy({ db: db("v2") });
    shop.step({ copied: "whole" });
    expect(shop.operation).toMatchObject({ phase: "copying", copied: undefined });
    expect(shop.copy().operation.waitingFor).toBe("the rollout of shop_db");
    expect(shop.settle().nodesOf("db")).toEqual(["n1"]);

    expect([shop.finish().show("db"), shop.nodesOf("db")]).toEqual([["1 v2 ready"], ["n2"]]);
  });

  test("backs out if a deploy gives the slot another volume", () => {
    const shop = new Shop().move();

    shop.run({ db: db("v2", { template: mounting({ source: "shop_data" }, { source: "shop_new" }) }) }).step();

    expect(describeFailure(shop.operation)).toBe(
      "The move of shop_data failed: a deploy has tied shop_new to it meanwhile. The volume is as it was.",
    );
  });

  test("outlasts the removal of the stack, whose next deploy finds the data", () => {
    const shop = new Shop().move().stop();

    shop.ask({ kind: "remove" });
    shop.settle().step().finish();
    shop.stack = undefined;
    shop.releases = [];

    expect(shop.operation).toMatchObject({ phase: "ended", isSwitched: true });
    expect(shop.run({ db: db() }).nodesOf("db")).toEqual(["n2"]);
  });

  test("says so if the service does not start on the target", () => {
    const shop = new Shop().move().stop().step({ copied: "whole" }).settle().step({ chores: {} });

    shop.start().end("db").step();

    expect(describeFailure(shop.operation)).toBe(
      "shop_data was moved, but shop_db is not ready. See: baton why shop_db",
    );
  });
});

describe("a backup or a restore", () => {
  const services = () => ({
    db: db(),
    web: spec("v1", { dependsOn: { db: "healthy" } }),
    reader: spec("v1", { template: mounting({ source: "shop_data", readOnly: true }) }),
    other: spec("v1"),
  });

  test.each<[VolumeRequest, string[]]>([
    [{ kind: "backup", live: false }, ["shop_db", "shop_web"]],
    [{ kind: "backup", live: true }, []],
    [{ kind: "restore" }, ["shop_db", "shop_reader", "shop_web"]],
  ])("%o suspends %j", (request, suspended) => {
    expect(new Shop(services()).begin(request).copy().operation.suspended).toEqual(suspended);
  });

  test("a backup is read only once the services are back, and its copy goes with its client", () => {
    const shop = new Shop().begin({ kind: "backup", live: false }).stop().step({ copied: "whole" });
    expect(shop.operation.phase).toBe("starting");
    expect(shop.settle().step().operation.phase).toBe("sending");

    shop.wait(16_000).step();

    expect(shop.operation).toMatchObject({
      phase: "ended",
      failure: "its client went away",
      chores: { n1: "discard" },
    });
  });

  test("a restore that was accepted before a move does not go into the old copy", () => {
    const shop = new Shop();
    const restore = shop.begin({ kind: "restore" }).operation;
    shop.volumeOperations = [];
    shop.move().finish().volumeOperations = [{ ...restore, clientUntil: undefined }];

    expect(shop.copy().operation).toMatchObject({ phase: "ended", failure: "it was moved meanwhile" });
  });

  test("a backup is not made of an old copy unasked, once the real one's node is given up", () => {
    const shop = new Shop().move().finish();
    Object.assign(shop, { nodes: shop.nodes.slice(0, 1), pins: [] });

    expect(() => shop.begin({ kind: "backup", live: false })).toThrow("Only an old copy of shop_data was found, on n1");
    expect(chooseVolume(listVolumes(shop.survey), "shop_data", shop.nodes[0]).state).toBe("old-copy");
  });

  test("a restore that may have swapped the files neither starts a task nor discards anything until it knows", () => {
    const shop = new Shop().begin({ kind: "restore" }).step({ clientUntil: undefined }).stop();

    shop.setNode("n1", { state: "unreachable" }).wait(60_000).step();

    expect([shop.operation.chores, shop.show("db")]).toEqual([{ n1: "swap" }, ["1 v1 prepared"]]);
    shop.setNode("n1", { state: "ready" }).step({ chores: { n1: "verify" }, failure: "it was refused" });
    expect(shop.settle().show("db")).toEqual(["1 v1 prepared"]);
    shop
      .step({ chores: { n1: "discard" } })
      .settle()
      .step();
    expect([shop.operation.phase, shop.show("db")]).toEqual(["ended", ["1 v1 ready"]]);
  });
});

describe("after lost writes", () => {
  /** The store goes back to before a move, while the task runs on n2. */
  function rewound({ isMarked = true, isRunning = true, hasPin = true, hasLeftover = false }) {
    const shop = new Shop();
    const { pins, tasks } = shop;
    const orphans = isRunning ? shop.move().finish().tasks : [];
    const leftover = { ...tasks[0]!, id: "0-left", state: "prepared", desired: "prepared" } as const;
    const marks = isMarked ? { shop_data: { to: "n2", at: 1 } } : undefined;
    Object.assign(shop, {
      generation: "g2",
      volumeOperations: [],
      pins: hasPin ? pins : [],
      tasks: hasPin ? tasks : [],
    });
    shop
      .setNode("n1", { surveyed: "g2", movedVolumes: marks, orphans: hasLeftover ? [leftover] : [] })
      .setNode("n2", { surveyed: "g2", orphans })
      .setNode("n3", { surveyed: "g2" });
    shop.deploy({ db: db() });
    const ending = { kind: "interrupted", message: "is gone", at: shop.now } as const;
    return { orphans, shop: shop.adopt((task) => (task.node === "n1" ? { ending } : {})).settle() };
  }

  test.each([
    {},
    { isMarked: false },
    { isMarked: false, hasPin: false, hasLeftover: true },
    { isRunning: false },
    { isRunning: false, hasPin: false },
  ])("the old copy is never started: %o", (state) => {
    const { shop, orphans } = rewound(state);

    expect([shop.nodesOf("db"), shop.pins.map((pin) => pin.node)]).toEqual([["n2"], ["n2"]]);
    expect(shop.tasks).toMatchObject([{ state: "ready", ...(orphans[0] && { id: orphans[0].id }) }]);
  });

  test("an operation ends, and removes nothing, since its copy may be the real one by now", () => {
    const shop = new Shop().move().step({ failure: "it was cancelled" });
    expect(shop.operation.chores).toEqual({ n2: "discard" });

    shop.generation = "g2";

    expect(shop.step().operation.chores).toEqual({});
  });

  test("the old copy is not started either once the real one's node is given up", () => {
    const shop = new Shop().move().finish();
    Object.assign(shop, { nodes: shop.nodes.slice(0, 1), pins: [], tasks: [] });

    expect(shop.settle().service("db").status!.reasons[0]).toContain("n1 has only an old copy of shop_data");
  });
});

test("rm takes only old copies while a service mounts the volume, and nothing while it is being copied", () => {
  const shop = new Shop();
  const removed = (isOldOnly = false) =>
    chooseForRemoval(listVolumes(shop.survey), "shop_data", undefined, isOldOnly).map(({ node }) => node.name);
  expect(removed).toThrow("is mounted by shop_db");
  shop.move();
  expect(removed).toThrow("A move of shop_data is under way");
  shop.finish();
  expect(removed()).toEqual(["n1"]);
  shop.found.set("n1", []);
  expect(removed(), "the mark of an old copy that Docker has deleted").toEqual(["n1"]);

  shop.ask({ kind: "remove" });
  shop.settle();

  expect([removed(true), removed()]).toEqual([["n1"], ["n1", "n2"]]);
});

import { expect, test } from "vitest";
import { node, spec } from "../testing/fixtures.ts";
import { World } from "../testing/world.ts";

const web = (version = "v1") => ({ web: spec(version, { replicas: 2 }) });

/** Makes a backup, lets `since` happen, and restores into an empty store whose nodes have listed their containers. */
function restored(since: (world: World) => unknown = () => {}, old = new World().run(web())) {
  const { stack, releases, services } = structuredClone({
    stack: old.stack,
    releases: old.releases,
    services: old.services,
  });
  since(old);
  const world = new World(
    ...old.nodes.map((one) => ({ ...one, surveyed: "g2", orphans: old.tasks.filter((task) => task.node === one.id) })),
  );
  Object.assign(world, { generation: "g2", releases, services, stack: { ...stack, restored: { state: "comparing" } } });
  return { world, ids: old.tasks.map(({ id }) => id).toSorted() };
}

const idsOf = (world: World) => world.tasks.map(({ id }) => id).toSorted();

test.each([
  ["nothing", () => {}],
  ["a restart", (old) => old.end("1").settle()],
  ["scaling up", (old) => old.ask({ kind: "scale", replicas: { web: 3 } }) && old.settle()],
  ["scaling down", (old) => old.ask({ kind: "scale", replicas: { web: 1 } }) && old.settle()],
])("after %s since the backup, every container is adopted and none is added", (_name, since) => {
  const { world, ids } = restored(since);
  expect(idsOf(world.plan().adopt().settle())).toEqual(ids);
  expect(world.service().status).toMatchObject({ settled: true, ready: ids.length });
});

test.each([
  ["runs release 2", (old) => old.run(web("v2"))],
  ["shop_db runs, and is not in the backup", (old) => old.run({ db: spec("v1") })],
  ["no container of shop_web", (old) => (old.tasks = [])],
  ["is drained", (old) => (old.nodes = [node("n1", { availability: "drain" })])],
  ["may have tasks on n2", (old) => old.tasks.pop() && old.nodes.push(node("n2", { state: "lost" }))],
])("a stack stays on hold and touches nothing: %s", (reason, since) => {
  const { world } = restored(since);
  expect(world.plan().stack!.restored).toEqual({ state: "held", reason: expect.stringContaining(reason) });
  expect(world.tasks).toEqual([]);
});

test("a node that has not listed its containers is waited for", () => {
  const { world } = restored();
  world.nodes.push(node("n2", { surveyed: undefined }));
  expect(world.plan().stack!.restored).toEqual({ state: "comparing" });
  expect(world.setNode("n2", { surveyed: "g2" }).stack!.restored).toBeUndefined();
});

test("on hold, only a rollback that names its release brings the backup's version back", () => {
  const { world } = restored((old) => old.run(web("v2")));
  expect(world.ask({ kind: "rollback" })).toMatchObject({ outcome: "refused" });
  expect(world.ask({ kind: "rollback", to: 1 })).toMatchObject({ outcome: "accepted", release: 3 });
  expect(world.adopt().settle().show()).toEqual(["1 v1 ready", "2 v1 ready"]);
});

import { expect, test } from "vitest";
import { type Edit, load } from "../../../../infra/simulation/bundle.ts";
import { trustsEdgesWhileAdopting } from "../../../../infra/simulation/mutants.ts";
import type * as scripted from "../../../../infra/simulation/testing/scripted-worker.ts";

const bundle = async (name: string, edits: Edit[]) =>
  (await load<typeof scripted>(name, edits, "testing/scripted-worker.ts")).ScriptedWorker;

const ScriptedWorker = await bundle("worker-recovery", []);

test("resync reports a task whose container exited while no worker listened", async () => {
  const worker = await ScriptedWorker.open();
  const task = await worker.serving();
  expect((await worker.resync()).mismatched).toEqual([]);

  worker.containerOf(task)!.exit(1);

  expect((await worker.resync()).mismatched).toMatchObject([{ kind: "task", task: task.id }]);
});

test("a stray is drained, signalled and removed", async () => {
  const worker = await ScriptedWorker.open();
  const task = await worker.serving();
  worker.edge.inFlight = { [task.id]: { total: 1, streams: 0 } };
  await worker.edit(task, undefined);
  await worker.plan();

  expect(await worker.resync()).toMatchObject({ strays: [{ task: { id: task.id } }], orphans: [] });
  expect(worker.countOf(task, "docker signal")).toBe(0);

  worker.edge.inFlight = {};
  await worker.wait(1100);
  await worker.resync();
  await worker.wait(50);
  await worker.resync();
  expect(worker.eventsOf(task).slice(-2)).toEqual(["docker signal", "docker remove"]);
});

test("on a node that has returned, a global task starts only once its service's stray is gone", async () => {
  const worker = await ScriptedWorker.open();
  const old = await worker.step(await worker.deploy(1, {}, { mode: "global" }));
  await worker.edit(old, undefined);
  await worker.markReturned();
  await worker.plan();
  const [next] = await worker.tasks();

  await worker.step(next);
  await worker.plan();
  expect(await worker.step(next)).toMatchObject({ desired: "running", state: "prepared" });

  await worker.resync();
  await worker.wait(50);
  await worker.resync();
  expect(worker.eventsOf(old).slice(-2)).toEqual(["docker signal", "docker remove"]);
  await worker.step(next);
  expect(worker.countOf(next, "docker start")).toBe(1);
});

test("after Redis is emptied, a container is left running as an orphan, and a deploy adopts it", async () => {
  const worker = await ScriptedWorker.open();
  const task = await worker.serving();

  await worker.emptyRedis();
  expect(await worker.resync()).toMatchObject({ strays: [], orphans: [{ id: task.id }] });
  await worker.deploy(1);
  await worker.step(task);
  await worker.plan();

  expect(await worker.tasks()).toMatchObject([{ id: task.id, state: "ready", desired: "running" }]);
  expect([worker.countOf(task, "docker start"), worker.countOf(task, "docker signal")]).toEqual([1, 0]);
  expect(worker.edge.routesTo(task)).toBe(true);
});

test("after a rewind no step runs until a deploy, and adopt then ends a task that never started", async () => {
  const worker = await ScriptedWorker.open();
  const old = await worker.serving();
  const next = await worker.beginUpdate();

  await worker.rewindRedis();
  await worker.resync();
  expect((await worker.step(old)).state).toBe("ready");

  await worker.deploy(2);
  expect((await worker.step(next)).ending?.message).toBe("was found without having been started");
});

/**
 * The planner takes a task out of the routes while the edge is cut off, and then Redis loses writes. The edge comes
 * back and confirms the stored table, yet it keeps its own routes for as long as the service is adopting.
 */
async function adoptWhileRouted(Worker: typeof ScriptedWorker, step: "drain" | "sleep") {
  const worker = await Worker.open();
  const task = await worker.serving();
  if (step === "drain") await worker.step(await worker.deploy(2));
  worker.edge.setConnected(false);
  await (step === "drain" ? worker.plan() : worker.edit(task, { asleep: true }));
  await worker.rewindRedis();
  worker.edge.setConnected(true);
  await worker.resync();
  await worker.deploy(step === "drain" ? 2 : 1);
  // This outlasts the lease period for which any drain waits after lost writes.
  await worker.wait(15_000);
  await worker.step(task);
  expect(worker.edge.routesTo(task)).toBe(true);
  return { worker, task, calls: worker.eventsOf(task).filter((event) => /signal|pause/.test(event)) };
}

test("drain trusts no edge's report while its service is adopting, and goes on afterwards", async () => {
  const { worker, task, calls } = await adoptWhileRouted(ScriptedWorker, "drain");
  expect(calls).toEqual([]);

  for (const each of await worker.tasks()) await worker.step(each);
  await worker.plan();
  await worker.step(task);
  expect([worker.edge.routesTo(task), worker.countOf(task, "docker signal")]).toEqual([false, 1]);
});

test("sleep trusts no edge's report while its service is adopting", async () => {
  expect((await adoptWhileRouted(ScriptedWorker, "sleep")).calls).toEqual([]);
});

test("the mutant that trusts them signals, or pauses, a task that is still routed", async () => {
  const Mutant = await bundle("worker-mutant", trustsEdgesWhileAdopting);

  expect((await adoptWhileRouted(Mutant, "drain")).calls).toEqual(["docker signal"]);
  expect((await adoptWhileRouted(Mutant, "sleep")).calls).toEqual(["docker pause"]);
});

test("when the last deploy is lost, a new edge gets routes to the container that runs", async () => {
  const worker = await ScriptedWorker.open();
  const old = await worker.serving();
  const beforeDeploy = worker.world.redis.snapshot();
  const next = await worker.beginUpdate();
  for (const task of [old, old, next]) {
    await worker.step(task);
    await worker.plan();
  }
  expect([worker.containerOf(old), worker.edge.routesTo(next)]).toEqual([undefined, true]);

  worker.world.redis.restore(beforeDeploy);
  await worker.tasks();
  await worker.resync();

  const edge = await worker.startEdge();
  expect([edge.routesTo(old), edge.routesTo(next)]).toEqual([false, true]);
  expect(await worker.tasks()).toMatchObject([{ id: old.id, missing: true }]);
});

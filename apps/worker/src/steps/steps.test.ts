import { expect, test } from "vitest";
import { load } from "../../../../infra/simulation/bundle.ts";
import type * as scripted from "../../../../infra/simulation/testing/scripted-worker.ts";

const { ScriptedWorker } = await load<typeof scripted>("worker-steps", [], "testing/scripted-worker.ts");

const oneRequest = { total: 1, streams: 0 };

test("prepare creates the replacement, and touches nothing that runs", async () => {
  const worker = await ScriptedWorker.open();
  const old = await worker.serving();

  const next = await worker.step(await worker.deploy(2));

  expect(worker.eventsOf(next)).toEqual(["pending", "docker create", "prepared"]);
  expect(next.containerId).toBe(worker.containerOf(next)!.id);
  expect(worker.edge.routesTo(old)).toBe(true);
});

test("prepare ends the task if its image cannot be pulled", async () => {
  const worker = await ScriptedWorker.open();
  const old = await worker.serving();

  const next = await worker.step(await worker.deploy(2, {}, { isTorn: true }));
  await worker.plan();

  expect(next.ending).toMatchObject({ kind: "failed", message: "could not be prepared on n1: unexpected EOF" });
  expect(worker.containerOf(next)).toBeUndefined();
  expect(worker.edge.routesTo(old)).toBe(true);
});

test("start stores its intent before it calls Docker", async () => {
  const worker = await ScriptedWorker.open();
  const task = await worker.serving();

  expect(worker.eventsOf(task).slice(2)).toEqual(["prepared", "starting", "docker start", "running", "ready"]);
});

test("await-healthy keeps a task out of the routes until it accepts connections", async () => {
  const worker = await ScriptedWorker.open();
  const task = await worker.deploy(1, { bootMs: 5000 });

  expect((await worker.step(task)).state).toBe("running");
  await worker.plan();
  expect(worker.edge.routesTo(task)).toBe(false);

  await worker.wait(5000);
  expect((await worker.step(task)).state).toBe("ready");
  await worker.plan();
  expect(worker.edge.routesTo(task)).toBe(true);
});

test("watch passes a task only once the monitor period is over", async () => {
  const worker = await ScriptedWorker.open();
  const task = await worker.serving();

  await worker.wait(4000);
  expect((await worker.step(task)).proven).toBeUndefined();
  await worker.wait(1000);
  expect((await worker.step(task)).proven).toBe(true);
});

test("watch records a crash and its last logs, however late it looks", async () => {
  const worker = await ScriptedWorker.open();
  const task = await worker.serving({ exit: { afterMs: 2000, code: 3 }, prints: ["out of luck"] });

  await worker.wait(10_000);
  const { ending, lastLogs, proven } = await worker.step(task);

  expect(ending).toMatchObject({ kind: "exited", exitCode: 3 });
  expect([lastLogs, proven]).toEqual([["out of luck"], undefined]);
});

test("drain waits for the edge to confirm, and then for its requests", async () => {
  const worker = await ScriptedWorker.open();
  const old = await worker.serving();
  const next = await worker.deploy(2);
  await worker.step(next);
  worker.edge.setConnected(false);
  await worker.plan();

  expect((await worker.step(old)).state).toBe("draining");
  expect(worker.edge.routesTo(old)).toBe(true);

  worker.edge.inFlight = { [old.id]: oneRequest };
  worker.edge.setConnected(true);
  await worker.wait(2000);
  expect((await worker.step(old)).drain?.waitingFor).toBe("1 request in flight");
  expect(worker.countOf(old, "docker signal")).toBe(0);

  worker.edge.inFlight = {};
  await worker.wait(1100);
  await worker.step(old);
  expect(worker.countOf(old, "docker signal")).toBe(1);
});

test("drain gives up on a request at drain_timeout", async () => {
  const worker = await ScriptedWorker.open();
  const old = await worker.serving();
  worker.edge.inFlight = { [old.id]: oneRequest };
  await worker.beginUpdate();
  await worker.step(old);

  await worker.wait(29_000);
  expect((await worker.step(old)).state).toBe("draining");
  await worker.wait(1000);
  expect((await worker.step(old)).state).toBe("stopping");
});

test("stop-after-exit signals once, kills after the grace period, and only then frees the slot", async () => {
  const worker = await ScriptedWorker.open();
  const old = await worker.serving({ shutdownMs: Infinity, prints: ["still here"] });
  const next = await worker.beginUpdate();
  await worker.step(old);

  await worker.wait(2500);
  await worker.step(old);
  await worker.plan();
  expect(worker.eventsOf(old).at(-1)).toBe("docker signal");
  expect((await worker.step(next)).state).toBe("prepared");

  await worker.wait(500);
  await worker.step(old);
  await worker.wait(50);
  expect(await worker.step(old)).toMatchObject({ exitCode: 137, lastLogs: ["still here"] });
  expect(worker.eventsOf(old).slice(-5)).toEqual([
    "stopping",
    "docker signal",
    "docker kill",
    "docker remove",
    "removed",
  ]);
  expect(worker.countOf(old, "docker signal")).toBe(1);
  await worker.plan();
  expect((await worker.step(next)).state).toBe("ready");
});

test("sleep pauses a task only when nothing is in flight to it", async () => {
  const worker = await ScriptedWorker.open();
  const task = await worker.serving();
  await worker.edit(task, { asleep: true });

  worker.edge.inFlight = { [task.id]: oneRequest };
  await worker.wait(1100);
  await worker.step(task);
  expect(worker.containerOf(task)!.status).toBe("running");

  worker.edge.inFlight = {};
  await worker.wait(1100);
  await worker.step(task);
  expect(worker.containerOf(task)!.status).toBe("paused");
});

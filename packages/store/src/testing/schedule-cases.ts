import { expect } from "vitest";
import { nodes } from "../collections.ts";
import { CONTROL_QUEUE, type Job } from "../job.ts";
import type { Store } from "../store.ts";
import type { Case } from "./subject.ts";

const job: Job = { kind: "service", service: "shop_web" };
const nothing = { due: [], next: undefined };
const HOUR_MS = 3_600_000;

const wake = (store: Store) => store.documents.transact((transaction) => transaction.wake(job));

export function scheduleCases(test: Case) {
  test("a job that was woken is due until a run of it has ended", async ({ store, eventually }) => {
    const swept = () => eventually(async () => expect((await store.schedule.sweep()).due).toEqual([job]));
    await wake(store);
    await swept();
    await swept();
    await store.schedule.attend(job, async () => undefined);
    expect(await store.schedule.sweep()).toEqual(nothing);
  });

  test("a reminder is left to the sweep, and a run before that ends it", async ({ store, eventually }) => {
    const remind = () =>
      store.documents.transact((transaction) => {
        transaction.remind(job);
        return transaction.wakes;
      });
    expect(await remind()).toEqual([]);
    await eventually(async () => expect((await store.schedule.sweep()).due).toEqual([job]));
    await remind();
    await store.schedule.attend(job, async () => undefined);
    expect(await store.schedule.sweep()).toEqual(nothing);
  });

  test("a job is due when its handler says, and not before", async ({ store }) => {
    const later = store.now() + HOUR_MS;
    await store.schedule.attend(job, async () => later);
    expect(await store.schedule.sweep()).toEqual({ due: [], next: later });
    await store.schedule.attend(job, async () => store.now() - 1);
    expect((await store.schedule.sweep()).due).toEqual([job]);
  });

  test("a run cannot cancel or put off a wake-up that came during it", async ({ store }) => {
    for (const at of [undefined, store.now() + HOUR_MS]) {
      await store.schedule.attend(job, () => wake(store).then(() => at));
      expect((await store.schedule.sweep()).next).toBeLessThan(store.now() + HOUR_MS / 2);
    }
  });

  test("a job whose handler dies is due again", async ({ store, eventually }) => {
    await expect(store.schedule.attend(job, () => Promise.reject(new Error("died")))).rejects.toThrow("died");
    await eventually(async () => expect((await store.schedule.sweep()).due).toEqual([job]));
  });

  test("the jobs of a node that is gone are dropped", async ({ store }) => {
    const on = (node: string): Job => ({ kind: "task", node, service: "shop_web", task: "t" });
    await store.documents.transact((transaction) => transaction.put(nodes, "here", {} as any));
    for (const node of ["here", "gone"]) await store.schedule.attend(on(node), async () => store.now() - 1);
    expect((await store.schedule.sweep()).due).toEqual([on("here")]);
    await store.schedule.attend(on("here"), async () => undefined);
    expect(await store.schedule.sweep()).toEqual(nothing);
  });

  test("a job that waits for the edges is handed out once", async ({ store }) => {
    await Promise.all([store.schedule.awaitEdges(job), store.schedule.awaitEdges(job)]);
    expect([await store.schedule.takeAwaitingEdges(), await store.schedule.takeAwaitingEdges()]).toEqual([[job], []]);
  });

  test("wake-ups during a run make one more run", async ({ store, eventually }) => {
    const marker: Job = { kind: "stack", stack: "marker" };
    const runs: Job[] = [];
    let finish = () => {};
    const finished = new Promise<void>((resolve) => (finish = resolve));
    const consumer = store.queues.consume(CONTROL_QUEUE, 4, async (taken) => {
      runs.push(taken);
      if (runs.length === 1) await finished;
    });
    await wake(store);
    await eventually(() => expect(runs).toEqual([job]));
    for (let i = 0; i < 3; i++) await wake(store);
    await store.documents.transact(async (transaction) => {
      await transaction.get(nodes, "none");
      transaction.wake(marker);
    });
    await eventually(() => expect(runs).toEqual([job, marker]));
    finish();
    await eventually(() => expect(runs).toEqual([job, marker, job]));
    await consumer.close();
  });
}

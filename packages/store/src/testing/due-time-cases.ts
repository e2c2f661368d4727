import { expect } from "vitest";
import { nodes } from "../collections.ts";
import { CONTROL_QUEUE, type WorkItem } from "../work-item.ts";
import type { Store } from "../store.ts";
import type { Case } from "./subject.ts";

const item: WorkItem = { kind: "service", service: "shop_web" };
const nothing = { due: [], next: undefined };
const HOUR_MS = 3_600_000;

const wake = (store: Store) => store.documents.transact((transaction) => transaction.wake(item));

export function dueTimeCases(test: Case) {
  test("a work item that was woken is due until a run of it has ended", async ({ store, eventually }) => {
    const swept = () => eventually(async () => expect((await store.dueTimes.sweep()).due).toEqual([item]));
    await wake(store);
    await swept();
    await swept();
    await store.dueTimes.run(item, async () => undefined);
    expect(await store.dueTimes.sweep()).toEqual(nothing);
  });

  test("a reminder is left to the sweep, and a run before that ends it", async ({ store, eventually }) => {
    const remind = () =>
      store.documents.transact((transaction) => {
        transaction.wakeLater(item);
        return transaction.wakes;
      });
    expect(await remind()).toEqual([]);
    await eventually(async () => expect((await store.dueTimes.sweep()).due).toEqual([item]));
    await remind();
    await store.dueTimes.run(item, async () => undefined);
    expect(await store.dueTimes.sweep()).toEqual(nothing);
  });

  test("a work item is due when its handler says, and not before", async ({ store }) => {
    const later = store.now() + HOUR_MS;
    await store.dueTimes.run(item, async () => later);
    expect(await store.dueTimes.sweep()).toEqual({ due: [], next: later });
    await store.dueTimes.run(item, async () => store.now() - 1);
    expect((await store.dueTimes.sweep()).due).toEqual([item]);
  });

  test("a run cannot cancel or put off a wake-up that came during it", async ({ store }) => {
    for (const at of [undefined, store.now() + HOUR_MS]) {
      await store.dueTimes.run(item, () => wake(store).then(() => at));
      expect((await store.dueTimes.sweep()).next).toBeLessThan(store.now() + HOUR_MS / 2);
    }
  });

  test("a work item whose handler dies is due again", async ({ store, eventually }) => {
    await expect(store.dueTimes.run(item, () => Promise.reject(new Error("died")))).rejects.toThrow("died");
    await eventually(async () => expect((await store.dueTimes.sweep()).due).toEqual([item]));
  });

  test("the items of a node that is gone are dropped", async ({ store }) => {
    const on = (node: string): WorkItem => ({ kind: "task", node, service: "shop_web", task: "t" });
    await store.documents.transact((transaction) => transaction.put(nodes, "here", {} as any));
    for (const node of ["here", "gone"]) await store.dueTimes.run(on(node), async () => store.now() - 1);
    expect((await store.dueTimes.sweep()).due).toEqual([on("here")]);
    await store.dueTimes.run(on("here"), async () => undefined);
    expect(await store.dueTimes.sweep()).toEqual(nothing);
  });

  test("a work item that waits for the edges is handed out once", async ({ store }) => {
    await Promise.all([store.dueTimes.awaitEdges(item), store.dueTimes.awaitEdges(item)]);
    expect([await store.dueTimes.takeAwaitingEdges(), await store.dueTimes.takeAwaitingEdges()]).toEqual([[item], []]);
  });

  test("wake-ups during a run make one more run", async ({ store, eventually }) => {
    const marker: WorkItem = { kind: "stack", stack: "marker" };
    const runs: WorkItem[] = [];
    let finish = () => {};
    const finished = new Promise<void>((resolve) => (finish = resolve));
    const consumer = store.queues.consume(CONTROL_QUEUE, 4, async (taken) => {
      runs.push(taken);
      if (runs.length === 1) await finished;
    });
    await wake(store);
    await eventually(() => expect(runs).toEqual([item]));
    for (let i = 0; i < 3; i++) await wake(store);
    await store.documents.transact(async (transaction) => {
      await transaction.get(nodes, "none");
      transaction.wake(marker);
    });
    await eventually(() => expect(runs).toEqual([item, marker]));
    finish();
    await eventually(() => expect(runs).toEqual([item, marker, item]));
    await consumer.close();
  });
}

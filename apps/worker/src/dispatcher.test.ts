import { setImmediate as turn } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { Dispatcher } from "./dispatcher.ts";

test("a work item that is handed over again while it runs waits for that run, and others do not", async () => {
  let handOver;
  const store: any = {
    connection: { subscribe() {}, onReady() {} },
    queues: { consume: (_queue, _concurrency, handler) => (handOver = handler) },
    dueTimes: { run: (_item, handler) => handler() },
  };
  const dispatcher = new Dispatcher(store, { report() {} } as any);
  const runs = [];
  dispatcher.consume("queue", 4, (item) => new Promise((end) => runs.push({ item, end })));
  const [shop, blog] = ["shop", "blog"].map((stack) => ({ kind: "stack", stack }));

  for (const item of [shop, shop, blog]) void handOver(item);
  await turn();
  expect(runs.map(({ item }) => item)).toEqual([shop, blog]);
  runs[0].end();
  await turn();
  expect(runs.map(({ item }) => item)).toEqual([shop, blog, shop]);
  for (const { end } of runs) end();
  await dispatcher.stop();
});

test("every service is planned again once the clock has been set back", async () => {
  let [now, sweep] = [1e9, () => {}];
  const enqueued = [];
  const store: any = {
    now: () => now,
    connection: { subscribe() {}, onReady: (listener) => (sweep = listener) },
    queues: { enqueue: (wakes) => enqueued.push(...wakes) },
    documents: { ids: async () => ["shop_report"] },
    dueTimes: { sweep: vi.fn(async () => ({ due: [] })) },
  };
  const dispatcher = new Dispatcher(store, { report() {} } as any);
  sweep();
  await vi.waitFor(() => expect(store.dueTimes.sweep).toHaveBeenCalled(), 20_000);
  await turn();
  expect(enqueued).toEqual([]);
  now -= 3_600_000;
  sweep();
  await vi.waitFor(() => expect(enqueued).toEqual([{ item: { kind: "service", service: "shop_report" } }]), 20_000);
  await dispatcher.stop();
});

import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { startCluster } from "../testing/cluster.ts";
import { Watcher } from "./watcher.ts";

const request = (signal = new AbortController().signal) => ({ req: { raw: { signal } } }) as any;

test("a commit wakes a held request, with no help from the timer", async () => {
  const { store, script } = await startCluster();
  const watcher = new Watcher(store);
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  let looks = 0;
  const held = watcher.until(
    request(),
    60,
    async () => ++looks,
    (count) => count === 2,
  );
  // The subscription may not be in place for the first of these.
  for (let i = 0; i < 1000 && looks < 2; i++) await Promise.all([script.event("something"), sleep(10)]);
  expect(looks).toBe(2);
  await held;
});

test("a request is not held for a client that has left", async () => {
  const { store } = await startCluster();
  const leaving = new AbortController();
  const read = vi.fn(async () => {});
  const held = new Watcher(store).until(request(leaving.signal), 60, read, () => false);
  leaving.abort();
  await held;
  expect(read).toHaveBeenCalledOnce();
});

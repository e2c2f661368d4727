import { afterEach, expect, test, vi } from "vitest";
import { Clock } from "./clock.ts";

afterEach(() => void vi.useRealTimers());

test.each([
  ["is read late leaves the clock as it is", 5000, 2500, 7500],
  ["shows Redis's clock to have jumped ahead is followed", 9000, 0, 9000],
  ["shows it to have jumped back is followed", 1000, 0, 1000],
])("an answer that %s", (_, time, lateByMs, expected) => {
  vi.useFakeTimers({ toFake: ["performance"] });
  const clock = new Clock();
  const askedAt = performance.now();
  clock.adjust(5000, askedAt);
  vi.advanceTimersByTime(lateByMs);
  clock.adjust(time, askedAt);
  expect(clock.now()).toBe(expected);
});

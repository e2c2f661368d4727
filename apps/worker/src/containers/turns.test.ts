import { afterEach, expect, test, vi } from "vitest";
import { Turns } from "./turns.ts";

afterEach(() => void vi.useRealTimers());

function startFour(cores) {
  vi.useFakeTimers();
  const calls = new Map();
  const start = (id) => new Promise<void>((resolve, reject) => calls.set(id, { resolve, reject }));
  const turns = new Turns(cores);
  const results = ["a", "b", "c", "d"].map((id) => turns.take(() => start(id)).catch(({ message }) => message));
  const begunAfter = (ms) => vi.advanceTimersByTimeAsync(ms).then(() => [...calls.keys()].join(""));
  return { calls, results, begunAfter };
}

test.each([
  [1, "ab"],
  [3, "abc"],
])("an engine with %i cores is given the starts %s at once", async (cores, begun) => {
  expect(await startFour(cores).begunAfter(0)).toBe(begun);
});

test("a start that ends, well or badly, makes room for the next", async () => {
  const { calls, results, begunAfter } = startFour(2);
  await begunAfter(0);
  calls.get("a").resolve();
  expect(await begunAfter(0)).toBe("abc");
  calls.get("b").reject(new Error("refused"));
  expect(await begunAfter(0)).toBe("abcd");
  expect(await Promise.all(results.slice(0, 2))).toEqual([undefined, "refused"]);
});

test("starts that hang hold up the rest for a second, and are still waited for", async () => {
  const { calls, results, begunAfter } = startFour(2);
  expect([await begunAfter(999), await begunAfter(1)]).toEqual(["ab", "abcd"]);
  calls.get("a").reject(new Error("late"));
  expect(await results[0]).toBe("late");
});

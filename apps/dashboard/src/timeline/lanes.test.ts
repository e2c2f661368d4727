import { expect, test } from "vitest";
import { lanesOf, latestChange, lifetimeOf, ticksIn } from "./lanes.ts";

/** Times are in seconds. */
const lifetime = (slot, release, times) =>
  lifetimeOf({
    slot,
    release,
    ...Object.fromEntries(Object.entries(times).map(([name, at]) => [`${name}At`, new Date(at * 1000).toISOString()])),
  });
const phasesOf = ({ phases }) => phases.map(({ phase, from, to }) => [phase, from / 1000, to / 1000]);
const secondsOf = ({ from, to }) => [Math.round(from / 1000), Math.round(to / 1000)];

test("each phase lasts until the next that the task reached", () => {
  const stopped = lifetime("1", 1, { created: 0, started: 1, ready: 3, draining: 7, signalled: 8, ended: 9 });
  expect(phasesOf(stopped)).toEqual([
    ["preparing", 0, 1],
    ["starting", 1, 3],
    ["ready", 3, 7],
    ["draining", 7, 8],
    ["stopping", 8, 9],
  ]);
  expect(phasesOf(lifetime("1", 1, { created: 0, started: 1, signalled: 8 })).slice(1)).toEqual([
    ["starting", 1, 8],
    ["stopping", 8, Infinity],
  ]);
});

test("nothing is drawn after a crash", () => {
  const crashed = lifetime("1", 1, { created: 0, started: 1, ready: 2, ended: 5, draining: 6 });
  expect(phasesOf(crashed).at(-1)).toEqual(["ready", 2, 5]);
});

test("tasks that overlap share a lane on different rows, and those out of view are left out", () => {
  const lifetimes = [
    lifetime("1", 1, { created: 0, ended: 5 }),
    lifetime("1", 2, { created: 5, ended: 30 }),
    lifetime("1", 3, { created: 20, ended: 40 }),
    lifetime("1", 4, { created: 35 }),
    lifetime("2", 1, { created: 0, ended: 5 }),
  ];
  const lanes = lanesOf(lifetimes, { from: 10_000, to: 50_000 });
  expect(lanes.map(({ rows }) => rows.map((row) => row.map(({ task }) => task.release)))).toEqual([[[2, 4], [3]]]);
});

test("the view follows a change while it lasts, and then stays on it", () => {
  const old = { created: 0, started: 1, ready: 2 };
  const starting = [lifetime("1", 1, old), lifetime("1", 2, { created: 1000, started: 1001 })];
  expect(secondsOf(latestChange(starting, 1_100_000))).toEqual([992, 1108]);
  const done = [
    lifetime("1", 1, { ...old, draining: 1040, ended: 1050 }),
    lifetime("1", 2, { created: 1000, ready: 1040 }),
  ];
  expect(secondsOf(latestChange(done, 9_000_000))).toEqual([996, 1054]);
  const scaled = [...done, lifetime("2", 2, { created: 5000, ready: 5025 })];
  expect(secondsOf(latestChange(scaled, 9_000_000))).toEqual([4998, 5027]);
});

test("a canary's trial is part of the change", () => {
  const lifetimes = [lifetime("1", 1, { created: 0, ready: 1 }), lifetime("canary-1", 2, { created: 100, ready: 101 })];
  expect(secondsOf(latestChange(lifetimes, 200_000))).toEqual([92, 208]);
});

test("ticks are round times, and few however long the view is", () => {
  expect(ticksIn({ from: 1000, to: 31_000 }, 7)).toEqual([5000, 10_000, 15_000, 20_000, 25_000, 30_000]);
  expect(ticksIn({ from: 1, to: 365 * 86_400_000 }, 7).length).toBeLessThanOrEqual(7);
});

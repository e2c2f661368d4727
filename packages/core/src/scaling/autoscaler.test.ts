import fc from "fast-check";
import { expect, test } from "vitest";
import { Autoscale, LoadMeter, withCpuSample } from "../index.ts";
import { autoscale } from "./autoscaler.ts";
import { cpuLoad } from "./cpu.ts";

const settings = Autoscale.parse({ min: 1, max: 20, concurrency: 10 });
const SECONDS = 900;

/** Replays a load through an edge's meter and the autoscaler, and gives the replicas for each second. */
function replay(loadAt, noise = [0]) {
  const meter = new LoadMeter(settings.windowMs, 0);
  let [decision, open] = [{ replicas: 1 }, 0];
  return Array.from({ length: SECONDS }, (_, second) => {
    const wanted = Math.round(loadAt(second) * (1 + noise[second % noise.length] / 100));
    meter.add(wanted - open, second * 1000);
    open = wanted;
    const now = (second + 1) * 1000;
    const { mean, burst, since } = meter.read(now);
    decision = autoscale(settings, decision, { mean: mean / 10, burst: burst / 10, since }, now);
    return decision.replicas;
  });
}

function reversals(counts) {
  const moves = counts.flatMap((count, i) => Math.sign(count - (counts[i - 1] ?? count)) || []);
  return moves.filter((move, i) => i > 0 && move !== moves[i - 1]).length;
}

const noise = fc.array(fc.integer({ min: -10, max: 10 }), { minLength: 7, maxLength: 29 });
const holds = (...args) => fc.assert(fc.property(...args), { seed: 6, numRuns: 100 });

test("a step up is met within seconds, and the count then settles near the load", () => {
  holds(fc.integer({ min: 40, max: 150 }), noise, (load, jitter) => {
    const counts = replay((second) => (second < 100 ? 5 : load), jitter);
    expect(counts[107] * 10).toBeGreaterThanOrEqual(load * 0.85);
    expect(Math.abs(counts.at(-1) - load / 10)).toBeLessThanOrEqual(1 + load / 100);
    expect(reversals(counts)).toBeLessThanOrEqual(1);
  });
});

test("after a spike nothing shrinks for a window, and then it all goes", () => {
  holds(fc.integer({ min: 3, max: 40 }), noise, (length, jitter) => {
    const counts = replay((second) => (second >= 100 && second < 100 + length ? 150 : 5), jitter);
    expect(counts[160]).toBe(Math.max(...counts));
    expect(counts.at(-1)).toBe(1);
    expect(reversals(counts)).toBe(1);
  });
});

test("a sawtooth shorter than the window does not flap", () => {
  holds(fc.integer({ min: 4, max: 59 }), fc.integer({ min: 20, max: 180 }), noise, (period, peak, jitter) => {
    const counts = replay((second) => (peak * (second % period)) / period, jitter);
    expect(reversals(counts.slice(180))).toBeLessThanOrEqual(1);
  });
});

test.each([
  ["no data", undefined],
  ["less than a window of data", { mean: 0, burst: 0, since: 50_000 }],
])("with %s nothing shrinks", (_, demand) => {
  const before = { replicas: 5, surplus: { since: 0, needed: 1 } };
  expect(autoscale(settings, before, demand, 100_000).replicas).toBe(5);
});

test("an idle meter keeps one reading, and an open stream is never idle", () => {
  const meter = new LoadMeter(10_000, 0);
  meter.add(1, 0);
  expect(meter.read(5000)).toEqual({ mean: 1, burst: 1, since: 0, idleSince: undefined });
  meter.add(-1, 5000);
  const readings = [10_000, 20_000, 30_000].map((now) => meter.read(now));
  expect(readings.map(({ mean }) => mean)).toEqual([0.5, 0, 0]);
  expect(readings[2]).toEqual(readings[1]);
});

test("CPU load counts a young task for the time that it has run", () => {
  const samples = (from) => {
    let kept = [];
    for (let at = from; at <= 100_000; at += 5000) kept = withCpuSample(kept, { at, usedMs: at / 2 }, 60_000);
    return kept;
  };
  expect(cpuLoad([samples(0), samples(70_000)], 60_000, 100_000)).toEqual({ mean: 0.75, burst: 1, since: 40_000 });
  expect(cpuLoad([samples(0), []], 60_000, 100_000)).toBeUndefined();
});

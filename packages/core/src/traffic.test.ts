import fc from "fast-check";
import { expect, test } from "vitest";
import {
  coarseLatency,
  countRequest,
  latencyBoundsMs,
  latencyQuantileMs,
  noTraffic,
  withCoarseLatency,
} from "./traffic.ts";

const wait = fc.oneof(
  fc.double({ min: -2, max: Math.log10(3_600_000), noNaN: true }).map((power) => 10 ** power),
  fc.constantFrom(...latencyBoundsMs, 1050, 2400),
);
const waits = fc.array(wait, { minLength: 1, maxLength: 300, size: "max" });

function counted(all: number[]) {
  const counts = noTraffic();
  for (const waitedMs of all) countRequest(counts, 200, waitedMs);
  return counts;
}

test("every percentile is within 10% of the true one, from 10 µs to an hour", () => {
  fc.assert(
    fc.property(waits, fc.integer({ min: 1, max: 100 }), (all, percent) => {
      const truth = all.toSorted((a, b) => a - b)[Math.ceil((percent * all.length) / 100) - 1];
      expect(Math.abs(latencyQuantileMs(counted(all), percent / 100)! / truth - 1)).toBeLessThan(0.1);
    }),
    { numRuns: 500 },
  );
});

test("the coarse buckets are exact, also after they were stored without the fine ones", () => {
  fc.assert(
    fc.property(waits, (all) => {
      const exact = [...latencyBoundsMs, Infinity].map(
        (upper, index) => all.filter((ms) => ms <= upper && ms > (latencyBoundsMs[index - 1] ?? 0)).length,
      );
      expect(coarseLatency(counted(all).latency)).toEqual(exact);
      expect(coarseLatency(withCoarseLatency(noTraffic().latency, exact))).toEqual(exact);
    }),
  );
});

test("a stored bucket's number keeps its meaning", () => {
  expect([0, 1, 1050, 1e9].map((ms) => counted([ms]).latency.indexOf(1))).toEqual([0, 33, 85, 144]);
});

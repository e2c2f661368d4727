import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { captionOf, graphOf, MAX_ARROWS } from "./graph.ts";
import { captionSize, layOut, shortened } from "./layout.ts";

const figures = (requests) => ({ requests, perSecond: requests / 60, errors: 0, latencyMs: { p95: 4 } });

/** The first service is published, and one named `db` is called directly. */
function graphWith(names: string[], pairs: string[][]) {
  const services = names.map((name, index) => ({
    name: `shop_${name}`,
    vip: name !== "db",
    measured: name !== "db",
    outside: index === 0 ? figures(10_000) : undefined,
  }));
  const links = pairs.map(([from, to], index) => ({ caller: `shop_${from}`, callee: `shop_${to}`, ...figures(index) }));
  return graphOf({ stack: "shop", services, links } as any);
}

const thirty = Array.from({ length: 30 }, (_, index) => `s${index}`);
const odd = ["constructor", "toString", "Outside", "x".repeat(100)];
const pairsIn = (text: string) => text.split(" ").map((pair) => pair.split(">"));
const stacks: [string, string[], string[][]][] = [
  ["one service", ["web"], []],
  ["cycles", ["a", "b", "c"], pairsIn("a>b b>a b>c c>a")],
  ["services that call themselves", ["a", "b", "c"], pairsIn("a>a a>b a>c b>b c>c")],
  ["one that calls 29", thirty, thirty.slice(1).map((name) => ["s0", name])],
  ["30 that all call each other", thirty, thirty.flatMap((from) => thirty.map((to) => [from, to]))],
  ["odd names", odd, odd.map((name, index) => [name, odd[(index + 1) % odd.length]!])],
];

const gapBetween = (a, b) =>
  Math.max(Math.abs(a.x - b.x) - (a.width + b.width) / 2, Math.abs(a.y - b.y) - (a.height + b.height) / 2);

describe.each(["across", "down"] as const)("laid out %s", (direction) => {
  function expectSound(names: string[], pairs: string[][]) {
    const { drawn } = graphWith(names, pairs);
    const { width, height, boxes, arrows } = layOut(drawn, direction);
    const all = [...boxes, ...arrows.map(({ caption }) => ({ ...caption, ...captionSize }))];
    for (const [index, one] of all.entries()) {
      expect(Math.min(one.x, width - one.x)).toBeGreaterThanOrEqual(one.width / 2);
      expect(Math.min(one.y, height - one.y)).toBeGreaterThanOrEqual(one.height / 2);
      expect(all.slice(index + 1).filter((other) => gapBetween(one, other) < 0)).toEqual([]);
    }
    for (const [index, { from, to }] of drawn.arrows.entries()) {
      const { points } = arrows[index]!;
      const gap = (point, box) => gapBetween({ ...point, width: 0, height: 0 }, boxes[drawn.boxes.indexOf(box)]);
      expect(gap(points[0], from)).toBeCloseTo(0);
      expect(gap(points.at(-1), to)).toBeCloseTo(0);
    }
  }

  test.each(stacks)("%s: nothing overlaps or is cut off, and each arrow joins its boxes", (_name, names, pairs) =>
    expectSound(names, pairs),
  );

  test("the same holds for any calls among eight services", () => {
    const names = thirty.slice(0, 8);
    const pairs = fc.subarray(
      names.flatMap((from) => names.map((to) => [from, to])),
      { maxLength: 20 },
    );
    fc.assert(
      fc.property(pairs, (some) => expectSound(names, some)),
      { seed: 1, numRuns: 30 },
    );
  });
});

test("only the busiest arrows are drawn, and the table keeps them all", () => {
  const { arrows, drawn } = graphWith(thirty, stacks[4]![2]);
  expect([arrows.length, drawn.arrows.length]).toEqual([901, MAX_ARROWS]);
  expect(Math.min(...drawn.arrows.map((arrow) => arrow.figures.requests))).toBe(901 - MAX_ARROWS);
});

test("a service with no arrow stands apart, and one that is called directly says so", () => {
  const { apart, arrows } = graphWith(["web", "api", "db", "idle"], pairsIn("web>web web>api"));
  expect(apart.map(({ label, note }) => [label, note])).toEqual([
    ["db", "direct, not measured"],
    ["idle", undefined],
  ]);
  expect(captionOf(arrows[0]!)).toEqual(["167/s, 4 ms", "0 errors"]);
  expect(captionOf(arrows[2]!)).toEqual(["1/min, 4 ms", "0 errors"]);
});

test("a long name keeps both its ends", () => {
  expect(shortened(`billing-${"x".repeat(80)}-worker`)).toBe("billing-xx…-worker");
});

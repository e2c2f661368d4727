import { expect, test } from "vitest";
import { ceilingFor, shapesOf } from "./shapes.ts";

test("the scale ends at a round number that covers every value", () => {
  expect([0, 0.2, 1, 3, 81, 1000, 1001].map(ceilingFor)).toEqual([1, 0.2, 1, 4, 100, 1000, 2000]);
});

test("a gap breaks the line, and a value between two gaps still shows", () => {
  const { line, area } = shapesOf([1, undefined, 2, 0], 2, false);
  expect(line).toBe("M0.00,50.00 12.50,50.00 25.00,50.00M50.00,0.00 62.50,0.00 87.50,100.00 100.00,100.00");
  expect(area.match(/Z/g)).toHaveLength(2);
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { exceededJsonLimit } from "./json-limits.ts";

const check = (text: string, values = 100, entries?: number) =>
  exceededJsonLimit(Buffer.from(text), { values, entries });
const count = (value: unknown): number =>
  typeof value === "object" && value ? Object.values(value).reduce((sum: number, item) => sum + count(item), 1) : 1;

test("values are counted exactly, whatever the strings hold and however the text is spaced", () => {
  fc.assert(
    fc.property(fc.jsonValue({ maxDepth: 6 }), fc.constantFrom(0, 2), (inner, indent) => {
      const value = [inner, '\\", [{'];
      const text = JSON.stringify(value, undefined, indent);
      expect(check(text, count(value))).toBeUndefined();
      expect(check(text, count(value) - 1)).toContain("JSON values");
    }),
  );
});

test("depth, entries and keys each have a limit", () => {
  expect(check("[".repeat(32) + "]".repeat(32))).toBeUndefined();
  expect(check("[".repeat(33))).toBe("more than 32 levels of nesting");
  expect(check("[[1,2],[3,4]]", 100, 2)).toBeUndefined();
  expect(check("[[1,2],[3,4],5]", 100, 2)).toBe("more than 2 entries in one object or array");
  expect(check(`{"${"k".repeat(4096)}":"${"v".repeat(5000)}","b":1}`)).toBeUndefined();
  expect(check(`{"${"k".repeat(4097)}":1}`)).toBe("a key of more than 4096 bytes");
});

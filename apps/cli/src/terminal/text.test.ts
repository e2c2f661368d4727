import { parseDuration } from "@baton/core/duration";
import fc from "fast-check";
import { expect, test } from "vitest";
import { clean, oneLine, prefixed, safeJson, shorten } from "./text.ts";
import { span } from "./time.ts";

const pieces = ["\x1b", "[", "]", "2J", "0;", "\x07", "\x9b", "\r", "\n", "\b", "\x7f", "\u202e", "\0", "a", "é", "\t"];
const mixedText = fc.array(fc.constantFrom(...pieces)).map((parts) => parts.join(""));
const control = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]/;

test.each([
  ["\x1b[31mred\x1b[0m", "red"],
  ["\x1b]0;title\x07text", "text"],
  ["\x1b[1mbold\x1b(B\x1b[m \x1b[38:5:196mred", "bold red"],
  ["\x1b]8;;https://a.test/?q=a b\x1b\\link\x1b]8;;\x1b\\", "link"],
  ["one\r\ntwo\rthree", "one\ntwo\nthree"],
  ["naïve\t日本語 👩‍💻", "naïve\t日本語 👩‍💻"],
])("%j is cleaned to %j", (text, cleaned) => {
  expect(clean(text)).toBe(cleaned);
});

test("no text keeps a control character, and no line of it escapes its prefix", () => {
  fc.assert(
    fc.property(mixedText, (text) => {
      expect(clean(text)).not.toMatch(control);
      expect(oneLine(text)).not.toContain("\n");
      for (const line of prefixed("job | ", text)) expect(line).toMatch(/^job \|[^\n]*$/);
    }),
  );
});

test("JSON is safe to print and loses nothing", () => {
  fc.assert(
    fc.property(mixedText, (text) => {
      expect(safeJson({ text }, 2)).not.toMatch(control);
      expect(JSON.parse(safeJson({ text }, 2))).toEqual({ text });
    }),
  );
});

test("shortening splits no character", () => {
  expect(shorten("ab😀cd", 4)).toBe("ab…");
  expect(shorten("abcd", 4)).toBe("abcd");
});

test("durations are read and written", () => {
  expect(["90s", "1h30m", "5", "m", "-1s"].map(parseDuration)).toEqual([
    90_000,
    5_400_000,
    undefined,
    undefined,
    undefined,
  ]);
  expect([-5, 59_999, 60_000, 2 * 86_400_000].map(span)).toEqual(["0s", "59s", "1m", "2d"]);
});

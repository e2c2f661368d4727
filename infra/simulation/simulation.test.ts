import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { edited, load } from "./bundle.ts";
import { mutants } from "./mutants.ts";
import { describeResult, histories } from "./search.ts";

const HISTORIES = 300;
const timeout = 900_000;

test(`${HISTORIES} histories keep every guarantee, and converge`, { timeout }, async () => {
  const { runHistory } = await load("test");
  for await (const result of histories(runHistory, 1, HISTORIES)) {
    expect(result.violation, result.violation && describeResult(result)).toBeUndefined();
  }
});

test("a seed gives the same history, whatever ran before it", { timeout }, async () => {
  const { runHistory } = await load("test-again");
  const first = await runHistory(1);
  expect((await runHistory(2)).trace).not.toEqual(first.trace);
  expect(await runHistory(1)).toEqual(first);
});

describe("mutants", () => {
  test.each(mutants.filter(({ isRare }) => !isRare))(
    "$name breaks guarantee $breaks",
    { timeout },
    async ({ name, breaks, edits }) => {
      const broken = new Set();
      for await (const { violation } of histories((await load(`test-${name}`, edits)).runHistory, 1, 2000)) {
        if (broken.add(violation?.rule).has(breaks)) break;
      }
      expect(broken).toContain(breaks);
    },
  );

  test.each(mutants.filter(({ isRare }) => isRare))("$name still fits the source", ({ edits }) => {
    for (const edit of edits) {
      const source = readFileSync(edit.file, "utf8");
      expect(edited(source, edit)).not.toBe(source);
    }
  });
});

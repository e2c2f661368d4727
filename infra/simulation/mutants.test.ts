import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { edited, load } from "./bundle.ts";
import { mutants, seedStepOf } from "./mutants.ts";
import { histories } from "./search.ts";

const timeout = 900_000;

test.each(mutants.filter(({ isRare }) => !isRare))("$name breaks guarantee $breaks", { timeout }, async (mutant) => {
  const { name, breaks, edits } = mutant;
  const { runHistory } = await load(`test-${name}`, edits);
  const broken = new Set();
  for await (const { violation } of histories(runHistory, mutant.firstSeed ?? 1, 2000, seedStepOf(mutant))) {
    if (broken.add(violation?.rule).has(breaks)) break;
  }
  expect(broken).toContain(breaks);
});

test.each(mutants.filter(({ isRare }) => isRare))("$name still fits the source", ({ edits }) => {
  for (const edit of edits) {
    const source = readFileSync(edit.file, "utf8");
    expect(edited(source, edit)).not.toBe(source);
  }
});

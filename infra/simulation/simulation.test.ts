import { expect, test } from "vitest";
import { load } from "./bundle.ts";
import { describeResult, histories, SCHEDULE_SEEDS, SUSPENSION_SEEDS, VOLUME_SEEDS } from "./search.ts";

const HISTORIES = 300;
const timeout = 900_000;

test(`${HISTORIES} histories keep every guarantee, and converge`, { timeout }, async () => {
  const { runHistory } = await load("test");
  for await (const result of histories(runHistory, 1, HISTORIES)) {
    expect(result.violation, result.violation && describeResult(result)).toBeUndefined();
  }
});

test("so do histories with an exclusive one-shot, stop, start and restart", { timeout }, async () => {
  const { runHistory } = await load("test-suspensions");
  for await (const result of histories(runHistory, SUSPENSION_SEEDS.first, 40)) {
    expect(result.violation, result.violation && describeResult(result)).toBeUndefined();
  }
});

test("so do histories with a schedule, each time of which has one run or is reported", { timeout }, async () => {
  const { runHistory } = await load("test-schedules");
  for await (const result of histories(runHistory, SCHEDULE_SEEDS.first, 25)) {
    expect(result.violation, result.violation && describeResult(result)).toBeUndefined();
  }
});

test("so do histories with volume operations, which lose no write", { timeout }, async () => {
  const { runHistory } = await load("test-volumes");
  const traces: string[] = [];
  for await (const result of histories(runHistory, VOLUME_SEEDS.first, 12)) {
    expect(result.violation, result.violation && describeResult(result)).toBeUndefined();
    traces.push(...result.trace.map(({ text }) => text));
  }
  expect(traces).toContainEqual(expect.stringMatching(/^the move of .* is switching$/));
});

test("a seed gives the same history, whatever ran before it", { timeout }, async () => {
  const { runHistory } = await load("test-again");
  const first = await runHistory(1);
  expect((await runHistory(2)).trace).not.toEqual(first.trace);
  expect(await runHistory(1)).toEqual(first);
  expect(await runHistory(VOLUME_SEEDS.first)).toEqual(await runHistory(VOLUME_SEEDS.first));
});

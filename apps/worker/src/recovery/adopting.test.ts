import { expect, test } from "vitest";
import { drain } from "../steps/drain.ts";
import { sleep } from "../steps/sleep.ts";

// The run has no store and no engine, so a step that went on would throw.
test.each([
  ["drain", drain],
  ["sleep", sleep],
])("%s trusts no edge's report while its service is being adopted", async (_, step) => {
  const run = (adopting): any => ({ now: () => 0, task: {}, service: { status: { adopting } } });
  expect(await step(run(true))).toBeGreaterThan(0);
  await expect(step(run(false))).rejects.toThrow(TypeError);
});

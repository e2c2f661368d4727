import { expect, test, vi } from "vitest";
import { runAction } from "./actions.ts";

vi.mock("../terminal/output.ts");
vi.mock("./follow.ts", () => ({ runChanges: (_client, _options, submit) => submit({}) }));

test.each([
  ["promote", undefined, { release: 5, steps: { web: 1 } }],
  ["promote", { release: 5 }, { release: 5 }],
  ["abort", undefined, { release: 5 }],
  ["abort", { release: 5, steps: { web: 1 } }, { release: 5, steps: { web: 1 } }],
] as const)("%s with --expect %j is sent with %j", async (kind, given, sent) => {
  const act = vi.fn();
  const preview = async () => ({ plan: [], warnings: [], expected: { release: 5, steps: { web: 1 } } });
  await runAction({ preview, act } as never, "shop", { kind }, { expect: given } as never);
  expect(act.mock.calls[0]![1]).toEqual({ kind, expected: sent });
});

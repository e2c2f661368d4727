import { expect, test, vi } from "vitest";
import { copyVolumes } from "./copy.ts";

/** A backup whose worker has died in this phase. The test plays the planner, and the copier reports each pass at once. */
function interruptedIn(phase: string) {
  const progress = { isPrepared: true, attempt: "dead", attempts: 1, copied: "nearly" };
  const operation: any = { id: "op", kind: "backup", generation: "g", volumes: [], missing: [], phase, ...progress };
  const get = async () => ({ ...operation });
  const transaction = {
    get,
    put: (_in: unknown, _id: string, next: object) => Object.assign(operation, next),
    wake() {},
  };
  const store: any = { connection: { generation: "g" }, documents: { get, transact: (work) => work(transaction) } };
  const passes: string[] = [];
  const tools: any = {
    removeCopiers: async () => {},
    listVolumes: async () => [],
    startCopier: async () =>
      async function* (commands) {
        for await (const command of commands) {
          passes.push(`${String(command).trim()} while ${operation.phase}`);
          yield Buffer.from('{"bytes":1,"isWhole":true}\n');
        }
      },
  };
  return { operation, passes, tools, copy: () => copyVolumes(store, "op", tools, tools) };
}

test("a copy that was interrupted while the services were stopped begins anew only once they may run", async () => {
  const { operation, passes, copy } = interruptedIn("stopped");

  await copy();
  expect([passes, operation]).toMatchObject([[], { attempt: undefined, attempts: 1, copied: undefined }]);

  operation.phase = "copying";
  const copying = copy();
  await expect.poll(() => operation.copied, { timeout: 20_000 }).toBe("nearly");
  operation.phase = "stopped";
  await copying;

  expect([passes, operation.copied]).toEqual([["pass while copying", "last while stopped"], "whole"]);
});

test("a copy that was called off while it waited for its node starts no copier", async () => {
  const { operation, tools, copy } = interruptedIn("copying");
  tools.removeCopiers = async () => Object.assign(operation, { attempt: undefined, failure: "it was cancelled" });
  const startCopier = vi.spyOn(tools, "startCopier");

  await copy();

  expect(startCopier).not.toHaveBeenCalled();
});

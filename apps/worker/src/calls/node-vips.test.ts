import { expect, test, vi } from "vitest";
import { load } from "../../../../infra/simulation/bundle.ts";
import type * as scripted from "../../../../infra/simulation/testing/scripted-worker.ts";

const { ScriptedWorker } = await load<typeof scripted>("node-vips", [], "testing/scripted-worker.ts");

test("a node with no virtual IP is left alone, except after a sync that failed midway", async () => {
  const worker = await ScriptedWorker.open();
  await worker.syncVips();
  const sync = vi.spyOn(worker.engine, "syncVips");
  await worker.syncVips();
  expect(sync).not.toHaveBeenCalled();

  sync.mockRejectedValueOnce(new Error("The rules could not be set."));
  await expect(worker.syncVips({ thorough: true })).rejects.toThrow("could not be set");
  await worker.syncVips();
  await worker.syncVips();
  expect(sync).toHaveBeenCalledTimes(2);
});

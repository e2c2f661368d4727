import { expect, test } from "vitest";
import { withProjectFiles } from "./project-mounts.ts";

test.each([
  ["before it has written", 0],
  ["after it has written", 1],
])("a worker that is overtaken %s neither fills a volume again nor has it filled again", async (_when, earlyWrites) => {
  const mounts: any = [{ type: "volume", source: "shop_seed", target: "/data", project: { pin: "files" } }];
  const written = { pin: "files", generation: "g", state: "written", attempt: "of another worker" };
  let [record, writes] = [undefined as unknown, 0];
  const transaction = { get: async () => record, put: (_in, _id, next) => (record = next) };
  const run: any = {
    task: { stack: "shop", node: "n1", template: { mounts, options: {} } },
    now: () => 0,
    context: { pulls: { ensure: async () => true } },
    store: { connection: { generation: "g" }, documents: { ...transaction, transact: (work) => work(transaction) } },
    engine: {
      locateVolume: async () => undefined,
      async fillVolume({ confirm }) {
        if (earlyWrites === 0) record = written;
        await confirm();
        writes++;
        record = written;
      },
    },
  };

  expect(await withProjectFiles(run, mounts, "app")).toBeUndefined();

  expect([writes, record]).toEqual([earlyWrites, written]);
});

import { EngineError } from "@baton/engine";
import { expect, test } from "vitest";
import { runChore } from "./step.ts";

/** One node with a chore. `folders` has each volume's folder, and a folder named `empty` has no files. */
function nodeWith(chore: string, fields: object, folders: Record<string, string>) {
  const operation: any = {
    id: "op",
    volume: "data",
    volumes: ["data"],
    displaced: [],
    generation: "g",
    node: "n1",
    createdAt: 1,
    chores: { n1: chore },
    ...fields,
  };
  const get = async ({ name }) => (name === "nodes" ? undefined : structuredClone(operation));
  const transaction = { get, put: (_in, _id, next) => Object.assign(operation, next), wake() {} };
  const documents = { get, transact: (work) => work(transaction) };
  const store = { connection: { generation: "g" }, documents, now: () => 0 };
  const [labels, refusals, notices] = [new Map(), new Set<string>(), new Set<string>()];
  const tools: any = {
    removeCopiers: async () => {},
    markMoved: async () => {},
    listVolumes: async () =>
      Object.keys(folders).map((name) => ({ name, labels: labels.get(name) ?? {}, containers: [] })),
    async createVolume(name, options) {
      if (!folders[name]) labels.set(name, options.labels);
      folders[name] ??= "empty";
    },
    announceRemoval: async (name) => notices.add(name) && { notice: name },
    withdrawRemoval: async ({ notice }) => notices.delete(notice),
    removeVolume: async (name) => delete folders[name] && notices.delete(name),
    startCopier: async ({ command, volume }) =>
      async function* () {
        if (refusals.has(command)) throw new EngineError("refused", `no ${command}`);
        yield Buffer.from(`${JSON.stringify({ folder: folders[volume], isEmpty: folders[volume] === "empty" })}\n`);
      },
  };
  const run = () => {
    const sourceLabels = async () => new Map();
    return runChore({
      store,
      operation: structuredClone(operation),
      node: { id: "n1", name: "n1" },
      tools,
      sourceLabels,
    } as any);
  };
  const finish = async () => {
    for (let round = 0; round < 3 && operation.chores.n1; round++) await run();
    expect(operation.chores).toEqual({});
  };
  return { operation, store, tools, folders, refusals, notices, run, finish };
}

const restore = { kind: "restore", folder: "restored" };

test("a refused swap leaves the volume as it was, and no copy", async () => {
  const { operation, folders, refusals, finish } = nodeWith("swap", restore, {
    data: "own",
    "data.old-op": "restored",
  });
  refusals.add("swap");

  await finish();

  expect([operation.failure, folders]).toEqual(["no swap", { data: "own" }]);
});

test.each([
  [["swap"], { failure: undefined }],
  [["swap", "inspect"], { failure: "no swap", isInDoubt: true }],
])("what an earlier attempt has replaced stays, if the node then refuses %j", async (refused, outcome) => {
  const { operation, folders, refusals, finish } = nodeWith("swap", restore, {
    data: "restored",
    "data.old-op": "own",
  });
  for (const command of refused) refusals.add(command);

  await finish();

  expect(operation).toMatchObject(outcome);
  expect(folders).toEqual({ data: "restored", "data.old-op": "own" });
});

test.each([
  ["cannot set aside what its target has", ["data"], "swap", "no swap"],
  ["can run no copier on its target", ["data"], "inspect", "no inspect"],
  ["finds a volume that it did not expect", [], "", "data was created on n1 meanwhile"],
])("a move that %s leaves that node as it was", async (_what, displaced, refused, failure) => {
  const { operation, folders, refusals, finish } = nodeWith("prepare", { kind: "move", displaced }, { data: "own" });
  refusals.add(refused);

  await finish();
  operation.chores = { n1: "discard" };
  await finish();

  expect([operation.failure, folders]).toEqual([failure, { data: "own" }]);
});

test.each<[string, (node: ReturnType<typeof nodeWith>) => unknown]>([
  ["another worker has done it", ({ operation }) => (operation.chores = {})],
  ["Redis has lost writes", ({ store }) => (store.connection.generation = "next")],
])("a partial copy is not removed if, by the time that this is announced, %s", async (_what, happen) => {
  const node = nodeWith("discard", { kind: "move", isPrepared: true }, { data: "moved here since" });
  const { announceRemoval } = node.tools;
  node.tools.announceRemoval = (name) => happen(node) && announceRemoval(name);

  await node.run();

  expect([node.folders, node.notices.size]).toEqual([{ data: "moved here since" }, 0]);
});

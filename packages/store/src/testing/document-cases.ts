import { expect } from "vitest";
import { readChange, submitChange } from "../changes.ts";
import { changesOf } from "../collections.ts";
import type { Collection } from "../listing.ts";
import { FORMAT, keys } from "../keys.ts";
import type { Store } from "../store.ts";
import type { Transaction } from "../transaction.ts";
import type { Case } from "./subject.ts";

const things: Collection<any> = { name: "things", cached: true };

const put = (store: Store, id: string, value: unknown) =>
  store.documents.transact((transaction) => transaction.put(things, id, value));
const drop = (store: Store, id: string) => store.documents.transact((transaction) => transaction.delete(things, id));

/** How often a transaction runs when `interfere` comes between its first read and its commit. */
async function attempts(
  store: Store,
  read: (transaction: Transaction) => Promise<unknown>,
  interfere: () => Promise<unknown>,
) {
  let count = 0;
  await store.documents.transact(async (transaction) => {
    await read(transaction);
    if (++count === 1) await interfere();
    transaction.put({ name: "results" }, "last", count);
  });
  return count;
}

export function documentCases(test: Case) {
  test("a document comes back exactly as it was put", async ({ store }) => {
    const document = { empty: [], none: {}, long: 2 ** 53 - 1, text: 'ü \u0000 "', nothing: null };
    await put(store, "a", document);
    expect(await store.documents.get(things, "a")).toEqual(document);
    expect(await store.documents.get(things, "b")).toBeUndefined();
    expect(await store.documents.ids(things)).toEqual(["a"]);
  });

  test("a cached list follows writes and deletions by others", async ({ store, connect }) => {
    const other = await connect();
    await put(other, "a", { n: 1 });
    await put(other, "b", { n: 2 });
    const [first] = await store.documents.list(things);
    await put(other, "b", { n: 3 });
    expect(await store.documents.list(things)).toEqual([{ n: 1 }, { n: 3 }]);
    expect((await store.documents.list(things))[0]).toBe(first);
    await drop(other, "a");
    await put(other, "c", { n: 4 });
    expect(await store.documents.list(things)).toEqual([{ n: 3 }, { n: 4 }]);
    await Promise.all([drop(other, "b"), drop(other, "c")]);
    expect(await store.documents.list(things)).toEqual([]);
  });

  test("racing writers lose no update", async ({ store, connect }) => {
    const add = (writer: Store) =>
      writer.documents.transact(async (transaction) =>
        transaction.put(things, "n", ((await transaction.get(things, "n")) ?? 0) + 1),
      );
    const writers = [store, await connect()];
    await Promise.all(writers.flatMap((writer) => [1, 2, 3, 4, 5].map(() => add(writer))));
    expect(await store.documents.get(things, "n")).toBe(10);
  });

  test("a transaction runs again only if what it read has changed", async ({ store }) => {
    await put(store, "a", 1);
    const get = (id: string) => (transaction: Transaction) => transaction.get(things, id);
    const list = (transaction: Transaction) => transaction.list(things);
    const entry = (id: string) => async (transaction: Transaction) =>
      transaction.dependOnEntry(things, await store.documents.listVersioned(things), id);
    expect(await attempts(store, get("a"), () => put(store, "b", 1))).toBe(1);
    expect(await attempts(store, get("a"), () => put(store, "a", 1))).toBe(2);
    expect(await attempts(store, get("new"), () => put(store, "new", 1))).toBe(2);
    expect(await attempts(store, get("new"), () => drop(store, "new"))).toBe(2);
    expect(await attempts(store, list, () => put(store, "c", 1))).toBe(2);
    expect(await attempts(store, list, () => drop(store, "c"))).toBe(2);
    expect(await attempts(store, entry("a"), () => put(store, "b", 2))).toBe(1);
    expect(await attempts(store, entry("a"), () => put(store, "a", 2))).toBe(2);
    expect(await attempts(store, entry("a"), () => drop(store, "a"))).toBe(2);
    expect(await attempts(store, entry("a"), () => put(store, "a", 3))).toBe(2);
  });

  test("a transaction that conflicts leaves nothing", async ({ store }) => {
    const [journal, note] = [
      { name: "journal", limit: 9 },
      { name: "note", lifeMs: 600_000 },
    ];
    const spoiled = async (transaction: Transaction) => {
      if (await transaction.get(things, "a")) return;
      transaction.put(things, "b", 1);
      transaction.append(journal, 1);
      transaction.putNote(note, 1);
      transaction.wake({ kind: "stack", stack: "shop" });
      await put(store, "a", 1);
    };
    await store.documents.transact(spoiled);
    expect(await store.documents.ids(things)).toEqual(["a"]);
    expect([await store.journals.read(journal), await store.journals.readNote(note)]).toEqual([[], undefined]);
    expect(await store.dueTimes.sweep()).toEqual({ due: [], next: undefined });
  });

  test("a journal keeps its newest entries, and is read from a cursor", async ({ store }) => {
    const journal = { name: "journal", limit: 3 };
    await store.documents.transact((transaction) => [1, 2, 3, 4, 5].forEach((n) => transaction.append(journal, n)));
    const all = await store.journals.read(journal);
    expect(all.map(({ entry }) => entry)).toEqual([3, 4, 5]);
    expect(await store.journals.read(journal, all[0]!.cursor)).toEqual(all.slice(1));
  });

  test("a change that is sent twice is stored once, and changes keep their order", async ({ store }) => {
    const submit = (id: string) => submitChange(store, { stack: "shop", id, request: { kind: "remove" } });
    await Promise.all([submit("first"), submit("first")]);
    await submit("second");
    await submit("first");
    expect(await store.documents.list(changesOf("shop"))).toMatchObject([
      { id: "first", order: 1 },
      { id: "second", order: 2 },
    ]);
    expect(await readChange(store, "shop", "third")).toBeUndefined();
  });

  test("state of a newer format is read, and not written", async ({ store }) => {
    await put(store, "a", 1);
    await store.connection.call((redis) => redis.hset(keys.meta, "format", FORMAT + 1));
    await expect(put(store, "a", 2)).rejects.toThrow("newer Baton");
    expect(await store.documents.get(things, "a")).toBe(1);
  });
}

export function lossCases(test: Case) {
  test("while Redis is away calls fail, and a restart begins an epoch and no generation", async ({
    store,
    kill,
    start,
    eventually,
  }) => {
    await put(store, "a", 1);
    const { epoch, generation } = store.connection;
    await kill();
    await expect(put(store, "a", 2)).rejects.toThrow("is not available");
    await start();
    expect(await eventually(() => store.documents.get(things, "a"))).toBe(1);
    expect(store.connection.epoch).not.toBe(epoch);
    expect(store.connection.generation).toBe(generation);
  });

  test("what was read before a restart is read again", async ({ store, kill, start, eventually }) => {
    const restart = async () => {
      await kill();
      await start();
      await eventually(() => store.presence.workerCount());
    };
    expect(await attempts(store, (transaction) => transaction.get(things, "a"), restart)).toBe(2);
  });

  test("a flush begins a generation, and empties caches", async ({ store, flush }) => {
    await put(store, "a", 1);
    await store.documents.list(things);
    const { generation, seen } = store.connection;
    await flush();
    await put(store, "b", 2);
    expect(await store.documents.list(things)).toEqual([2]);
    const after = store.connection.generation;
    expect(after).not.toBe(generation);
    expect(await store.connection.checkPositions([seen!, store.connection.seen!])).toEqual([false, true]);
    expect(store.connection.generation).toBe(after);
  });

  test("a rewind begins one generation, however many notice it", async ({
    store,
    connect,
    save,
    kill,
    start,
    eventually,
  }) => {
    const other = await connect();
    await put(store, "a", "old");
    const rewind = save();
    await put(store, "a", "lost");
    await other.documents.list(things);
    const { generation } = store.connection;
    await kill();
    rewind();
    await start();
    await eventually(() => put(store, "b", "new"));
    expect(store.connection.generation).not.toBe(generation);
    expect(await eventually(() => other.documents.list(things))).toEqual(["old", "new"]);
    expect(other.connection.generation).toBe(store.connection.generation);
  });

  test("a rewind that nobody saw shows by a position from before it, even after more writes", async ({
    store,
    connect,
    save,
    kill,
    start,
  }) => {
    await put(store, "a", 1);
    const [kept, rewind] = [store.connection.seen!, save()];
    await put(store, "a", 2);
    const { seen: lost, generation } = store.connection;
    store.close();
    await kill();
    rewind();
    await start();
    const second = await connect();
    for (const n of [3, 4, 5]) await put(second, "a", n);
    expect(await second.connection.checkPositions([kept])).toEqual([true]);
    expect(second.connection.generation).toBe(generation);
    expect(await second.connection.checkPositions([lost!])).toEqual([false]);
    expect(second.connection.generation).not.toBe(generation);
  });
}

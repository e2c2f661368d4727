import { archiveAddress, type LogLine, type Task } from "@baton/core";
import { archiveService, RelayError } from "@baton/store";
import { expect, onTestFinished, test, vi } from "vitest";
import { Client, LogCursor, type LogEntry, type LogQuery } from "../client.ts";
import { logTime } from "../logs/gaps.ts";
import { startCluster } from "../testing/cluster.ts";

const HOUR = 3_600_000;

async function textsOf(batches: AsyncIterable<LogEntry[]>) {
  const texts: string[] = [];
  for await (const entries of batches)
    texts.push(...entries.map((one) => (one.kind === "gap" ? `${one.cause}: ${one.text}` : one.text)));
  return texts;
}

/** The test plays the worker of n1, and the archive `a1`. Both answer from `logs`, by task. */
async function withArchive() {
  const cluster = await startCluster();
  const { script, store } = cluster;
  await script.deployed();
  const start = Math.floor(store.now());
  const logs = new Map<string, LogLine[]>();
  const [life, gone] = [new AbortController(), new Set<string>()];
  onTestFinished(() => life.abort());
  const within = (id: string, { after = "", until = "~", tail = Infinity }) =>
    (logs.get(id) ?? []).filter(({ at }) => at > after && at <= until).slice(-tail);
  store.relay.serve(
    "id-n1",
    {
      logs: ({ container: id, ...range }, pipe) =>
        pipe.send(gone.has(id) ? [{ at: "", gap: "gone", text: "it is gone" }] : within(id, range)),
    },
    life.signal,
  );
  store.relay.serve(
    archiveAddress("a1"),
    {
      keptTasks: (_service, pipe) => pipe.send([...logs.keys()]),
      keptLog: ({ id, ...range }, pipe) => pipe.send(within(id, range)),
    },
    life.signal,
  );
  const say = (id: string, text: string, ms: number) =>
    logs.set(id, [...(logs.get(id) ?? []), { at: logTime(ms), stream: "stdout", text }]);
  const saved = (ms: number) =>
    ({ kind: "saved", archive: "a1", host: "h1", from: logTime(ms), expiresAt: start + HOUR }) as const;
  /** A task that ran for a second, so many hours ago, and printed its id. */
  async function ran(id: string, hoursAgo: number, fields: Partial<Task> = {}) {
    const startedAt = start - hoursAgo * HOUR;
    say(id, id, startedAt);
    await script.task({
      id,
      state: "removed",
      startedAt,
      removedAt: startedAt + 1000,
      keptLog: saved(startedAt),
      ...fields,
    });
  }
  return {
    ...cluster,
    start,
    logs,
    gone,
    say,
    saved,
    ran,
    read: (query: LogQuery) => textsOf(cluster.client.logs(query)),
  };
}

test("every run is found, by time or by its id, though the history has only the last 20", async () => {
  const { ran, read, start } = await withArchive();
  const ids = Array.from({ length: 30 }, (_, index) => `run${index}`);
  for (const [index, id] of ids.entries()) await ran(id, 30 - index);

  expect(await read({ stack: "shop" })).toEqual(ids);
  expect(await read({ stack: "shop", since: start - 29.5 * HOUR, until: start - 27 * HOUR })).toEqual(ids.slice(1, 4));
  expect(await read({ service: "shop_web", task: "run0", tail: 5 })).toEqual(["run0"]);
  expect(await read({ service: "shop_web", tail: 5 })).toEqual(ids.slice(10));
  await expect(read({ stack: "shop", since: 2, until: 1 })).rejects.toThrow("Swap them");
});

test("tasks whose logs are missing for one reason share a gap, which shows only in their time", async () => {
  const { ran, read, logs, saved, start } = await withArchive();
  for (const id of ["old1", "old2"]) await ran(id, 9, { keptLog: { ...saved(0), expiresAt: start - 1 } });
  await ran("evicted", 8);
  logs.delete("evicted");
  await ran("unsaved", 7, { keptLog: { kind: "failed", problem: "the disk was full" } });
  await ran("lost", 6, { keptLog: undefined });
  await ran("quiet", 5, { keptLog: { kind: "empty" } });
  await ran("kept", 4);

  expect(await read({ stack: "shop" })).toEqual([
    expect.stringMatching(/^limit: Lines of 2 tasks of shop_web from \S+ to \S+ are missing: .*BATON_LOG_MAX_AGE/),
    expect.stringMatching(/^limit: Lines of shop_web\.1\.evicted .*BATON_LOG_MAX_SIZE/),
    expect.stringMatching(/^not-kept: Lines of shop_web\.1\.unsaved .*because the disk was full\.$/),
    expect.stringMatching(/^not-kept: Lines of shop_web\.1\.lost .*the node was lost/),
    "kept",
  ]);
  expect(await read({ stack: "shop", since: start - 5.5 * HOUR })).toEqual(["kept"]);
});

test("a console, which has no log on purpose, leaves no gap", async () => {
  const { ran, read } = await withArchive();
  const run = { client: {}, hasOwnCommand: true } as Task["run"];
  await ran("console", 2, { run, keptLog: { kind: "failed", problem: "its logging driver keeps nothing" } });
  await ran("kept", 1);
  expect(await read({ stack: "shop" })).toEqual(["kept"]);
});

test("logs that a silent worker kept may come back, unless their node has been removed", async () => {
  const { ran, read, store } = await withArchive();
  await ran("retired", 2, { node: "id-gone" });
  await ran("away", 1);
  const call = vi.spyOn(Object.getPrototypeOf(store.relay), "call").mockRejectedValue(new RelayError("no answer"));
  onTestFinished(() => call.mockRestore());
  expect(await read({ stack: "shop" })).toEqual([
    expect.stringMatching(/^not-kept: Lines of shop_web\.1\.retired .*their node was removed/),
    expect.stringMatching(/^unreachable: Lines of shop_web\.1\.away .*the worker on h1/),
  ]);
});

test("a pruned service's logs are its stack's alone", async () => {
  const { ran, client, url, store } = await withArchive();
  await ran("t9", 1, { service: "shop_old" });
  await store.documents.transact((transaction) => archiveService(transaction, { stack: "shop", service: "shop_old" }));
  const readAs = async (stack: string, query: LogQuery) => {
    const { token } = await client.createToken({
      name: `${stack}-${Object.keys(query)[0]}`,
      role: "deploy",
      stacks: [stack],
    });
    return textsOf(new Client({ url, token }).logs(query));
  };
  expect(await readAs("shop", { service: "shop_old" })).toEqual(["t9"]);
  expect(await readAs("shop", { stack: "shop" })).toEqual(["t9"]);
  await expect(readAs("blog", { service: "shop_old" })).rejects.toThrow("There is no service shop_old");
});

test("a cursor loses and repeats no line, across clocks that differ and a replacement", async () => {
  const { client, script, say, saved, start } = await withArchive();
  for (const id of ["t1", "t2"]) await script.task({ id, containerId: id });
  const cursor = new LogCursor();
  const next = () => textsOf(cursor.read({ service: "shop_web", tail: 100 }, (query) => client.logs(query)));
  say("t1", "behind 1", start - HOUR);
  say("t2", "ahead 1", start);
  expect(await next()).toEqual(["behind 1", "ahead 1"]);
  expect(await next()).toEqual([]);

  say("t1", "behind 2", start - HOUR + 1);
  say("t2", "ahead 2", start + 1);
  await script.task({ id: "t2", state: "removed", removedAt: start + 2, keptLog: saved(start), lastLogs: ["ahead 2"] });
  expect(await next()).toEqual(["behind 2", "ahead 2"]);
});

test("a follower gets the last lines of a container that was removed under it", async () => {
  const { client, script, say, saved, start, gone, read } = await withArchive();
  await script.task({ containerId: "t1" });
  say("t1", "hello", start);
  const following = client.logs({ stack: "shop", follow: true });
  onTestFinished(async () => void (await following.return(undefined)));
  expect((await following.next()).value).toMatchObject([{ text: "hello" }]);

  gone.add("t1");
  say("t1", "bye", start + 1);
  expect(await read({ stack: "shop" })).toEqual([expect.stringMatching(/^not-kept: .*it is gone/)]);
  await script.task({ state: "removed", removedAt: start + 2, keptLog: saved(start), lastLogs: ["hello", "bye"] });
  expect((await following.next()).value).toMatchObject([{ text: "bye", stream: "stdout" }]);
});

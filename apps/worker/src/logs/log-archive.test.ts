import { randomBytes } from "node:crypto";
import { mkdtempSync, readdirSync, rmSync, statfsSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { LogLine, LogRange } from "@baton/core";
import { type ContainerDetails, ContainerGoneError } from "@baton/engine";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { readSettings } from "../settings.ts";
import { readContainerLog } from "./container-log.ts";
import { keepLog } from "./keep-log.ts";
import { enforceLimits, type LogLimits } from "./limits.ts";
import { LogArchive } from "./log-archive.ts";
import { readSegments } from "./segments.ts";

vi.mock("node:fs", async (original) => ({
  ...(await original<object>()),
  statfsSync: vi.fn(() => ({ bsize: 4096, blocks: 1e6, bavail: 1e6 })),
}));

const START = Date.UTC(2030, 0);
const at = (number: number) => new Date(START + number).toISOString().replace("Z", "000000Z");
const linesOf = (count: number, text = (number: number) => `line ${number}`): LogLine[] =>
  Array.from({ length: count }, (_, number) => ({ at: at(number), stream: "stdout", text: text(number) }));
/** Lines that do not compress. About 50 fill a segment. */
const bulky = (count: number) => linesOf(count, () => randomBytes(7500).toString("base64"));

async function collect<Item>(batches: AsyncIterable<Item[]>) {
  const all: Item[] = [];
  for await (const batch of batches) all.push(...batch);
  return all;
}

function open(limits: Partial<LogLimits> = {}, dataDir = mkdtempSync(join(tmpdir(), "baton-logs-"))) {
  const errors: unknown[] = [];
  const store = { relay: { serve() {} }, now: () => 0 } as never;
  const all = { maxAgeMs: 3_600_000, maxBytes: 2 ** 30, ...limits };
  const archive = new LogArchive({ store, dataDir, limits: all, report: (error) => errors.push(error) });
  onTestFinished(() => archive.close().then(() => rmSync(dataDir, { recursive: true, force: true })));
  const root = join(dataDir, "logs");
  return {
    archive,
    dataDir,
    root,
    errors,
    limits: all,
    keep: (service: string, id: string, lines: LogLine[], rest?: () => Promise<LogLine[]>) =>
      archive.keep({ service, id }, async function* () {
        if (lines.length > 0) yield lines;
        if (rest) yield await rest();
      }),
    read: (service: string, id: string, range: LogRange = {}) => collect(readSegments(join(root, service, id), range)),
  };
}

test("one reading gives the kept log and the last lines, unless the removal cannot wait for its end", async () => {
  const { archive, read } = open();
  const lines = linesOf(60);
  const keepWith = (id: string, streamLogs) =>
    keepLog(archive, { streamLogs } as never, { service: "shop_web", id } as never, { id } as ContainerDetails);
  const streamLogs = vi.fn(async function* () {
    yield* [lines.slice(0, 40), lines.slice(40)];
  });
  expect((await keepWith("t1", streamLogs)).lastLines).toEqual(lines.slice(10).map(({ text }) => text));
  expect(streamLogs).toHaveBeenCalledOnce();

  let resume = () => {};
  const slow = await keepWith("t2", async function* () {
    yield lines.slice(0, 40);
    await new Promise<void>((resolve) => (resume = resolve));
    yield lines.slice(40);
  });
  expect(slow).toMatchObject({ keptLog: { kind: "saved" }, lastLines: undefined });
  resume();
  await archive.close();
  expect([await read("shop_web", "t1"), await read("shop_web", "t2")]).toEqual([lines, lines]);
});

test("any range of a kept log has the lines that the container's had", async () => {
  const { archive, keep, read } = open();
  const lines = linesOf(160, (number) => `${number} `.repeat(2500));
  expect(await keep("shop_web", "t1", lines)).toMatchObject({ kind: "saved", from: at(0), expiresAt: 3_600_000 });
  await archive.close();
  const engine = {
    inspectContainer: async () => ({}) as ContainerDetails,
    async *streamLogs({ tail = Infinity, after = "" }: LogRange) {
      for (const line of lines.slice(-tail)) if (line.at > after) yield [line];
    },
  };
  const time = fc.integer({ min: -1, max: 161 }).map(at);
  const ranges = fc.record({ after: time, until: time, tail: fc.integer({ min: 1, max: 170 }) }, { requiredKeys: [] });
  const check = async ({ after, until, tail }: LogRange) => {
    const wanted = lines
      .filter((line) => line.at > (after ?? "") && line.at <= (until ?? "~"))
      .slice(-(tail ?? Infinity));
    expect(await read("shop_web", "t1", { after, until, tail })).toEqual(wanted);
    const request = { container: "c1", follow: false, after, until, tail };
    expect(await collect(readContainerLog(engine, request, new AbortController().signal))).toEqual(wanted);
  };
  await fc.assert(fc.asyncProperty(ranges, check), { numRuns: 30 });
});

test("a removal need not wait for a long log, and the archive keeps its id", async () => {
  const { archive, keep, read, dataDir } = open();
  let finish!: (lines: LogLine[]) => void;
  const rest = new Promise<LogLine[]>((resolve) => (finish = resolve));
  const saved = await keep("shop_web", "t1", linesOf(1), () => rest);
  expect(saved.kind).toBe("saved");
  finish(linesOf(3).slice(1));
  await archive.close();
  expect(await read("shop_web", "t1")).toEqual(linesOf(3));
  expect(await open({}, dataDir).keep("shop_web", "t2", linesOf(1))).toEqual(saved);
});

test("over the size limit the noisiest service loses its oldest lines, and the gap is marked", async () => {
  const { archive, keep, read, root, limits } = open({ maxBytes: 2 ** 20 });
  const noise = bulky(200);
  await keep("shop_db", "t1", linesOf(3));
  await keep("shop_web", "t2", noise);
  const files = () => readdirSync(root, { recursive: true, encoding: "utf8" }).map((name) => join(root, name));
  await vi.waitFor(
    () => {
      expect(files().filter((name) => name.endsWith("_last.json.gz"))).toHaveLength(2);
      expect(files().reduce((sum, name) => sum + statSync(name).size, 0)).toBeLessThan(2 ** 20);
    },
    { timeout: 20_000 },
  );
  await archive.close();

  const [gap, ...kept] = await read("shop_web", "t2");
  expect(gap).toMatchObject({ gap: "limit", at: kept[0].at });
  expect(kept).toEqual(noise.slice(-kept.length));
  expect(await read("shop_web", "t2", { tail: 1 })).toEqual(noise.slice(-1));
  expect(await read("shop_db", "t1")).toEqual(linesOf(3));

  const longAgo = new Date(Date.now() - limits.maxAgeMs - 1000);
  for (const name of files()) if (name.includes("shop_db")) utimesSync(name, longAgo, longAgo);
  await enforceLimits(root, limits);
  expect(readdirSync(root).toSorted()).toEqual([".id", "shop_web"]);
});

test("a save that is cut short, and a damaged file, are gaps", async () => {
  const { archive, keep, read, root, errors } = open();
  await keep("shop_web", "t1", bulky(120), () => Promise.reject(new Error("the engine went away")));
  await archive.close();
  expect(errors).toHaveLength(1);
  const folder = join(root, "shop_web", "t1");
  writeFileSync(join(folder, readdirSync(folder).toSorted()[0]), "");

  const found = await read("shop_web", "t1");
  expect(found[0]).toMatchObject({ gap: "not-kept", text: expect.stringContaining("cannot be read") });
  expect(found[1]).toMatchObject({ stream: "stdout" });
  expect(found.at(-1)).toMatchObject({ gap: "not-kept", text: expect.stringContaining("cut short") });
});

test("a full disk, a folder that cannot be written and a size of 0 give a reason, and hold nothing up", async () => {
  const failed = (words: string) => ({ kind: "failed", problem: expect.stringContaining(words) });
  vi.mocked(statfsSync).mockReturnValueOnce({ bsize: 4096, blocks: 1e6, bavail: 10 } as never);
  expect(await open().keep("shop_web", "t1", linesOf(1))).toEqual(failed("nearly full"));

  const dataDir = mkdtempSync(join(tmpdir(), "baton-logs-"));
  writeFileSync(join(dataDir, "logs"), "");
  expect(await open({}, dataDir).keep("shop_web", "t1", linesOf(1))).toEqual(failed("could not be written"));
  expect(await open({ maxBytes: 0 }).keep("shop_web", "t1", linesOf(1))).toEqual(failed("BATON_LOG_MAX_SIZE is 0"));
  expect(await open().keep("shop_web", "t1", [])).toEqual({ kind: "empty" });
});

describe("rotation", () => {
  async function gapsIn(details: Partial<ContainerDetails> | undefined, lines: LogLine[], range: LogRange = {}) {
    const engine = {
      inspectContainer: async () => details as ContainerDetails,
      async *streamLogs({ tail = Infinity, after = "" }: LogRange) {
        for (const line of lines.slice(-tail)) if (line.at > after) yield [line];
      },
    };
    const request = { container: "c1", follow: false, ...range };
    const all = await collect(readContainerLog(engine, request, new AbortController().signal));
    return all.flatMap((item) => ("gap" in item ? item.gap : []));
  }

  test("is marked when the log is as long as a rotated one, and its start was asked for", async () => {
    const details = { startedAt: START, logLimit: { leastBytes: 1000, lineBytes: 69 } };
    expect(await gapsIn(details, linesOf(5))).toEqual([]);
    expect(await gapsIn(details, linesOf(50))).toEqual(["rotation"]);
    expect(await gapsIn(details, linesOf(50), { after: at(-9), until: at(-5) })).toEqual(["rotation"]);
    expect(await gapsIn(details, linesOf(50), { after: at(1) })).toEqual([]);
    expect(await gapsIn(details, linesOf(50), { tail: 40 })).toEqual([]);
    expect(await gapsIn({ startedAt: START }, linesOf(50))).toEqual([]);
    await expect(gapsIn(undefined, [])).rejects.toThrow(ContainerGoneError);
  });

  test("of a single file is marked when the first line is late", async () => {
    const logLimit = { leastBytes: 0, lineBytes: 69 };
    expect(await gapsIn({ startedAt: START, logLimit }, linesOf(5))).toEqual([]);
    expect(await gapsIn({ startedAt: START - 60_000, logLimit }, linesOf(5))).toEqual(["rotation"]);
  });
});

test("the limits are settings, and a bad one is refused", () => {
  expect(readSettings({}).logLimits).toEqual({ maxAgeMs: 7 * 86_400_000, maxBytes: 2 ** 30 });
  expect(readSettings({ BATON_LOG_MAX_AGE: "1h", BATON_LOG_MAX_SIZE: "0" }).logLimits).toEqual({
    maxAgeMs: 3_600_000,
    maxBytes: 0,
  });
  for (const text of ["7", "0", "soon"])
    expect(() => readSettings({ BATON_LOG_MAX_AGE: text })).toThrow("BATON_LOG_MAX_AGE");
  for (const text of ["500", "-1", "big"])
    expect(() => readSettings({ BATON_LOG_MAX_SIZE: text })).toThrow("BATON_LOG_MAX_SIZE");
});

// A kept log is a folder of numbered segments, each a gzipped JSON array of lines. A reader skips to a time by their
// names alone, and a limit removes the oldest. A missing number, or a missing last segment, is a gap.
import { randomUUID } from "node:crypto";
import { mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import type { LogGap, LogLine, LogRange } from "@baton/core";
import { inBatches, rotationGap } from "./container-log.ts";
import { namesIn } from "./limits.ts";

/** `rotated` is the last segment of a log whose start Docker may have dropped. */
export type SegmentKind = "part" | "last" | "rotated";

/** A segment's file, or a gap, with the times that it spans. */
type Span = { from: string; to: string } & ({ file: string } | { gap: LogGap });

const segmentName = /^(\d+)_([^_]+)_([^_]+)_(part|last|rotated)\.json\.gz$/;
/** Sorts after every time. */
const NEVER = "~";

/** Returns the file's size. It appears whole or not at all. */
export async function writeSegment(
  folder: string,
  number: number,
  kind: SegmentKind,
  lines: LogLine[],
): Promise<number> {
  const bytes = await promisify(gzip)(JSON.stringify(lines), { level: 3 });
  const name = `${`${number}`.padStart(6, "0")}_${lines[0]!.at}_${lines.at(-1)!.at}_${kind}.json.gz`;
  const temporary = join(folder, `${randomUUID()}.tmp`);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  try {
    await writeFile(temporary, bytes, { mode: 0o600 });
    await rename(temporary, join(folder, name));
  } catch (error) {
    await rm(temporary, { force: true });
    throw error;
  }
  return bytes.length;
}

const gapBetween = (from: string, to: string, gap: LogGap): Span => ({ from, to, gap });

async function spansOf(folder: string): Promise<Span[]> {
  const names = (await namesIn(folder)).toSorted().flatMap((name) => [segmentName.exec(name) ?? []]);
  // If a log was saved twice, the later and longer segment of each number counts.
  const segments = new Map(names.flatMap(([file, number, ...rest]) => (file ? [[+number!, [file, ...rest]]] : [])));
  const spans: Span[] = [];
  let [next, end, lastKind] = [0, "", "part"];
  for (const [number, [file = "", from = "", to = "", kind = ""]] of segments) {
    if (number > next) {
      const gap: LogGap =
        next === 0
          ? { at: from, gap: "limit", text: "its earlier lines were over the worker's limits for kept logs" }
          : { at: end, gap: "not-kept", text: "a part of its log could not be saved" };
      spans.push(gapBetween(end, from, gap));
    }
    spans.push({ from, to, file });
    [next, end, lastKind] = [number + 1, to, kind];
  }
  const [first] = spans;
  if (!first) return [gapBetween("", NEVER, { at: "", gap: "not-kept", text: "the worker does not have its log" })];
  if (lastKind === "rotated" && "file" in first) spans.unshift(gapBetween("", first.from, rotationGap(first.from)));
  if (lastKind === "part")
    spans.push(gapBetween(end, NEVER, { at: end, gap: "not-kept", text: "saving its log was cut short" }));
  return spans;
}

async function readSpan(
  folder: string,
  span: Span,
  { after = "", until = NEVER }: LogRange,
): Promise<LogLine[] | LogGap> {
  if ("gap" in span) return span.gap;
  try {
    const text = (await promisify(gunzip)(await readFile(join(folder, span.file)))).toString();
    return (JSON.parse(text) as LogLine[]).filter(({ at }) => at > after && at <= until);
  } catch {
    return { at: span.from, gap: "not-kept", text: "a part of its kept log cannot be read" };
  }
}

/** Holds one segment in memory at a time. */
export async function* readSegments(folder: string, range: LogRange): AsyncGenerator<(LogLine | LogGap)[]> {
  const { after = "", until = NEVER, tail } = range;
  const spans = (await spansOf(folder)).filter(({ from, to }) => to > after && from <= until);
  let [start, surplus] = tail === undefined ? [0, 0] : [spans.length, -tail];
  while (start > 0 && surplus < 0) {
    const lines = await readSpan(folder, spans[--start]!, range);
    if (Array.isArray(lines)) surplus += lines.length;
  }
  for (const span of spans.slice(start)) {
    const lines = await readSpan(folder, span, range);
    if (Array.isArray(lines)) yield* inBatches(lines.slice(Math.max(0, surplus)));
    else yield [lines];
    surplus = 0;
  }
}

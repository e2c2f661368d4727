import type { LogGap, LogLine, LogRequest } from "@baton/core";
import { type ContainerDetails, ContainerGoneError, type Engine, type EngineTools } from "@baton/engine";

export type LogSource = Pick<Engine, "inspectContainer"> & Pick<EngineTools, "streamLogs">;

/** A log that is limited to one file is emptied when it is full, so only a late first line hints at that. */
const FIRST_LINE_WITHIN_MS = 2000;

/** What was read of a log. */
interface Reading {
  first?: string;
  lines: number;
  bytes: number;
}

function mayHaveRotated({ logLimit, startedAt = 0 }: ContainerDetails, { first, lines, bytes }: Reading): boolean {
  if (!logLimit || first === undefined) return false;
  if (logLimit.leastBytes === 0) return Date.parse(first) > startedAt + FIRST_LINE_WITHIN_MS;
  return bytes + lines * logLimit.lineBytes >= logLimit.leastBytes;
}

async function beginsAfter(engine: LogSource, { container, after }: LogRequest, signal: AbortSignal): Promise<boolean> {
  if (after === undefined) return true;
  for await (const [first] of engine.streamLogs({ container, follow: false }, signal)) return first!.at > after;
  return false;
}

export const rotationGap = (first: string): LogGap => ({
  at: first,
  gap: "rotation",
  text: "Docker rotates its log, and had no earlier line",
});

/**
 * A container's lines, and then a gap if some may be missing. A batch is empty while unwanted lines are being read.
 * `details` is for a container that may be removed before the reading ends.
 */
export async function* readContainerLog(
  engine: LogSource,
  request: LogRequest,
  signal: AbortSignal,
  details?: ContainerDetails,
): AsyncGenerator<(LogLine | LogGap)[]> {
  const { container, until, tail = Infinity, follow } = request;
  // Docker would take the tail of the whole log, and not of the lines up to `until`.
  const takesTail = until !== undefined && tail !== Infinity;
  const reading: Reading = { lines: 0, bytes: 0 };
  const last: LogLine[] = [];
  for await (const lines of engine.streamLogs(takesTail ? { ...request, tail: undefined } : request, signal)) {
    reading.first ??= lines[0]!.at;
    reading.lines += lines.length;
    for (const { text } of lines) reading.bytes += Buffer.byteLength(JSON.stringify(text));
    const wanted = until === undefined ? lines : lines.filter(({ at }) => at <= until);
    if (takesTail) last.splice(0, last.push(...wanted) - tail);
    yield takesTail ? [] : wanted;
  }
  const hasWholeTail = (takesTail ? last.length : reading.lines) >= tail;
  yield* inBatches(last);
  if (hasWholeTail || signal.aborted) return;

  const found = details ?? (await engine.inspectContainer(container));
  if (!found && reading.lines === 0) throw new ContainerGoneError();
  if (found && !follow && mayHaveRotated(found, reading) && (await beginsAfter(engine, request, signal)))
    yield [rotationGap(reading.first!)];
}

const BATCH_LINES = 250;

/** Keeps the messages through Redis small. */
export function* inBatches(lines: LogLine[]): Generator<LogLine[]> {
  for (let at = 0; at < lines.length; at += BATCH_LINES) yield lines.slice(at, at + BATCH_LINES);
}

import type { LogLine, LogRequest } from "@baton/core";
import type Docker from "dockerode";
import { ContainerGoneError } from "../engine.ts";
import type { Output } from "../engine-tools.ts";
import { hasStatus, ignoring, refused, saysThat } from "../errors.ts";
import { getStream, outputsOf } from "../streams.ts";
import type { Client } from "../transport/client.ts";
import { connectionError } from "../transport/dialer.ts";

const action = "read a container's log";
const unreadableDriver = /does not support reading/;
const timestamp = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z) /;

const nanosecondsOf = (at: string): bigint => BigInt(`${Date.parse(`${at.slice(0, 19)}Z`) / 1000}${at.slice(20, 29)}`);

function open(docker: Docker, { container, tail, follow }: LogRequest, after?: bigint): Promise<AsyncIterable<Buffer>> {
  // The engine's `since` is in seconds with a fraction, and includes that very nanosecond.
  const since = after === undefined ? 0 : `${after + 1n}`.padStart(10, "0").replace(/\d{9}$/, ".$&");
  const query = { stdout: 1, stderr: 1, timestamps: 1, follow, tail: tail ?? "all", since };
  return getStream(docker, `/containers/${encodeURIComponent(container)}/logs?`, query);
}

/** The cursor is the time of the newest line, in nanoseconds since 1970. */
export async function readLogs(
  client: Client,
  container: string,
  { tail, cursor }: { tail: number; cursor?: string },
): Promise<{ lines: string[]; cursor?: string }> {
  const after = cursor === undefined ? undefined : BigInt(cursor);
  const lines: LogLine[] = [];
  const read = async (docker: Docker): Promise<void> => {
    const raw = await open(docker, { container, tail, follow: false }, after);
    for await (const batch of linesOf(outputsOf(raw), Infinity)) lines.push(...batch);
  };
  await client.call(action, read).catch(ignoring(404, 409, 501, unreadableDriver));
  const newest = lines.reduce((latest, { at }) => (at > latest ? at : latest), "");
  return { lines: lines.map(({ text }) => text), cursor: newest ? `${nanosecondsOf(newest)}` : cursor };
}

export async function* streamLogs(client: Client, request: LogRequest, signal?: AbortSignal): AsyncIterable<LogLine[]> {
  const after = request.after ? nanosecondsOf(request.after) : undefined;
  const raw = await client
    .call(action, (docker) => open(docker, request, after), { signal })
    .catch((error: unknown) => {
      if (hasStatus(error, 404, 409)) throw new ContainerGoneError();
      if (!hasStatus(error, 501) && !saysThat(error, unreadableDriver)) throw error;
      throw refused("a task's logging driver keeps nothing that Docker can read");
    });
  try {
    yield* linesOf(outputsOf(raw));
  } catch (error) {
    throw connectionError(error, client.endpoint);
  }
}

/** A line of more than `longestLine` bytes is yielded in pieces. */
export async function* linesOf(batches: AsyncIterable<Output[]>, longestLine = 64 * 1024): AsyncGenerator<LogLine[]> {
  // Docker splits a long line into parts that repeat its timestamp, even inside a character. latin1 keeps the bytes.
  const rest = { stdout: "", stderr: "" };
  let at = "";
  const lineOf = (stream: Output["stream"], raw: string): LogLine => {
    at = timestamp.exec(raw)?.[1] ?? at;
    const bytes = Buffer.from(raw.replaceAll(`${at} `, ""), "latin1");
    return { at, stream, text: bytes.toString().replace(/\r$/, "") };
  };
  for await (const outputs of batches) {
    const lines = outputs.flatMap(({ stream, bytes }) => {
      const whole = (rest[stream] + bytes.toString("latin1")).split("\n");
      rest[stream] = whole.at(-1)!.length < longestLine ? whole.pop()! : "";
      return whole.map((raw) => lineOf(stream, raw));
    });
    if (lines.length > 0) yield lines;
  }
  const unended = (["stdout", "stderr"] as const).flatMap((stream) =>
    rest[stream] ? lineOf(stream, rest[stream]) : [],
  );
  if (unended.length > 0) yield unended;
}

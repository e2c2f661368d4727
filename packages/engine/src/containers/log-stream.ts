import type { LogLine, LogRequest } from "@baton/core";
import type Docker from "dockerode";
import type { Output } from "../engine-tools.ts";
import { hasStatus, refused, saysThat } from "../errors.ts";
import { outputsOf } from "../streams.ts";
import type { Client } from "../transport/client.ts";
import { connectionError } from "../transport/dialer.ts";

const timestamp = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z) /;
/** A longer line comes in pieces. */
const longestLine = 64 * 1024;

/** The engine's `since` is in seconds, and includes that very moment. */
function justAfter(at: string): string {
  const nanoseconds = BigInt(`${Date.parse(`${at.slice(0, 19)}Z`) / 1000}${at.slice(20, 29)}`) + 1n;
  return String(nanoseconds)
    .padStart(10, "0")
    .replace(/\d{9}$/, ".$&");
}

/** dockerode's own `logs` reads all into memory unless it follows. */
function open(docker: Docker, { container, tail, after, follow }: LogRequest): Promise<AsyncIterable<Buffer>> {
  const options = {
    stdout: 1,
    stderr: 1,
    timestamps: 1,
    follow,
    tail: tail ?? "all",
    since: after ? justAfter(after) : 0,
  };
  const path = `/containers/${encodeURIComponent(container)}/logs?`;
  return new Promise((resolve, reject) => {
    docker.modem.dial({ path, method: "GET", options, isStream: true, statusCodes: { 200: true } }, (error, stream) =>
      error ? reject(error) : resolve(stream as AsyncIterable<Buffer>),
    );
  });
}

export async function* streamLogs(client: Client, request: LogRequest, signal: AbortSignal): AsyncGenerator<LogLine[]> {
  const raw = await client
    .call("read a container's log", (docker) => open(docker, request), { signal })
    .catch((error: unknown) => {
      if (hasStatus(error, 404, 409)) return undefined;
      if (!hasStatus(error, 501) && !saysThat(error, /does not support reading/)) throw error;
      throw refused("a task's logging driver keeps nothing that Docker can read");
    });
  if (!raw) return;
  try {
    yield* linesOf(outputsOf(raw));
  } catch (error) {
    throw connectionError(error, client.endpoint);
  }
}

export async function* linesOf(batches: AsyncIterable<Output[]>): AsyncGenerator<LogLine[]> {
  // A long line comes in parts, each with a timestamp, and may be cut inside a character: latin1 keeps the bytes.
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

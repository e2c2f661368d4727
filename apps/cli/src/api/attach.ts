// Only here does a container's output reach the terminal unfiltered, because a shell needs control sequences.
import { arrayBuffer } from "node:stream/consumers";
import { type ExecControl, type ExecResult, type ExecStart, NoAnswerError, parseAnswer } from "@baton/api/client";
import { WebSocket } from "ws";
import { CliError } from "../cli-error.ts";
import { routeToApi } from "./connect.ts";
import type { Readable, Writable } from "node:stream";

const HANDSHAKE_TIMEOUT_MS = 15_000;
const PING_MS = 10_000;
/** The API pings every 10 s. */
const SILENCE_MS = 45_000;
const STDERR = 2;
export const BROKEN = "The connection to Baton broke.";

const { stdin, stdout, stderr } = process;
export const terminalSize = (): { rows: number; columns: number } => ({
  rows: stdout.rows || 24,
  columns: stdout.columns || 80,
});

export async function openSocket({
  url,
  headers,
}: {
  url: string;
  headers: Record<string, string>;
}): Promise<WebSocket> {
  const route = await routeToApi();
  return new Promise((resolve, reject) => {
    const socket = new WebSocket(url, {
      headers: { ...headers, ...route.headers },
      agent: route.agent,
      handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
    });
    socket.on("open", () => resolve(socket));
    socket.on("error", (error) => reject(new NoAnswerError(error.message, { cause: error })));
    socket.on("unexpected-response", (_request, response) => {
      const type = response.headers["content-type"] ?? "";
      arrayBuffer(response)
        .then((body) => parseAnswer(response.statusCode!, type, body))
        .catch(reject)
        .finally(() => socket.terminate());
    });
  });
}

const control = (socket: WebSocket, message: ExecStart | ExecControl): void => socket.send(JSON.stringify(message));

export async function passInput(socket: WebSocket, input: Readable): Promise<void> {
  // A socket must stay open for the answer when its input has ended.
  for await (const chunk of input.iterator({ destroyOnReturn: false }))
    await new Promise((sent) => socket.send(chunk as Buffer, sent));
  control(socket, { end: true });
}

/** Returns nothing if the connection breaks before the result. */
export function passOutput(
  socket: WebSocket,
  streams: Record<"stdout" | "stderr", Writable>,
): Promise<ExecResult | undefined> {
  return new Promise((resolve) => {
    socket.on("close", () => resolve(undefined));
    socket.on("message", (data: Buffer, isBinary) => {
      if (!isBinary) return resolve(JSON.parse(data.toString()) as ExecResult);
      const stream = data[0] === STDERR ? streams.stderr : streams.stdout;
      if (stream.write(data.subarray(1)) || socket.isPaused) return;
      socket.pause();
      stream.once("drain", () => socket.resume());
    });
    // As for a command that SIGPIPE ends.
    streams.stdout.on("error", () => resolve({ exitCode: 141 }));
  });
}

/** Joins this process's own streams to a command, and returns its exit code. A run needs no `start`. */
export async function attach(
  address: Parameters<typeof openSocket>[0],
  { start, hasInput, tty }: { start?: ExecStart; hasInput?: boolean; tty?: boolean },
): Promise<number> {
  const socket = await openSocket(address);
  const resize = (): void => control(socket, { resize: terminalSize() });
  if (start) control(socket, { ...start, stdin: hasInput, terminal: tty ? terminalSize() : undefined });
  if (tty) stdout.on("resize", resize);
  if (tty && hasInput) stdin.setRawMode(true);
  if (hasInput) passInput(socket, stdin).catch(() => {});

  const fate = start
    ? "The command may still be running."
    : "The run is cancelled within a minute, unless it has ended.";
  const result = (await passOutput(socket, { stdout, stderr })) ?? { error: `${BROKEN} ${fate}` };
  stdout.off("resize", resize);
  if (tty && hasInput) stdin.setRawMode(false);
  if (hasInput) stdin.destroy();
  socket.terminate();
  if ("error" in result) throw new CliError(result.error, 1);
  return result.exitCode;
}

/** Pings the API, and ends the connection if the API's own pings stop. While it is paused, those are not read. */
export function keepAlive(socket: WebSocket): void {
  const ping = setInterval(() => socket.ping(), PING_MS).unref();
  const silence: NodeJS.Timeout = setTimeout(
    () => (socket.isPaused ? silence.refresh() : socket.terminate()),
    SILENCE_MS,
  ).unref();
  for (const sign of ["ping", "message"]) socket.on(sign, () => silence.refresh());
  socket.on("close", () => {
    clearInterval(ping);
    clearTimeout(silence);
  });
}

// Only here does a container's output reach the terminal unfiltered, because a shell needs control sequences.
import { arrayBuffer } from "node:stream/consumers";
import { type ExecControl, type ExecResult, type ExecStart, NoAnswerError, parseAnswer } from "@baton/api/client";
import { WebSocket } from "ws";
import { CliError } from "../cli-error.ts";
import { routeToApi } from "./connect.ts";

const HANDSHAKE_TIMEOUT_MS = 15_000;
const PING_MS = 10_000;
/** The API pings every 10 s. */
const SILENCE_MS = 45_000;
const STDERR = 2;

const { stdin, stdout, stderr } = process;
const terminalSize = (): { rows: number; columns: number } => ({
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

async function passInput(socket: WebSocket, control: (message: ExecControl) => void): Promise<void> {
  for await (const chunk of stdin) await new Promise((sent) => socket.send(chunk as Buffer, sent));
  control({ end: true });
}

function passOutput(socket: WebSocket): Promise<ExecResult> {
  return new Promise((resolve) => {
    socket.on("close", () => resolve({ error: "The connection to Baton broke. The command may still be running." }));
    socket.on("message", (data: Buffer, isBinary) => {
      if (!isBinary) return resolve(JSON.parse(data.toString()) as ExecResult);
      const stream = data[0] === STDERR ? stderr : stdout;
      if (stream.write(data.subarray(1)) || socket.isPaused) return;
      socket.pause();
      stream.once("drain", () => socket.resume());
    });
    // As for a command that SIGPIPE ends.
    stdout.on("error", () => resolve({ exitCode: 141 }));
  });
}

/** Joins this process's own streams to a command, and returns its exit code. */
export async function attach(
  address: Parameters<typeof openSocket>[0],
  start: ExecStart,
  { tty }: { tty: boolean },
): Promise<number> {
  const socket = await openSocket(address);
  const control = (message: ExecStart | ExecControl): void => socket.send(JSON.stringify(message));
  const resize = (): void => control({ resize: terminalSize() });
  control({ ...start, terminal: tty ? terminalSize() : undefined });
  if (tty) stdout.on("resize", resize);
  if (tty && start.stdin) stdin.setRawMode(true);
  if (start.stdin) passInput(socket, control).catch(() => {});

  const result = await passOutput(socket);
  stdout.off("resize", resize);
  if (tty && start.stdin) stdin.setRawMode(false);
  if (start.stdin) stdin.destroy();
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

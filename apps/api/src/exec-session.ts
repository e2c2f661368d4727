import { on } from "node:events";
import { exceededJsonLimit, type Task } from "@baton/core";
import { type CallerPipe, RelayError, type Store } from "@baton/store";
import type { WebSocket } from "ws";
import { MAX_VALUES } from "./http/body-limits.ts";
import { KEEP_ALIVE_MS } from "./http/streaming.ts";
import { ExecControl, type ExecResult, ExecStart } from "./schemas/streams.ts";

const streamNumbers = { stdout: 1, stderr: 2 } as const;
const CLOSE_TIMEOUT_MS = 1000;

/** The client's messages in order. The socket is read no faster than they are taken. */
async function* messagesOf(socket: WebSocket, signal: AbortSignal): AsyncGenerator<Buffer | string> {
  for await (const [data, isBinary] of on(socket, "message", { signal, highWaterMark: 1 }))
    yield isBinary ? (data as Buffer) : String(data);
}

function parseMessage(message: Buffer | string): unknown {
  const excess = exceededJsonLimit(Buffer.from(message), { values: MAX_VALUES });
  if (excess) throw new RelayError(`a message has ${excess}, which is over the limit`);
  return JSON.parse(message.toString());
}

async function passInput(messages: AsyncIterable<Buffer | string>, pipe: CallerPipe<"exec">): Promise<void> {
  for await (const message of messages) {
    await pipe.send(
      typeof message === "string" ? ExecControl.parse(parseMessage(message)) : { data: message.toString("base64") },
    );
  }
}

async function relayCommand(store: Store, socket: WebSocket, task: Task, signal: AbortSignal): Promise<number> {
  const messages = messagesOf(socket, signal);
  const start = ExecStart.parse(parseMessage((await messages.next()).value as Buffer | string));
  const pipe = await store.relay.call(task.node, "exec", { ...start, container: task.containerId! });
  const cut = (): void => pipe.close("the API is stopping, or the token no longer works");
  signal.addEventListener("abort", cut);
  if (signal.aborted) cut();
  passInput(messages, pipe).catch(() => pipe.close("the client sent a message that is not valid"));
  for await (const output of pipe) {
    if ("exitCode" in output) return output.exitCode;
    const bytes = Buffer.concat([Buffer.of(streamNumbers[output.stream]), Buffer.from(output.data, "base64")]);
    await new Promise((sent) => socket.send(bytes, sent));
  }
  throw new RelayError("it gave no exit code");
}

/** Joins a client's WebSocket to a command in a task. `node` is the name of the task's node. */
export async function runExec(
  store: Store,
  socket: WebSocket,
  task: Task,
  node: string,
  lifetime: AbortController,
): Promise<void> {
  const keepAlive = setInterval(() => socket.ping(), KEEP_ALIVE_MS);
  socket.on("error", () => lifetime.abort()).on("close", () => lifetime.abort());
  // A client that has stopped reading must not hold up an API that is stopping.
  const cutSoon = (): void => void setTimeout(() => socket.terminate(), CLOSE_TIMEOUT_MS).unref();
  lifetime.signal.addEventListener("abort", cutSoon);
  const result = await relayCommand(store, socket, task, lifetime.signal).then(
    (exitCode): ExecResult => ({ exitCode }),
    (error: unknown): ExecResult => ({
      error:
        error instanceof RelayError
          ? `The command on the node ${node} did not finish: ${error.message.replace(/\.$/, "")}.`
          : "The first message must be JSON with a command, as the manual's page on the API shows.",
    }),
  );
  clearInterval(keepAlive);
  socket.removeAllListeners("message").resume();
  socket.send(JSON.stringify(result));
  socket.close(1000);
}

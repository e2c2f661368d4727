// The WebSocket protocol that `exec`, `run` and `forward` share: bytes both ways, and a result as the last message.
import { on } from "node:events";
import { exceededJsonLimit, type ExecInput, type StreamOutput } from "@baton/core";
import { RelayError } from "@baton/store";
import type { WebSocket } from "ws";
import { ExecControl, type ExecResult } from "../schemas/streams.ts";
import { MAX_VALUES } from "./body-limits.ts";
import { KEEP_ALIVE_MS } from "./streaming.ts";

const streamNumbers = { stdout: 1, stderr: 2 } as const;
const CLOSE_TIMEOUT_MS = 1000;

function parseMessage(message: Buffer): unknown {
  const excess = exceededJsonLimit(message, { values: MAX_VALUES });
  if (excess) throw new RelayError(`a message has ${excess}, which is over the limit`);
  return JSON.parse(message.toString());
}

export class SocketSession {
  /** Aborts when the client leaves, its token stops working or the API stops. */
  readonly signal: AbortSignal;
  readonly #socket: WebSocket;
  /** The socket is read no faster than these are taken. */
  readonly #messages: AsyncIterableIterator<[data: Buffer, isBinary: boolean]>;

  constructor(socket: WebSocket, lifetime: AbortController) {
    this.signal = lifetime.signal;
    this.#socket = socket;
    this.#messages = on(socket, "message", { close: ["close"], highWaterMark: 1 }) as never;
    socket.on("error", () => lifetime.abort()).on("close", () => lifetime.abort());
    // A client that has stopped reading must not hold up an API that is stopping.
    this.onAbort(() => void setTimeout(() => socket.terminate(), CLOSE_TIMEOUT_MS).unref());
  }

  onAbort(listener: () => void): void {
    if (this.signal.aborted) listener();
    else this.signal.addEventListener("abort", listener);
  }

  async firstMessage(): Promise<unknown> {
    const [data] = (await this.#messages.next()).value as [Buffer];
    return parseMessage(data);
  }

  /** Rejects at a message that is not valid. */
  async passInput(send: (input: ExecInput) => Promise<void>): Promise<void> {
    for await (const [data, isBinary] of this.#messages)
      await send(isBinary ? { data: data.toString("base64") } : ExecControl.parse(parseMessage(data)));
  }

  async write({ stream, data }: StreamOutput): Promise<void> {
    const bytes = Buffer.concat([Buffer.of(streamNumbers[stream]), Buffer.from(data, "base64")]);
    await new Promise((sent) => this.#socket.send(bytes, sent));
  }

  /** Keeps the connection alive until there is a result, and ends it with that. */
  async endWith(work: Promise<ExecResult>): Promise<void> {
    const socket = this.#socket;
    const keepAlive = setInterval(() => socket.ping(), KEEP_ALIVE_MS);
    const result = await work;
    clearInterval(keepAlive);
    socket.removeAllListeners("message").resume();
    socket.send(JSON.stringify(result));
    socket.close(1000);
  }
}

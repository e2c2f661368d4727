// A WebSocket that carries JSON and large amounts of bytes, and ends with a result or an error.
import { on } from "node:events";
import { exceededJsonLimit, RefusedError } from "@baton/core";
import type { Logger } from "pino";
import type { WebSocket } from "ws";
import { ZodError } from "zod";
import { MAX_VALUES } from "./body-limits.ts";
import { expectedProblem, invalidRequest, ProblemError } from "./problem.ts";
import { KEEP_ALIVE_MS } from "./streaming.ts";

export interface Conversation<Message> {
  send(message: Message): void;
  /** Waits while the client is behind. */
  sendBytes(bytes: Uint8Array): Promise<void>;
  /** Waits until the client has read all that was sent. Closing before then could cut that off. */
  flush(): Promise<void>;
  nextJson(): Promise<unknown>;
  nextBytes(): Promise<Buffer>;
}

/** A client pings while it reads an image from its engine, so this much silence means that it is gone. */
const SILENCE_MS = 60_000;
const CLOSE_TIMEOUT_MS = 5000;

function conversationOn(socket: WebSocket, lifetime: AbortController): Conversation<unknown> {
  // The socket is read no faster than the nodes take the bytes.
  const messages = on(socket, "message", { signal: lifetime.signal, highWaterMark: 2, lowWaterMark: 2 });
  let silence: NodeJS.Timeout | undefined;
  socket.on("ping", () => silence?.refresh());
  const next = async (wantsBinary: boolean): Promise<Buffer> => {
    silence = setTimeout(() => lifetime.abort(), SILENCE_MS);
    const { value } = await messages.next().finally(() => {
      clearTimeout(silence);
      silence = undefined;
    });
    const [data, isBinary] = value as [Buffer, boolean];
    if (isBinary === wantsBinary) return data;
    throw new ProblemError(
      "malformed",
      `This route needs ${wantsBinary ? "bytes" : "JSON"} next. See the manual's page on the API.`,
    );
  };
  return {
    send: (message) => socket.send(JSON.stringify(message)),
    sendBytes: (bytes) =>
      new Promise((resolve, reject) => socket.send(bytes, (error) => (error ? reject(error) : resolve()))),
    async flush(): Promise<void> {
      socket.ping("flush");
      for await (const [data] of on(socket, "pong", { signal: lifetime.signal })) if (String(data) === "flush") return;
    },
    nextBytes: () => next(true),
    async nextJson(): Promise<unknown> {
      const message = await next(false);
      const excess = exceededJsonLimit(message, { values: MAX_VALUES });
      if (excess) throw new ProblemError("too-large", `A message has ${excess}, which is over the limit.`);
      try {
        return JSON.parse(message.toString());
      } catch {
        throw new ProblemError("malformed", "A message is not valid JSON.");
      }
    },
  };
}

function failureOf(error: unknown, isAborted: boolean, log: Logger): { error: string; code: string } {
  if (error instanceof RefusedError) return { error: error.message, code: error.refusal.details!.code };
  if (isAborted) return { error: "The API is stopping, or the token no longer works.", code: "not-ready" };
  const problem = error instanceof ZodError ? invalidRequest(error.issues) : expectedProblem(error);
  if (!problem) log.error({ stack: (error as Error).stack }, "a transfer failed");
  return { error: problem?.message ?? "Baton failed. The API's log has the cause.", code: problem?.code ?? "internal" };
}

/** `work` returns the last message. */
export async function converse<Message>(
  socket: WebSocket,
  lifetime: AbortController,
  log: Logger,
  work: (client: Conversation<Message>) => Promise<Message>,
): Promise<void> {
  const keepAlive = setInterval(() => socket.ping(), KEEP_ALIVE_MS);
  socket.on("error", () => lifetime.abort()).on("close", () => lifetime.abort());
  const client = conversationOn(socket, lifetime);
  try {
    client.send(await work(client));
  } catch (error) {
    client.send(failureOf(error, lifetime.signal.aborted, log));
  }
  clearInterval(keepAlive);
  lifetime.abort();
  // What the client still sends is read and dropped, or the connection would be reset before it has the answer.
  socket.resume();
  socket.close(1000);
  setTimeout(() => socket.terminate(), CLOSE_TIMEOUT_MS).unref();
}

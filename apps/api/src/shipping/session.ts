import { on } from "node:events";
import { exceededJsonLimit, RefusedError } from "@baton/core";
import type { Logger } from "pino";
import type { WebSocket } from "ws";
import { ZodError } from "zod";
import { MAX_VALUES } from "../http/body-limits.ts";
import { expectedProblem, invalidRequest, ProblemError } from "../http/problem.ts";
import { KEEP_ALIVE_MS } from "../http/streaming.ts";
import { type ShipmentMessage, ShipmentOffer } from "../schemas/shipping.ts";
import { type Conversation, ship, type Shipment } from "./shipment.ts";

/** A client pings while it reads an image from its engine, so this much silence means that it is gone. */
const SILENCE_MS = 60_000;
const CLOSE_TIMEOUT_MS = 5000;

function conversationOn(socket: WebSocket, lifetime: AbortController): Conversation {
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
      `The shipment needs ${wantsBinary ? "bytes" : "JSON"} next. See the manual's page on the API.`,
    );
  };
  return {
    send: (message) => socket.send(JSON.stringify(message)),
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

function failureOf(error: unknown, isAborted: boolean, log: Logger): ShipmentMessage {
  if (error instanceof RefusedError) return { error: error.message, code: error.refusal.details!.code };
  if (isAborted) return { error: "The API is stopping, or the token no longer works.", code: "not-ready" };
  const problem = error instanceof ZodError ? invalidRequest(error.issues) : expectedProblem(error);
  if (!problem) log.error({ stack: (error as Error).stack }, "a shipment failed");
  return { error: problem?.message ?? "Baton failed. The API's log has the cause.", code: problem?.code ?? "internal" };
}

/** Runs one shipment over a client's WebSocket. */
export async function runShipment(
  socket: WebSocket,
  lifetime: AbortController,
  log: Logger,
  shipment: Omit<Shipment, "offer" | "client">,
): Promise<void> {
  const keepAlive = setInterval(() => socket.ping(), KEEP_ALIVE_MS);
  socket.on("error", () => lifetime.abort()).on("close", () => lifetime.abort());
  const client = conversationOn(socket, lifetime);
  try {
    client.send({ done: await ship({ ...shipment, client, offer: ShipmentOffer.parse(await client.nextJson()) }) });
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

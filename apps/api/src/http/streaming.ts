import { setMaxListeners } from "node:events";
import type { Context } from "hono";
import { endWithToken } from "./auth.ts";
import type { Routing } from "./routing.ts";

/** Keeps proxies from closing a quiet stream, and lets a client tell it from a dead one. */
export const KEEP_ALIVE_MS = 10_000;

/** The life of a long answer: it ends when the client leaves, its token stops working or the API stops. */
export function streamLife({ stopping }: Routing, context: Context): AbortController {
  const life = new AbortController();
  setMaxListeners(0, life.signal);
  for (const signal of [stopping, context.req.raw.signal]) {
    if (signal.aborted) life.abort();
    else signal.addEventListener("abort", () => life.abort(), { signal: life.signal });
  }
  // Nobody reads or cancels the body of such an answer.
  if (context.req.method === "HEAD") life.abort();
  endWithToken(context.get("caller"), life);
  return life;
}

/** One JSON value to a line, read from `batches` no faster than the client takes them. Only a whole answer ends in `end`. */
export function jsonLines(batches: AsyncGenerator<unknown[]>, life: AbortController): Response {
  const encoder = new TextEncoder();
  let keepAlive: NodeJS.Timeout | undefined;
  const end = (): void => {
    clearInterval(keepAlive);
    life.abort();
  };
  const body = new ReadableStream<Uint8Array>({
    start(controller): void {
      const beat = (): void => controller.enqueue(encoder.encode("\n"));
      beat();
      if (!life.signal.aborted) keepAlive = setInterval(beat, KEEP_ALIVE_MS);
      life.signal.addEventListener("abort", end);
    },
    async pull(controller): Promise<void> {
      const { done, value } = await batches.next().catch((error: unknown) => {
        end();
        throw error;
      });
      if (life.signal.aborted) return controller.close();
      const items = done ? [{ kind: "end" }] : value;
      controller.enqueue(encoder.encode(`${items.map((item) => JSON.stringify(item)).join("\n")}\n`));
      if (done) end();
    },
    cancel: end,
  });
  return new Response(body, { headers: { "content-type": "application/x-ndjson", "x-accel-buffering": "no" } });
}

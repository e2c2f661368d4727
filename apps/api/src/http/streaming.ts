import { setMaxListeners } from "node:events";
import type { Context } from "hono";
import { endWithToken } from "./auth.ts";
import type { Routing } from "./routing.ts";

/** Keeps proxies from closing a quiet stream, and lets a client tell it from a dead one. */
export const KEEP_ALIVE_MS = 10_000;

/** A controller that aborts when the client leaves, its token stops working or the API stops. */
export function streamLifetime({ stopping }: Routing, context: Context): AbortController {
  const lifetime = new AbortController();
  setMaxListeners(0, lifetime.signal);
  for (const signal of [stopping, context.req.raw.signal]) {
    if (signal.aborted) lifetime.abort();
    else signal.addEventListener("abort", () => lifetime.abort(), { signal: lifetime.signal });
  }
  // The body of an answer to HEAD is never read or cancelled, so its stream would never end.
  if (context.req.method === "HEAD") lifetime.abort();
  endWithToken(context.get("caller"), lifetime);
  return lifetime;
}

/** Streams NDJSON as fast as the client reads it. A final `end` entry shows that nothing was cut off. */
export function jsonLines(batches: AsyncGenerator<unknown[]>, lifetime: AbortController): Response {
  const encoder = new TextEncoder();
  let keepAlive: NodeJS.Timeout | undefined;
  const end = (): void => {
    clearInterval(keepAlive);
    lifetime.abort();
  };
  const body = new ReadableStream<Uint8Array>({
    start(controller): void {
      const beat = (): void => controller.enqueue(encoder.encode("\n"));
      beat();
      if (!lifetime.signal.aborted) keepAlive = setInterval(beat, KEEP_ALIVE_MS);
      lifetime.signal.addEventListener("abort", end);
    },
    async pull(controller): Promise<void> {
      const { done, value } = await batches.next().catch((error: unknown) => {
        end();
        throw error;
      });
      if (lifetime.signal.aborted) return controller.close();
      const items = done ? [{ kind: "end" }] : value;
      controller.enqueue(encoder.encode(`${items.map((item) => JSON.stringify(item)).join("\n")}\n`));
      if (done) end();
    },
    cancel: end,
  });
  return new Response(body, { headers: { "content-type": "application/x-ndjson", "x-accel-buffering": "no" } });
}

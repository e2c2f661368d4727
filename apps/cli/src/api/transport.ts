import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import type { Fetch } from "@baton/api/client";

/** Node's own `fetch` takes longer to load than a whole command takes to run. */
export const nodeFetch: Fetch = async (url, { method, headers, body, signal }) => {
  const { request } = url.startsWith("https:") ? await import("node:https") : await import("node:http");
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request(url, { method, headers, signal }, resolve).on("error", reject).end(body);
  });
  return {
    status: response.statusCode!,
    headers: { get: (name): string | null => response.headers[name]?.toString() ?? null },
    text: (): Promise<string> => text(response),
  };
};

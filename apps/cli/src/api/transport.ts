import type { Agent, ClientRequest, IncomingMessage } from "node:http";
import { arrayBuffer } from "node:stream/consumers";
import type { Fetch } from "@baton/api/client";

const CONNECT_TIMEOUT_MS = 10_000;

/** What a request needs beside its URL. A direct one needs nothing. */
export interface Route {
  agent?: Agent;
  headers?: Record<string, string>;
}

function guardSocket(request: ClientRequest): ClientRequest {
  return request.on("socket", (socket) => {
    if (!socket.connecting) return;
    // After an early answer, such as a 401, the request no longer listens, and the rest of its body may meet a closed socket.
    socket.on("error", () => {});
    // A firewall that drops packets would otherwise hold the command for as long as a slow answer may.
    const timer = setTimeout(() => request.destroy(new Error("it accepts no connection")), CONNECT_TIMEOUT_MS);
    socket.once("connect", () => clearTimeout(timer)).once("close", () => clearTimeout(timer));
  });
}

/** Node's own `fetch` is slow to load, and every command would pay for that. */
export async function nodeFetch(
  url: string,
  { method, headers, body, signal }: Parameters<Fetch>[1],
  route: Route = {},
): ReturnType<Fetch> {
  const { request } = url.startsWith("https:") ? await import("node:https") : await import("node:http");
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    guardSocket(
      request(url, { method, headers: { ...headers, ...route.headers }, agent: route.agent, signal }, resolve),
    )
      .on("error", reject)
      .end(body);
  });
  return {
    status: response.statusCode!,
    headers: { get: (name): string | null => response.headers[name]?.toString() ?? null },
    arrayBuffer: (): Promise<ArrayBuffer> => arrayBuffer(response),
    body: {
      getReader() {
        const chunks = response[Symbol.asyncIterator]();
        return { read: () => chunks.next().then(({ done = false, value }) => ({ done, value: value as Buffer })) };
      },
    },
  };
}

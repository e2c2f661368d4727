import { IncomingMessage, type Server, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { createAdaptorServer, type HttpBindings, upgradeWebSocket } from "@hono/node-server";
import type { OpenAPIHono } from "@hono/zod-openapi";
import type { Context } from "hono";
import { type WebSocket, WebSocketServer } from "ws";
import { ProblemError } from "./problem.ts";

const MAX_MESSAGE_BYTES = 2 ** 20;

/** Some clients offer HTTP/2 with every request. Node would take each for an upgrade, and leave its body unread. */
export class WebSocketsOnly extends IncomingMessage {
  #asksToUpgrade = false;

  get upgrade(): boolean {
    return this.#asksToUpgrade && this.method === "GET" && this.headers.upgrade?.toLowerCase() === "websocket";
  }

  set upgrade(asks: boolean) {
    // The base class sets it before this one's fields exist.
    if (#asksToUpgrade in this) this.#asksToUpgrade = asks;
  }
}

export function acceptWebSocket(context: Context, use: (socket: WebSocket) => void): Promise<Response> {
  if (((context.env as HttpBindings).incoming as WebSocketsOnly).upgrade)
    return upgradeWebSocket(context, { onOpen: (_event, { raw }) => use(raw as WebSocket) });
  throw new ProblemError("upgrade-required", "This route is a WebSocket. A proxy before the API must pass Upgrade on.");
}

/** Hono refuses an upgrade with an empty body, which would leave `baton exec` with no reason to print. */
async function refuse(socket: Duplex, response: Response): Promise<void> {
  const head = [`HTTP/1.1 ${response.status} ${STATUS_CODES[response.status]}`, "connection: close"];
  for (const [name, value] of response.headers) head.push(`${name}: ${value}`);
  const text = `${head.join("\r\n")}\r\n\r\n${await response.text()}`;
  await new Promise((closed) => socket.end(text, () => closed(socket.destroy())));
}

/** Adds Hono's upgrade handling to the server, so that an upgrade passes the same middleware as any request. */
export function serveWebSockets(server: Server, app: OpenAPIHono): void {
  createAdaptorServer({
    createServer: (() => server) as never,
    websocket: { server: new WebSocketServer({ noServer: true, maxPayload: MAX_MESSAGE_BYTES }) },
    async fetch(request, env) {
      const response = await app.fetch(request, env);
      if (!response.ok) await refuse(env.incoming.socket, response);
      // Hono sends this only if the route was no WebSocket.
      return new Response(null, { status: 400 });
    },
  });
}

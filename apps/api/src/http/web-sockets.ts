import { IncomingMessage, type Server, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import type { OpenAPIHono } from "@hono/zod-openapi";
import type { Context } from "hono";
import { type WebSocket, WebSocketServer } from "ws";
import { ProblemError } from "./problem.ts";

const MAX_MESSAGE_BYTES = 2 ** 20;

interface Bindings {
  incoming: IncomingMessage;
  acceptWebSocket?: (use: (socket: WebSocket) => void) => void;
}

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

/** For a route: takes over the connection. The route's own answer is then not sent. */
export function acceptWebSocket(context: Context, use: (socket: WebSocket) => void): void {
  const accept = (context.env as Bindings).acceptWebSocket;
  if (accept) return accept(use);
  throw new ProblemError("upgrade-required", "This route is a WebSocket. A proxy before the API must pass Upgrade on.");
}

async function refuse(socket: Duplex, answer: Response): Promise<void> {
  const response = answer.ok ? new Response(null, { status: 400 }) : answer;
  const head = [`HTTP/1.1 ${response.status} ${STATUS_CODES[response.status]}`, "connection: close"];
  for (const [name, value] of response.headers) head.push(`${name}: ${value}`);
  socket.end(`${head.join("\r\n")}\r\n\r\n${await response.text()}`, () => socket.destroy());
}

/** Sends each upgrade through the app, so that it meets the same guards as any request. */
export function serveWebSockets(server: Server, app: OpenAPIHono): void {
  const sockets = new WebSocketServer({ noServer: true, maxPayload: MAX_MESSAGE_BYTES });
  const route = async (incoming: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> => {
    let isAccepted = false;
    const accept: Bindings["acceptWebSocket"] = (use) => {
      isAccepted = true;
      sockets.handleUpgrade(incoming, socket, head, use);
    };
    const gone = new AbortController();
    socket.on("error", () => socket.destroy()).on("close", () => gone.abort());
    const headers = { authorization: incoming.headers.authorization ?? "" };
    const request = new Request(`http://api${incoming.url}`, { headers, signal: gone.signal });
    const response = await app.fetch(request, { incoming, acceptWebSocket: accept });
    if (!isAccepted) await refuse(socket, response);
  };
  server.on("upgrade", (incoming, socket, head) => void route(incoming, socket, head).catch(() => socket.destroy()));
}

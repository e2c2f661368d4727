// HTTP/1 through the slower, public node:http API. It is used on request, and when Node's llhttp fails the start-up check.
import { createServer, type IncomingMessage, type Server, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { Context, Session } from "../context.ts";
import { answerTo, sendAnswer } from "../http/answers.ts";
import { readRequest, readTrailers } from "../http/heads.ts";
import {
  type Client,
  type Fields,
  type Handler,
  NO_BODY,
  NO_CHUNKS,
  NO_FIELDS,
  type Peer,
  type Response,
  STREAMED,
} from "../http/message.ts";
import { responseHead } from "../http1/wire.ts";
import { abortSocket } from "../tcp/tunnel.ts";
import { withoutTrailerField, writeOutgoing } from "./outgoing.ts";

const connections = new WeakMap<object, NodeConnection>();
const servers = new WeakMap<Context, Server>();

function serverOf(context: Context): Server {
  const known = servers.get(context);
  if (known) return known;
  const { headBytes, headMs, idleMs } = context.settings.limits;
  const serve = (incoming: IncomingMessage, outgoing: ServerResponse): void =>
    connections.get(incoming.socket)?.serve(incoming, outgoing, false);
  const serveUpgrade = (incoming: IncomingMessage, socket: Socket, rest: Buffer): void => {
    const outgoing = new ServerResponse(incoming);
    outgoing.shouldKeepAlive = false;
    outgoing.assignSocket(socket);
    outgoing.on("finish", () => socket.destroySoon());
    socket.on("drain", () => outgoing.emit("drain"));
    if (rest.length > 0) socket.unshift(rest);
    connections.get(socket)?.serve(incoming, outgoing, true);
  };
  const server = createServer({
    maxHeaderSize: headBytes,
    headersTimeout: headMs,
    keepAliveTimeout: idleMs,
    requestTimeout: 0,
    connectionsCheckingInterval: 1000,
    insecureHTTPParser: false,
  });
  server.on("request", serve).on("checkContinue", serve).on("checkExpectation", serve);
  server.on("upgrade", serveUpgrade).on("connect", serveUpgrade);
  // node:http starts enforcing its timeouts on this event, and this server never really listens.
  server.emit("listening");
  servers.set(context, server);
  return server;
}

export class NodeConnection implements Session {
  readonly #socket: Socket;
  readonly #peer: Peer;
  readonly #handler: Handler;
  #isShuttingDown = false;
  #open = 0;

  constructor(context: Context, socket: Socket, peer: Peer, handler: Handler) {
    this.#socket = socket;
    this.#peer = peer;
    this.#handler = handler;
    connections.set(socket, this);
    serverOf(context).emit("connection", socket);
  }

  start(data: Buffer): void {
    this.#socket.emit("data", data);
  }

  shutDown(idleMs: number): void {
    this.#isShuttingDown = true;
    if (idleMs === Infinity) return;
    const timer = setInterval(() => this.#open === 0 && this.destroy(), idleMs).unref();
    this.#socket.once("close", () => clearInterval(timer));
  }

  destroy(): void {
    this.#socket.destroy();
  }

  serve(incoming: IncomingMessage, outgoing: ServerResponse, upgrade: boolean): void {
    // A pipelined request waits for its turn.
    if (!outgoing.socket)
      return void outgoing.once("socket", () => process.nextTick(() => this.serve(incoming, outgoing, upgrade)));
    this.#open++;
    outgoing.once("close", () => this.#open--);
    const { method = "", url = "", rawHeaders: fields } = incoming;
    const version = incoming.httpVersionMajor * 10 + incoming.httpVersionMinor;
    const client = this.#clientOf(incoming, outgoing, version);
    const request =
      version === 10 || version === 11 ? readRequest({ method, url, version, fields, upgrade }) : "bad-version";
    if (typeof request === "string" || (upgrade && request.length !== NO_BODY && request.length !== 0)) {
      outgoing.shouldKeepAlive = false;
      return sendAnswer(client, undefined, answerTo(typeof request === "string" ? request : "malformed"));
    }
    const hasBody = request.length > 0 || request.length === STREAMED;
    const listener = this.#handler(client, request, NO_CHUNKS, hasBody ? undefined : NO_FIELDS);
    outgoing.on("drain", () => listener.onClientDrain()).on("close", () => listener.onClientGone());
    if (!hasBody) return;
    incoming.on("data", (chunk: Buffer) => listener.onRequestBody([chunk], undefined));
    incoming.on("end", () => listener.onRequestBody(NO_CHUNKS, readTrailers(incoming.rawTrailers)));
  }

  #clientOf(incoming: IncomingMessage, outgoing: ServerResponse, version: number): Client {
    const socket = this.#socket;
    return {
      peer: this.#peer,
      pause: () => void incoming.pause(),
      resume: () => void incoming.resume(),
      sendInterim: (response: Response) => void (version === 11 && socket.write(responseHead(response, ""), "latin1")),
      respond: ({ status, reason, fields }: Response) => {
        if (this.#isShuttingDown) outgoing.shouldKeepAlive = false;
        outgoing.sendDate = false;
        outgoing.writeHead(status, reason.replace(/[^ -~]/g, ""), withoutTrailerField(fields));
      },
      send: (chunks: Buffer[], trailers: Fields | undefined) => {
        if (trailers) incoming.resume();
        return writeOutgoing(outgoing, chunks, trailers);
      },
      switchProtocols: (response: Response) => {
        outgoing.detachSocket(socket);
        socket.write(responseHead(response, "Connection: Upgrade\r\n"), "latin1");
        return socket;
      },
      abort: () => (version === 10 ? abortSocket(socket) : void socket.destroy()),
    };
  }
}

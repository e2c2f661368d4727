import {
  type IncomingHttpHeaders,
  performServerHandshake,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from "node:http2";
import type { Socket } from "node:net";
import type { Context, Session } from "../context.ts";
import { answerTo, type Problem, sendAnswer } from "../http/answers.ts";
import { readRequest } from "../http/heads.ts";
import {
  type Client,
  type ClientListener,
  type Fields,
  type Handler,
  NO_BODY,
  NO_CHUNKS,
  NO_FIELDS,
  type Peer,
  type Request,
  type Response,
  STREAMED,
} from "../http/message.ts";
import { toFields, toHeaders } from "./headers.ts";
import { EndOfStream, MAX_FIELDS, readBody, reset, writeBody } from "./streams.ts";

/** The exchange adds the Date field where one belongs. Node's types lack this option. */
const NO_DATE = { sendDate: false };
const MAX_STREAMS = 250;
const STREAM_WINDOW_BYTES = 256 * 1024;
const SESSION_WINDOW_BYTES = 1024 * 1024;
/** In megabytes. Node refuses new streams above it, and answers waiting for a slow client count. */
const MAX_SESSION_MEMORY = 64;
/** The end of an answer may still be in the kernel, where a reset caused by a late frame would discard it. */
const LINGER_MS = 30_000;
const VALID_PATH = /^[!-~\x80-\xff]+$/;

function requestOf(stream: ServerHttp2Stream, headers: IncomingHttpHeaders): Request | Problem {
  const { ":method": method = "", ":path": url = "", ":authority": authority, host } = headers;
  if (method === "CONNECT") return "connect";
  if (!VALID_PATH.test(url) || !/^[A-Z-]+$/.test(method)) return "malformed";
  if (authority !== undefined && host !== undefined && host !== authority) return "bad-host";
  const fields = toFields(headers);
  if (host === undefined && authority !== undefined) fields.push("host", authority);
  const request = readRequest({ method, url, version: 20, fields, upgrade: false });
  if (typeof request !== "string" && request.length === NO_BODY && !stream.endAfterHeaders) request.length = STREAMED;
  return request;
}

/** One request of an HTTP/2 client. */
class ClientStream implements Client {
  readonly peer: Peer;
  readonly #context: Context;
  readonly #stream: ServerHttp2Stream;
  #listener: ClientListener | undefined;
  #response: Response | undefined;
  #waitsForTrailers = false;
  #expectsBody = false;
  #progressAt: number;

  constructor(context: Context, stream: ServerHttp2Stream, peer: Peer) {
    this.peer = peer;
    this.#context = context;
    this.#stream = stream;
    this.#progressAt = context.clock.now;
  }

  start(headers: IncomingHttpHeaders, handler: Handler): void {
    const stream = this.#stream;
    const leave = (): void => this.#listener?.onClientGone();
    stream.on("error", leave).on("aborted", leave).on("close", leave);
    stream.on("drain", () => {
      this.#progressAt = this.#context.clock.now;
      this.#listener?.onClientDrain();
    });
    const request = requestOf(stream, headers);
    if (typeof request === "string") return sendAnswer(this, undefined, answerTo(request));
    // A gRPC client may keep its side open, and quiet, for as long as the call lasts.
    this.#expectsBody = !stream.endAfterHeaders && !headers["content-type"]?.startsWith("application/grpc");
    if (!stream.endAfterHeaders) {
      readBody(stream, new EndOfStream(stream), request.length, (chunks, trailers) => {
        this.#progressAt = this.#context.clock.now;
        if (trailers) this.#expectsBody = false;
        if (!stream.aborted) this.#listener?.onRequestBody(chunks, trailers);
      });
    }
    this.#listener = handler(this, request, NO_CHUNKS, stream.endAfterHeaders ? NO_FIELDS : undefined);
  }

  pause(): void {
    this.#stream.pause();
  }

  resume(): void {
    this.#progressAt = this.#context.clock.now;
    this.#stream.resume();
  }

  sendInterim({ status, fields }: Response): void {
    if (this.#isOpen) this.#stream.additionalHeaders({ ...toHeaders(fields), ":status": status });
  }

  respond(response: Response): void {
    this.#response = response;
  }

  send(chunks: Buffer[], trailers: Fields | undefined): boolean {
    if (!this.#isOpen) return true;
    const response = this.#response;
    this.#response = undefined;
    this.#progressAt = this.#context.clock.now;
    if (response) {
      // Node sends no status above 599.
      const headers = Object.assign(toHeaders(response.fields), {
        ":status": response.status > 599 ? 502 : response.status,
      });
      this.#waitsForTrailers = trailers === undefined || trailers.length > 0;
      const endStream = !this.#waitsForTrailers && chunks.length === 0;
      this.#stream.respond(headers, { endStream, waitForTrailers: this.#waitsForTrailers, ...NO_DATE });
    }
    if (trailers) this.#stream.resume();
    return writeBody(this.#stream, chunks, trailers, this.#waitsForTrailers);
  }

  switchProtocols(): Socket {
    throw new Error("An HTTP/2 request never asks to switch protocols.");
  }

  abort(): void {
    reset(this.#stream);
  }

  tick(): void {
    const isWaitingOnClient = this.#stream.writableLength > 0 || (this.#expectsBody && !this.#stream.isPaused());
    if (isWaitingOnClient && this.#context.clock.now - this.#progressAt > this.#context.settings.limits.stallMs)
      this.abort();
  }

  get #isOpen(): boolean {
    return !this.#stream.destroyed && !this.#stream.closed;
  }
}

/** An HTTP/2 connection from a client. */
export class ClientSession implements Session {
  readonly #context: Context;
  readonly #socket: Socket;
  readonly #session: ServerHttp2Session;
  readonly #streams = new Set<ClientStream>();
  #idleSince: number;
  #idleMs: number;
  #isUsed = false;
  #isShuttingDown = false;

  constructor(context: Context, socket: Socket, peer: Peer, handler: Handler) {
    const { clock, settings } = context;
    this.#context = context;
    this.#socket = socket;
    this.#idleSince = clock.now;
    this.#idleMs = settings.limits.idleMs;
    socket.allowHalfOpen = false;
    this.#session = performServerHandshake(socket, {
      maxSessionMemory: MAX_SESSION_MEMORY,
      maxHeaderListPairs: MAX_FIELDS,
      maxSendHeaderBlockLength: 2 * settings.limits.responseHeadBytes,
      settings: {
        maxConcurrentStreams: MAX_STREAMS,
        maxHeaderListSize: settings.limits.headBytes,
        initialWindowSize: STREAM_WINDOW_BYTES,
      },
    });
    this.#session.setLocalWindowSize(SESSION_WINDOW_BYTES);
    clock.watch(this);
    socket.on("close", () => clock.forget(this));
    this.#session.on("error", () => socket.destroy());
    this.#session.on("stream", (stream, headers) => {
      const client = new ClientStream(context, stream, peer);
      this.#streams.add(client);
      stream.on("close", () => {
        this.#streams.delete(client);
        this.#idleSince = clock.now;
      });
      client.start(headers, handler);
      this.#isUsed = true;
      // Deferred, because the current read may contain more requests.
      if (this.#isShuttingDown) setImmediate(() => this.#session.close());
    });
  }

  /** GOAWAY tells the client which requests to resend elsewhere. An unused connection may first send one request. */
  shutDown(idleMs: number): void {
    this.#idleMs = Math.min(this.#idleMs, idleMs);
    this.#isShuttingDown = true;
    if (this.#isUsed) this.#session.close();
  }

  destroy(): void {
    this.#session.destroy();
    this.#socket.destroy();
  }

  tick(): void {
    for (const stream of this.#streams) stream.tick();
    const idleMs = this.#context.clock.now - this.#idleSince;
    if (this.#streams.size > 0 || idleMs <= this.#idleMs) return;
    if (!this.#session.closed) this.#session.close();
    else if (!this.#isUsed || idleMs > LINGER_MS) this.destroy();
  }
}

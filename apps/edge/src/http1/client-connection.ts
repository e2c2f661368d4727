import type { Socket } from "node:net";
import { TICK_MS } from "../clock.ts";
import type { Context, Session } from "../context.ts";
import { answerTo, type Problem, sendAnswer } from "../http/answers.ts";
import { readRequest, readTrailers } from "../http/heads.ts";
import {
  type Client,
  type ClientListener,
  type Fields,
  type Handler,
  type Peer,
  type Rejection,
  type Response,
  STREAMED,
} from "../http/message.ts";
import { abortSocket } from "../tcp/tunnel.ts";
import { type Message, type RequestParser, takeChunks } from "./parser.ts";
import { CHUNKED, responseHead, STATUS_LINE_START } from "./wire.ts";
import { Writer } from "./writer.ts";

/** Keep reading after the last answer: closing with unread bytes sends a reset, which can discard that answer. */
const LINGER_MS = 5000;
/** If a client half-closes during an answer and the answer then pauses this long, the client is taken to be gone. */
const QUIET_AFTER_FIN_MS = 1000;

/** An HTTP/1 connection from a client. Pipelined requests are served one after another. */
export class ClientConnection implements Client, Session {
  readonly peer: Peer;
  readonly borrowsChunks = true;
  readonly #context: Context;
  readonly #socket: Socket;
  readonly #writer: Writer;
  readonly #handler: Handler;
  /** Released while the connection is idle, to save memory. */
  #parser: RequestParser | undefined;
  #state: "idle" | "awaiting" | "responding" | "closing" | "closed" = "idle";
  /** The start of the current timeout: when the state or a request head began, or a request last made progress. */
  #since: number;
  #idleMs: number;
  #message: Message | undefined;
  #listener: ClientListener | undefined;
  #isBodyDelivered = false;
  /** What is wrong with the bytes after the messages parsed so far. */
  #problem: Problem | undefined;
  #head = "";
  #isChunked = false;
  #isLast = false;
  #isShuttingDown = false;
  #isAdvancing = false;
  #wasInHead = false;
  /** Whether the last answer was still being written at the last tick. */
  #isFlushing = false;
  #isBodyPaused = false;
  #isSocketPaused = false;
  #fin: "none" | "seen" | "tested" = "none";
  /** How much of the next status line has been sent ahead. */
  #sentAhead = 0;

  constructor(context: Context, socket: Socket, peer: Peer, handler: Handler) {
    this.peer = peer;
    this.#context = context;
    this.#socket = socket;
    this.#writer = new Writer(socket, context.parsers.usesInternals);
    this.#handler = handler;
    this.#since = context.clock.now;
    this.#idleMs = context.settings.limits.idleMs;
    context.clock.watch(this);
    socket.on("data", this.#onData).on("drain", this.#onDrain).on("end", this.#onEnd).on("close", this.#onClose);
  }

  /** `data` is what was already read to detect the protocol. */
  start(data: Buffer): void {
    this.#onData(data);
  }

  shutDown(idleMs: number): void {
    this.#isShuttingDown = true;
    this.#idleMs = Math.min(this.#idleMs, idleMs);
  }

  destroy(): void {
    this.#socket.destroy();
  }

  pause(): void {
    this.#isBodyPaused = true;
    this.#applyBackpressure();
  }

  resume(): void {
    if (!this.#isBodyPaused) return;
    this.#isBodyPaused = false;
    this.#since = this.#context.clock.now;
    this.#applyBackpressure();
  }

  sendInterim(response: Response): void {
    if (this.#message?.version !== 11 || this.#socket.writableNeedDrain) return;
    this.#writer.write(this.#unsent(responseHead(response, "")));
  }

  respond(response: Response): void {
    const message = this.#message;
    const isHttp11 = message?.version !== 10;
    this.#state = "responding";
    this.#isChunked = response.length === STREAMED && isHttp11;
    this.#isLast ||=
      this.#isShuttingDown || !message?.keepAlive || !message.trailers || (response.length === STREAMED && !isHttp11);
    const connection = this.#isLast ? "Connection: close\r\n" : isHttp11 ? "" : "Connection: keep-alive\r\n";
    this.#head = this.#unsent(responseHead(response, this.#isChunked ? CHUNKED + connection : connection));
  }

  send(chunks: Buffer[], trailers: Fields | undefined): boolean {
    // The last answer is not batched, so that the connection can be closed right after it.
    this.#writer.writePart(this.#head, chunks, this.#isChunked, trailers, trailers !== undefined && !this.#isLast);
    const { hasRoom } = this.#writer;
    this.#head = "";
    this.#since = this.#context.clock.now;
    if (trailers) this.#finishRequest();
    return hasRoom;
  }

  switchProtocols(response: Response): Socket {
    const socket = this.#socket;
    const rest = this.#parser?.rest;
    this.#writer.write(this.#unsent(responseHead(response, "Connection: Upgrade\r\n")));
    socket.off("data", this.#onData).off("drain", this.#onDrain).off("end", this.#onEnd).off("close", this.#onClose);
    socket.pause();
    if (rest?.length && !socket.readableEnded) socket.unshift(rest);
    this.#listener = undefined;
    this.#onClose();
    return socket;
  }

  abort(): void {
    if (this.#state === "closed") return;
    this.#state = "closing";
    this.#abandonRequest();
    // Only a reset tells an HTTP/1.0 client that a body with no length is incomplete.
    if (this.#message?.version === 10) abortSocket(this.#socket);
    else this.#socket.destroy();
  }

  tick(): void {
    const { headMs, stallMs } = this.#context.settings.limits;
    const elapsed = this.#context.clock.now - this.#since - TICK_MS;
    if (this.#fin !== "none" && this.#listener) this.#probeHalfClosed(elapsed);
    if (!this.#writer.isFlushed) {
      if (elapsed >= stallMs) this.abort();
      else if (!this.#listener) this.#isFlushing = true;
    } else if (this.#isFlushing) {
      this.#isFlushing = false;
      this.#since = this.#context.clock.now;
    } else if (this.#state === "closing") {
      if (elapsed >= Math.min(LINGER_MS, this.#idleMs)) this.destroy();
    } else if (this.#state !== "idle") {
      if (!this.#isBodyDelivered && !this.#isBodyPaused && elapsed >= stallMs) this.#reject("too-slow");
    } else if (this.#parser?.inHead) {
      if (elapsed >= headMs) this.#reject("too-slow");
    } else if (elapsed >= this.#idleMs) this.destroy();
    else if (!this.#parser?.rest && this.#parser?.messages.length === 0) this.#dropParser();
  }

  readonly #onData = (data: Buffer): void => {
    if (this.#state === "closing" || this.#state === "closed" || this.#problem) return;
    const parser = (this.#parser ??= this.#context.parsers.forRequests(this.#context.settings.limits.headBytes));
    if (parser.rest) parser.rest = Buffer.concat([parser.rest, data]);
    this.#onRead(parser.rest ? undefined : parser.feed(data));
  };

  readonly #onRead = (error: string | undefined): void => {
    this.#noteError(error);
    const inHead = this.#parser?.inHead === true;
    // Neither a head that trickles nor blank lines between requests count as progress.
    if (this.#state !== "idle" || (inHead && !this.#wasInHead)) this.#since = this.#context.clock.now;
    this.#wasInHead = inHead;
    this.#advance();
  };

  readonly #onDrain = (): void => {
    this.#since = this.#context.clock.now;
    if (this.#listener) this.#listener.onClientDrain();
    else this.#advance();
  };

  readonly #onEnd = (): void => {
    this.#fin = "seen";
    this.#advance();
  };

  readonly #onClose = (): void => {
    this.#state = "closed";
    this.#context.clock.forget(this);
    this.#dropParser();
    this.#abandonRequest();
  };

  #dropParser(): void {
    this.#parser?.recycle();
    this.#parser = undefined;
  }

  #noteError(error: string | undefined): void {
    if (error !== undefined) this.#problem = error === "HPE_HEADER_OVERFLOW" ? "head-too-large" : "malformed";
  }

  /** A loop, not recursion: one read can contain thousands of requests that the edge answers itself. */
  #advance(): void {
    if (this.#isAdvancing) return;
    this.#isAdvancing = true;
    while (this.#state === "idle" && this.#beginRequest());
    if (this.#listener && !this.#isBodyDelivered) this.#deliverBody(this.#message!, this.#listener);
    this.#isAdvancing = false;
    this.#applyBackpressure();
  }

  #beginRequest(): boolean {
    const parser = this.#parser;
    if (!this.#writer.hasRoom) return false;
    if (parser?.rest && parser.messages.length === 0) {
      // Use a new parser, since the old one may still be on the call stack.
      const next = (this.#parser = this.#context.parsers.forRequests(this.#context.settings.limits.headBytes));
      if (parser.rest.length > 0) this.#noteError(next.feed(parser.rest));
      parser.detach();
      setImmediate(() => parser.recycle());
    }
    const message = (this.#message = this.#parser?.messages.shift());
    if (!message) {
      if (this.#problem) this.#reject(this.#problem);
      else if (this.#fin !== "none") this.#close(true);
      return false;
    }
    const request = message.version === 11 || message.version === 10 ? readRequest(message) : "bad-version";
    if (typeof request === "string" || (this.#problem && !message.trailers)) {
      this.#reject(typeof request === "string" ? request : this.#problem!);
      return false;
    }
    this.#state = "awaiting";
    this.#since = this.#context.clock.now;
    this.#isBodyDelivered = message.trailers !== undefined;
    const trailers = message.trailers && readTrailers(message.trailers);
    const listener = this.#handler(this, request, takeChunks(message), trailers);
    if (this.#message === message) this.#listener = listener;
    return true;
  }

  #deliverBody(message: Message, listener: ClientListener): void {
    if (!message.trailers && (this.#problem || this.#fin !== "none")) return this.#reject(this.#problem ?? "malformed");
    if (message.chunks.length === 0 && !message.trailers) return;
    this.#isBodyDelivered = message.trailers !== undefined;
    listener.onRequestBody(takeChunks(message), message.trailers && readTrailers(message.trailers));
  }

  #finishRequest(): void {
    const isFullyRead =
      this.#isLast && this.#message?.keepAlive === false && this.#message.trailers !== undefined && !this.#problem;
    this.#listener = this.#message = undefined;
    this.#isBodyPaused = false;
    if (this.#state !== "responding") return;
    if (this.#isLast) return this.#close(isFullyRead);
    this.#state = "idle";
    this.#advance();
  }

  #abandonRequest(rejection?: Rejection): void {
    const listener = this.#listener;
    this.#listener = undefined;
    listener?.onClientGone(rejection);
  }

  #reject(problem: Problem): void {
    if (this.#state === "responding") return this.abort();
    const answer = answerTo(problem);
    if (this.#listener) this.#abandonRequest({ status: answer.status, problem });
    else this.#context.accessLog?.writeRejection(this.#message, this.peer, problem);
    this.#isLast = true;
    sendAnswer(this, undefined, answer);
  }

  #close(isFullyRead: boolean): void {
    this.#state = "closing";
    this.#since = this.#context.clock.now;
    this.#writer.flush();
    if (isFullyRead && !this.peer.secure && this.#writer.isFlushed) return this.destroy();
    this.#socket.end();
    this.#applyBackpressure();
  }

  /** Keeps reading during a request, to notice the client leaving, but pauses once further requests are queued. */
  #applyBackpressure(): void {
    if (this.#state === "closed") return;
    const parser = this.#parser;
    const isFull =
      this.#isBodyPaused || (parser !== undefined && (parser.messages.length > 0 || Boolean(parser.rest?.length)));
    const shouldPause = isFull && this.#state !== "closing";
    if (isFull || parser?.rest || this.#problem || this.#state === "closing") parser?.detach();
    else if (!this.#isLast && this.#message?.keepAlive !== false) parser?.attach(this.#socket, this.#onRead);
    if (shouldPause === this.#isSocketPaused) return;
    this.#isSocketPaused = shouldPause;
    if (shouldPause) this.#socket.pause();
    else this.#socket.resume();
  }

  /**
   * A client that has left and one that only half-closed look the same until something is written. Every answer begins
   * with "H", so that byte is sent early. A client that has left replies with a reset, and the next write fails.
   */
  #probeHalfClosed(quietMs: number): void {
    if (this.#fin === "tested") this.#socket.write("");
    else if (this.#state === "awaiting") {
      this.#fin = "tested";
      this.#sentAhead = 1;
      this.#writer.write(STATUS_LINE_START.slice(0, 1));
    } else if (quietMs >= QUIET_AFTER_FIN_MS && this.#socket.writableLength === 0) this.abort();
  }

  #unsent(head: string): string {
    if (this.#sentAhead === 0) return head;
    const rest = head.slice(this.#sentAhead);
    this.#sentAhead = 0;
    return rest;
  }
}

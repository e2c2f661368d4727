import type { Socket } from "node:net";
import type { IdleConnection } from "../balancing/idle-connections.ts";
import type { Backend } from "../balancing/backend.ts";
import { readResponse, readTrailers } from "../http/heads.ts";
import {
  copyOf,
  type Failure,
  type Fields,
  fieldValue,
  type Request,
  STREAMED,
  type Transport,
  type Upstream,
  type UpstreamListener,
} from "../http/message.ts";
import { defaultLimits } from "../limits.ts";
import { ignoreWriteErrors } from "./failed-writes.ts";
import { type Message, type Parsers, type ResponseParser, takeChunks } from "./parser.ts";
import { requestHead } from "./wire.ts";
import { Writer } from "./writer.ts";

/** Every connection reads into this one buffer: what is passed on is written or copied before the next read. */
const readBuffer = Buffer.allocUnsafeSlow(128 * 1024);

/** These schemes authenticate the whole connection, so it must not be reused for another client. */
const CONNECTION_AUTH = /^(?:ntlm|negotiate) /i;

function usesConnectionAuth({ fields }: Request): boolean {
  const authorization = fieldValue(fields, "authorization");
  return authorization !== undefined && CONNECTION_AUTH.test(authorization);
}

/** An HTTP/1.1 connection to a task, which carries one request at a time. */
class TaskConnection implements Upstream, IdleConnection {
  connected = false;
  idleSince = 0;
  readonly #backend: Backend;
  readonly #socket: Socket;
  readonly #writer: Writer;
  readonly #parser: ResponseParser;
  #request: Request | undefined;
  #listener: UpstreamListener | undefined;
  #headSent = false;
  #requestSent = false;
  #responding = false;
  #paused = false;
  #switched = false;
  #uploads: "none" | "ok" | "failed" = "none";

  constructor(backend: Backend, parsers: Parsers) {
    this.#parser = parsers.forResponses(defaultLimits.responseHeadBytes);
    this.#backend = backend;
    const onread = { buffer: readBuffer, callback: (bytes: number): boolean => this.#onRead(bytes) };
    this.#socket = backend
      .connect({ onread, allowHalfOpen: true })
      .on("connect", () => this.#onConnect())
      .on("drain", () => this.#listener?.onUpstreamDrain())
      .on("end", () => this.#onEnd())
      .on("error", (error) => this.#onError(error))
      .on("close", () => this.#parser.close());
    this.#writer = new Writer(this.#socket, parsers.usesInternals);
  }

  begin(request: Request, listener: UpstreamListener): this {
    this.#request = request;
    this.#listener = listener;
    this.#parser.expectAnswerTo(request.method);
    this.#headSent = this.#requestSent = this.#responding = false;
    return this;
  }

  send(chunks: Buffer[], trailers: Fields | undefined): boolean {
    const request = this.#request!;
    const head = this.#headSent ? "" : requestHead(request);
    this.#headSent = true;
    this.#requestSent = trailers !== undefined;
    if (!this.#requestSent && this.#uploads === "none") {
      this.#uploads = "ok";
      ignoreWriteErrors(this.#socket, () => (this.#uploads = "failed"));
    }
    this.#writer.writePart(head, chunks, request.length === STREAMED, trailers, head !== "" && this.#requestSent);
    return this.#writer.hasRoom;
  }

  pause(): void {
    this.#paused = true;
    this.#socket.pause();
  }

  resume(): void {
    if (!this.#paused) return;
    this.#paused = false;
    this.#socket.resume();
  }

  abort(): void {
    this.#listener = undefined;
    this.close();
  }

  close(): void {
    this.#socket.destroy();
  }

  #onConnect(): void {
    this.connected = true;
    this.#backend.markAlive();
    this.#listener?.onConnected();
  }

  #onRead(bytes: number): boolean {
    const data = readBuffer.subarray(0, bytes);
    this.#backend.markAlive();
    if (this.#switched) return this.#socket.push(Buffer.from(data));
    if (!this.#listener) this.#fail("invalid");
    else this.#deliver(this.#parser.feedResponse(data));
    return true;
  }

  /** `error` is the parser's code for what is wrong with the answer. */
  #deliver(error?: string): void {
    const isValid = error === undefined;
    const { messages } = this.#parser;
    for (let message = messages[0]; message && this.#listener; message = messages[0]) {
      const listener = this.#listener;
      if (!isValid && !message.trailers) break;
      if (!this.#responding) {
        const response = readResponse(message.method, message.status, message.reason, message.fields);
        if (!response) return this.#fail("invalid");
        this.#backend.detectedProtocol = "http";
        if (response.status === 101) {
          if (!this.#parser.rest || this.#request!.upgrade === undefined) return this.#fail("invalid");
          return listener.onSwitch(response, this.#takeSocket(this.#parser.rest));
        }
        if (response.status < 200) {
          messages.shift();
          listener.onInterim(response);
          continue;
        }
        this.#responding = true;
        listener.onResponse(response);
      }
      const { trailers } = message;
      const chunks = takeChunks(message);
      if (trailers) this.#release(message, isValid);
      const body = listener.borrowsChunks ? chunks : chunks.map(trailers ? (chunk) => Buffer.from(chunk) : copyOf);
      return listener.onBody(body, trailers && readTrailers(trailers));
    }
    if (!isValid) this.#fail(error === "HPE_HEADER_OVERFLOW" ? "oversized" : "invalid");
  }

  /** The connection is reused only if no bytes are left in either direction, or they could reach the next client. */
  #release(message: Message, isValid: boolean): void {
    const parser = this.#parser;
    parser.messages.shift();
    const isShareable = this.#uploads !== "failed" && !usesConnectionAuth(this.#request!);
    this.#listener = this.#request = undefined;
    // Some servers wrongly send a body in answer to HEAD.
    const isClean =
      isValid && message.method !== "HEAD" && this.#requestSent && parser.messages.length === 0 && !parser.inHead;
    if (!isClean || !isShareable || !message.keepAlive || this.#backend.retired || !this.#writer.isFlushed)
      return this.close();
    this.resume();
    this.#backend.idle.put(this);
  }

  #takeSocket(rest: Buffer): Socket {
    this.#listener = undefined;
    this.#switched = true;
    if (rest.length > 0) this.#socket.push(rest);
    return this.#socket;
  }

  #onEnd(): void {
    if (this.#switched) return;
    // After a failed write, a reset looks like a normal close, so it must not complete the body.
    if (this.#responding && this.#listener && this.#uploads !== "failed") {
      this.#parser.finish();
      this.#requestSent = false;
      this.#deliver();
    }
    this.#fail("broken");
  }

  #onError(error: Error): void {
    if (!this.connected) this.#backend.connectFailed(error);
    this.#fail(this.connected ? "broken" : "unsent");
  }

  #fail(failure: Failure): void {
    const listener = this.#listener;
    this.abort();
    if (listener) listener.onFailure(failure);
    else this.#backend.idle.closedByTask(this);
  }
}

export const http1Transport =
  (parsers: Parsers): Transport =>
  (backend, request, listener, reuse) => {
    const idle = reuse === "none" ? undefined : backend.idle.take(reuse === "any");
    return (idle instanceof TaskConnection ? idle : new TaskConnection(backend, parsers)).begin(request, listener);
  };

import type { ServerHttp2Stream } from "node:http2";
import type { Socket } from "node:net";
import type { Context } from "../context.ts";
import { answerTo, type Problem, sendAnswer } from "../http/answers.ts";
import { type RawRequest, readRequest } from "../http/heads.ts";
import {
  byteLength,
  type Client,
  type ClientListener,
  copyOf,
  type Fields,
  fieldValue,
  type Handler,
  NO_BODY,
  NO_CHUNKS,
  NO_FIELDS,
  type Peer,
  type Request,
  type Response,
  STREAMED,
} from "../http/message.ts";
import { toHeaders, withCookiesJoined } from "./headers.ts";
import type { Account } from "./memory-budget.ts";
import { EndOfStream, readBody, reset, writeBody } from "./streams.ts";

/** The objects of one request, including its connection to a task. */
const STREAM_BYTES = 16 * 1024;
/** What a string or a Buffer takes besides its content. */
const STRING_BYTES = 32;
const BUFFER_BYTES = 256;
/** Until the answer begins, an exchange may keep 64 KB of the body and one more frame. */
const MAX_KEPT_BYTES = 80 * 1024;
const VALID_PATH = /^[!-~\x80-\xff]+$/;
const VALID_METHOD = /^[A-Z-]+$/;

/** What the streams of one connection share. */
export interface Connection {
  readonly context: Context;
  readonly peer: Peer;
  readonly handler: Handler;
  readonly account: Account;
  onRequestData(): void;
  onStreamClosed(stream: ClientStream): void;
}

function requestOf(head: RawRequest, hasBody: boolean): Request | Problem {
  const { method, url, fields } = head;
  if (method === "CONNECT") return "connect";
  if (!VALID_PATH.test(url) || !VALID_METHOD.test(method)) return "malformed";
  const [authority, host] = [fieldValue(fields, ":authority"), fieldValue(fields, "host")];
  if (authority !== undefined && host !== undefined && host !== authority) return "bad-host";
  if (host === undefined && authority !== undefined) fields.push("host", authority);
  const request = readRequest(head);
  if (typeof request !== "string" && request.length === NO_BODY && hasBody) request.length = STREAMED;
  return request;
}

/** One request of an HTTP/2 client. */
export class ClientStream implements Client {
  readonly peer: Peer;
  readonly #connection: Connection;
  readonly #stream: ServerHttp2Stream;
  readonly #head: RawRequest;
  readonly #request: Request | Problem;
  #listener: ClientListener | undefined;
  /** Set once the whole request has come. Node ends an empty body even while it is paused, and so before `start`. */
  #trailers: Fields | undefined;
  #response: Response | undefined;
  #waitsForTrailers = false;
  #expectsBody = false;
  #isBlocked = false;
  #progressAt: number;
  /** What is charged for the request. Each part of the answer is charged apart, until it has been written. */
  #chargedBytes = 0;
  #keptBytes = 0;

  constructor(connection: Connection, stream: ServerHttp2Stream, rawFields: Fields) {
    const fields = withCookiesJoined(rawFields);
    const [method = "", url = ""] = [fieldValue(fields, ":method"), fieldValue(fields, ":path")];
    this.peer = connection.peer;
    this.#connection = connection;
    this.#stream = stream;
    this.#head = { method, url, version: 20, fields, upgrade: false };
    this.#request = requestOf(this.#head, !stream.endAfterHeaders);
    this.#progressAt = connection.context.clock.now;
    const leave = (): void => this.#listener?.onClientGone();
    stream
      .on("error", leave)
      .on("aborted", leave)
      .on("close", () => this.#onClose());
    if (stream.endAfterHeaders) this.#trailers = NO_FIELDS;
    else if (typeof this.#request !== "string") this.#readBody(this.#request);
  }

  /** Charges for the request, which may close the connection. */
  admit(): void {
    let bytes = STREAM_BYTES;
    // Both Node and the edge keep a head.
    for (const text of this.#head.fields) bytes += 2 * text.length + STRING_BYTES;
    this.#charge(bytes);
  }

  start(): void {
    const { context, handler } = this.#connection;
    const request = this.#request;
    if (typeof request === "string") {
      context.accessLog?.writeRejection(this.#head, this.peer, request);
      return sendAnswer(this, undefined, answerTo(request));
    }
    if (!this.#isOpen) return;
    this.resume();
    this.#listener = handler(this, request, NO_CHUNKS, this.#trailers);
    if (!this.#isOpen) this.#listener.onClientGone();
  }

  pause(): void {
    this.#stream.pause();
  }

  resume(): void {
    this.#progressAt = this.#connection.context.clock.now;
    // A stream that has been read to its end is destroyed before its last write is done, and Node then builds an error.
    if (!this.#stream.endAfterHeaders) this.#stream.resume();
  }

  sendInterim({ status, fields }: Response): void {
    if (this.#isOpen) this.#stream.additionalHeaders({ ...toHeaders(fields), ":status": status });
  }

  respond(response: Response): void {
    this.#response = response;
    this.#release(this.#keptBytes);
    this.#keptBytes = 0;
  }

  send(chunks: Buffer[], trailers: Fields | undefined): boolean {
    if (!this.#isOpen) return true;
    if (this.#response) this.#sendHead(this.#response, chunks, trailers);
    this.#progressAt = this.#connection.context.clock.now;
    if (trailers) this.resume();
    if (this.#stream.writableEnded) return true;
    const bytes = byteLength(chunks) + chunks.length * BUFFER_BYTES;
    const hasRoom = writeBody(this.#stream, chunks, trailers, this.#waitsForTrailers, () => this.#onWritten(bytes));
    this.#isBlocked ||= !hasRoom;
    this.#connection.account.charge(bytes);
    return hasRoom;
  }

  switchProtocols(): Socket {
    throw new Error("An HTTP/2 request never asks to switch protocols.");
  }

  abort(): void {
    reset(this.#stream);
  }

  tick(): void {
    const stream = this.#stream;
    const { clock, settings } = this.#connection.context;
    const isWaitingOnClient = stream.writableLength > 0 || (this.#expectsBody && !this.#trailers && !stream.isPaused());
    // After a reset with no error code, Node would wait for ever to write the rest of the answer.
    if (stream.closed) stream.destroy();
    else if (isWaitingOnClient && clock.now - this.#progressAt > settings.limits.stallMs) this.abort();
  }

  get #isOpen(): boolean {
    return !this.#stream.destroyed && !this.#stream.closed;
  }

  #sendHead({ status, fields }: Response, chunks: Buffer[], trailers: Fields | undefined): void {
    const headers = toHeaders(fields);
    // Node sends no status above 599.
    headers[":status"] = status > 599 ? 502 : status;
    this.#response = undefined;
    this.#waitsForTrailers = trailers === undefined || trailers.length > 0;
    const endStream = !this.#waitsForTrailers && chunks.length === 0;
    // The exchange adds the Date field where one belongs.
    const options = { endStream, waitForTrailers: this.#waitsForTrailers, sendDate: false };
    this.#stream.respond(headers, options);
  }

  #onWritten(bytes: number): void {
    this.#connection.account.release(bytes);
    this.#progressAt = this.#connection.context.clock.now;
    if (!this.#isBlocked || this.#stream.writableLength > 0) return;
    this.#isBlocked = false;
    this.#listener?.onClientDrain();
  }

  #readBody({ fields, length }: Request): void {
    const stream = this.#stream.pause();
    // A gRPC client may keep its side open, and quiet, for as long as the call lasts.
    this.#expectsBody = !fieldValue(fields, "content-type")?.startsWith("application/grpc");
    if (stream.readableLength > 0) {
      const early = copyOf(stream.read() as Buffer);
      stream.unshift(early);
      this.#charge(early.length + BUFFER_BYTES);
    }
    const push = stream.push.bind(stream);
    stream.push = (chunk: Buffer | null): boolean => {
      if (!chunk) return push(null);
      this.#charge(chunk.length + BUFFER_BYTES);
      this.#connection.onRequestData();
      // A chunk is a part of all that was read from the socket, which it would keep alive.
      return stream.destroyed || push(copyOf(chunk));
    };
    readBody(stream, new EndOfStream(stream), length, (chunks, trailers) => {
      const bytes = byteLength(chunks) + chunks.length * BUFFER_BYTES;
      const kept = stream.headersSent ? 0 : Math.min(bytes, MAX_KEPT_BYTES - this.#keptBytes);
      this.#keptBytes += kept;
      this.#release(bytes - kept);
      this.#progressAt = this.#connection.context.clock.now;
      this.#trailers = trailers;
      if (!stream.aborted) this.#listener?.onRequestBody(chunks, trailers);
    });
  }

  #onClose(): void {
    this.#listener?.onClientGone();
    this.#connection.onStreamClosed(this);
    // A client can reset thousands of streams in one event loop turn, and Node frees them only after it.
    if (this.#stream.headersSent) this.#release(Infinity);
    else setImmediate(() => this.#release(Infinity));
  }

  #charge(bytes: number): void {
    this.#chargedBytes += bytes;
    this.#connection.account.charge(bytes);
  }

  #release(most: number): void {
    const bytes = Math.min(most, this.#chargedBytes);
    this.#chargedBytes -= bytes;
    this.#connection.account.release(bytes);
  }
}

import { type ClientHttp2Session, type ClientHttp2Stream, connect, constants } from "node:http2";
import type { Backend } from "../balancing/backend.ts";
import { readResponse } from "../http/heads.ts";
import {
  type Failure,
  type Fields,
  NO_CHUNKS,
  NO_FIELDS,
  type Request,
  type Transport,
  type Upstream,
  type UpstreamListener,
} from "../http/message.ts";
import { toFields, toHeaders } from "./headers.ts";
import { EndOfStream, MAX_FIELDS, readBody, reset, writeBody } from "./streams.ts";

/** What the standard asks every server to allow. */
const ASSUMED_STREAMS = 100;
const MAX_SESSION_MEMORY = 256;
const WINDOW_BYTES = 1024 * 1024;
/** Stream ids run out at 2 ** 31, and Node then fails every request but keeps the connection. */
const LAST_STREAM_ID = 2 ** 30;

const sessionsOf = new WeakMap<Backend, Set<TaskSession>>();

/** An h2c connection to a task. It is used once the task's settings have shown that it speaks HTTP/2. */
class TaskSession {
  readonly session: ClientHttp2Session;
  readonly streams = new Set<TaskStream>();
  isReady = false;
  #capacity = ASSUMED_STREAMS;
  #isClosing = false;

  constructor(backend: Backend, peers: Set<TaskSession>) {
    const socket = backend.connect();
    let isConnected = false;
    socket.once("connect", () => (isConnected = true));
    socket.once("error", (error) => !isConnected && backend.connectFailed(error));
    const close = (): void => this.close();
    this.session = connect("http://task", {
      createConnection: () => socket,
      maxSessionMemory: MAX_SESSION_MEMORY,
      maxHeaderListPairs: MAX_FIELDS,
    })
      .on("remoteSettings", ({ maxConcurrentStreams = ASSUMED_STREAMS }) => {
        this.#capacity = maxConcurrentStreams;
        backend.markAlive();
        backend.detectedProtocol = "http";
        if (this.isReady || this.session.destroyed) return;
        this.isReady = true;
        this.session.setLocalWindowSize(WINDOW_BYTES);
        for (const stream of this.streams) stream.onSessionReady();
      })
      .on("goaway", close)
      .on("error", () => {})
      .on("close", () => {
        peers.delete(this);
        backend.onRetire.delete(close);
        socket.destroy();
        for (const stream of this.streams) stream.onSessionClosed();
      });
    backend.onRetire.add(close);
    peers.add(this);
  }

  get hasRoom(): boolean {
    return !this.#isClosing && !this.session.closed && !this.session.destroyed && this.streams.size < this.#capacity;
  }

  leave(stream: TaskStream): void {
    this.streams.delete(stream);
    if (this.#isClosing) this.close();
  }

  /** Takes no more requests, and ends after its last. */
  close(): void {
    this.#isClosing = true;
    if (this.streams.size === 0) this.session.destroy();
  }
}

class TaskStream implements Upstream {
  readonly #backend: Backend;
  readonly #request: Request;
  readonly #session: TaskSession;
  #listener: UpstreamListener | undefined;
  #stream: ClientHttp2Stream | undefined;
  #endOfStream: EndOfStream | undefined;
  #waitsForTrailers = false;

  constructor(backend: Backend, request: Request, listener: UpstreamListener, session: TaskSession) {
    this.#backend = backend;
    this.#request = request;
    this.#listener = listener;
    this.#session = session;
    session.streams.add(this);
  }

  get connected(): boolean {
    return this.#session.isReady;
  }

  onSessionReady(): void {
    this.#listener?.onConnected();
  }

  onSessionClosed(): void {
    if (!this.#stream) this.#fail("unsent");
  }

  send(chunks: Buffer[], trailers: Fields | undefined): boolean {
    try {
      this.#stream ??= this.#open(chunks, trailers);
    } catch {
      queueMicrotask(() => this.#fail("unsent"));
      return true;
    }
    return writeBody(this.#stream, chunks, trailers, this.#waitsForTrailers);
  }

  pause(): void {
    if (!this.#endOfStream?.received) this.#stream?.pause();
  }

  resume(): void {
    this.#stream?.resume();
  }

  abort(): void {
    this.#listener = undefined;
    if (this.#stream) reset(this.#stream);
    else this.#session.leave(this);
    if (this.#backend.downReason === "silent") this.#session.close();
  }

  #open(chunks: Buffer[], trailers: Fields | undefined): ClientHttp2Stream {
    const { method, url, host, fields, length, acceptsTrailers } = this.#request;
    const headers = Object.assign(toHeaders(fields), {
      ":method": method,
      ":path": url,
      ":authority": host || "localhost",
    });
    Object.assign(headers, length >= 0 && { "content-length": length }, acceptsTrailers && { te: "trailers" });
    this.#waitsForTrailers = trailers === undefined || trailers.length > 0;
    const endStream = !this.#waitsForTrailers && chunks.length === 0;
    const stream = this.#session.session.request(headers, { endStream, waitForTrailers: this.#waitsForTrailers });
    if ((stream.id ?? 0) > LAST_STREAM_ID) this.#session.close();
    // Once the task has sent everything, read the rest (at most one window): Node drops it if the task disconnects.
    const endOfStream = (this.#endOfStream = new EndOfStream(stream, () => stream.isPaused() && stream.resume()));
    stream.on("error", () => {});
    stream.on("drain", () => this.#listener?.onUpstreamDrain());
    stream.on("headers", (interim) => {
      const response = readResponse(method, Number(interim[":status"]), "", toFields(interim));
      if (response && response.status !== 101) this.#listener?.onInterim(response);
    });
    stream.on("response", (head, flags) => {
      const response = readResponse(method, Number(head[":status"]), "", toFields(head));
      if (!response) return this.#fail("invalid");
      const isWhole = (flags & constants.NGHTTP2_FLAG_END_STREAM) !== 0;
      if (isWhole) stream.resume();
      else readBody(stream, endOfStream, response.length, (body, end) => this.#onBody(body, end));
      this.#listener?.onResponse(response);
      this.#onBody(NO_CHUNKS, isWhole ? NO_FIELDS : undefined);
    });
    stream.on("close", () => {
      this.#session.leave(this);
      this.#fail(stream.rstCode === constants.NGHTTP2_REFUSED_STREAM ? "unsent" : "broken");
    });
    return stream;
  }

  #onBody(chunks: Buffer[], trailers: Fields | undefined): void {
    const listener = this.#listener;
    this.#backend.markAlive();
    if (trailers) this.#listener = undefined;
    if (trailers && !this.#stream!.writableEnded) reset(this.#stream!);
    listener?.onBody(chunks, trailers);
  }

  #fail(failure: Failure): void {
    const listener = this.#listener;
    if (!listener) return;
    this.abort();
    listener.onFailure(failure);
  }
}

export const h2cTransport: Transport = (backend, request, listener) => {
  const sessions = sessionsOf.get(backend) ?? new Set();
  sessionsOf.set(backend, sessions);
  const session = [...sessions].find(({ hasRoom }) => hasRoom) ?? new TaskSession(backend, sessions);
  return new TaskStream(backend, request, listener, session);
};

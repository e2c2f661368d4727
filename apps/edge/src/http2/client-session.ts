import { performServerHandshake, type ServerHttp2Session, type ServerHttp2Stream } from "node:http2";
import type { Socket } from "node:net";
import type { Context, Session } from "../context.ts";
import type { Fields, Handler, Peer } from "../http/message.ts";
import { ClientStream, type Connection } from "./client-stream.ts";
import type { Account, MemoryBudget } from "./memory-budget.ts";
import { MAX_FIELDS } from "./streams.ts";

const MAX_STREAMS = 250;
const STREAM_WINDOW_BYTES = 256 * 1024;
/** With this window, the unread bodies of all streams fit in a connection's default budget. */
const NARROW_WINDOW_BYTES = 64 * 1024;
/** The share of its budget at which a connection gets the narrow window. */
const NARROW_AT = 1 / 4;
const SESSION_WINDOW_BYTES = 1024 * 1024;
/** The end of an answer may still be in the kernel, where a reset caused by a late frame would discard it. */
const LINGER_MS = 30_000;

let waiting: ClientStream[] = [];

function startAll(): void {
  const streams = waiting;
  waiting = [];
  for (const stream of streams) stream.start();
}

/** An HTTP/2 connection from a client. */
export class ClientSession implements Session, Connection {
  readonly context: Context;
  readonly peer: Peer;
  readonly handler: Handler;
  readonly account: Account;
  readonly #budget: MemoryBudget;
  readonly #socket: Socket;
  readonly #session: ServerHttp2Session;
  readonly #streams = new Set<ClientStream>();
  #idleSince: number;
  #idleMs: number;
  #isUsed = false;
  #isNarrowed = false;
  #isShuttingDown = false;

  constructor(context: Context, socket: Socket, peer: Peer, handler: Handler, budget: MemoryBudget) {
    const { clock, settings } = context;
    this.context = context;
    this.peer = peer;
    this.handler = handler;
    this.#budget = budget;
    this.#socket = socket;
    this.#idleSince = clock.now;
    this.#idleMs = settings.limits.idleMs;
    socket.allowHalfOpen = false;
    this.#session = performServerHandshake(socket, {
      // Node's own limit also covers what the budget does not see, such as queued control frames.
      maxSessionMemory: Math.ceil(budget.connectionBytes / 1e6),
      maxHeaderListPairs: MAX_FIELDS,
      maxSendHeaderBlockLength: 2 * settings.limits.responseHeadBytes,
      settings: {
        maxConcurrentStreams: MAX_STREAMS,
        maxHeaderListSize: settings.limits.headBytes,
        initialWindowSize: STREAM_WINDOW_BYTES,
      },
    });
    this.#session.setLocalWindowSize(SESSION_WINDOW_BYTES);
    this.account = budget.open(() => this.destroy());
    clock.watch(this);
    socket.on("close", () => {
      clock.forget(this);
      this.account.close();
    });
    this.#session.on("error", () => socket.destroy());
    // Node's types lack the last argument.
    this.#session.on("stream", (stream, _headers, _flags, fields?: Fields) => this.#onStream(stream, fields!));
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
    const idleMs = this.context.clock.now - this.#idleSince;
    if (this.#streams.size > 0 || idleMs <= this.#idleMs) return;
    if (!this.#session.closed) this.#session.close();
    else if (!this.#isUsed || idleMs > LINGER_MS) this.destroy();
  }

  /** Slows a client down before its uploads can exceed the budget. */
  onRequestData(): void {
    if (this.#isNarrowed || this.account.bytes < this.#budget.connectionBytes * NARROW_AT) return;
    this.#isNarrowed = true;
    this.#session.settings({ initialWindowSize: NARROW_WINDOW_BYTES });
  }

  onStreamClosed(stream: ClientStream): void {
    this.#streams.delete(stream);
    this.#idleSince = this.context.clock.now;
  }

  #onStream(stream: ServerHttp2Stream, fields: Fields): void {
    const client = new ClientStream(this, stream, fields);
    this.#streams.add(client);
    this.#isUsed = true;

    client.admit();
    // Both wait for the end of the current read. It may contain a reset, which saves calling a task, or more requests.
    if (waiting.push(client) === 1) setImmediate(startAll);
    if (this.#isShuttingDown) setImmediate(() => this.#session.close());
  }
}

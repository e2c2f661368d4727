// A request that a middleware makes to a service. Like any other, it is balanced, held, retried and drained.
import type { Socket } from "node:net";
import type { Context } from "../context.ts";
import { type Destination, Exchange } from "../http/exchange.ts";
import {
  byteLength,
  type Client,
  type Fields,
  NO_BODY,
  NO_CHUNKS,
  NO_FIELDS,
  type Peer,
  type Request,
  type Response,
  withoutFields,
} from "../http/message.ts";
import type { Pipeline } from "./pipeline.ts";

const MAX_BODY_BYTES = 1024 * 1024;
const MAX_CHUNKS = 32;

/** These are about the client's own body, or about the resource that it asked for. */
const NOT_PASSED_ON = /^(?:expect|range|trailer|content-encoding|if-.*)$/;

export interface Reply {
  status: number;
  /** Without Content-Length and Date. */
  fields: Fields;
  body: Buffer;
}

/** Gathers an answer. It gives undefined for one that is cut, too large, or the edge's own. */
class Collector implements Client {
  readonly peer: Peer;
  readonly #done: (reply: Reply | undefined) => void;
  #response: Response | undefined;
  #chunks: Buffer[] = [];
  #bytes = 0;

  constructor(peer: Peer, done: (reply: Reply | undefined) => void) {
    this.peer = peer;
    this.#done = done;
  }

  pause(): void {}
  resume(): void {}
  sendInterim(): void {}

  respond(response: Response): void {
    this.#response = response;
  }

  send(chunks: Buffer[], trailers: Fields | undefined): boolean {
    const { status, fields, isOwn } = this.#response!;
    this.#bytes += byteLength(chunks);
    this.#chunks = this.#chunks.concat(chunks);
    if (this.#chunks.length > MAX_CHUNKS) this.#chunks = [Buffer.concat(this.#chunks)];
    if (isOwn || this.#bytes > MAX_BODY_BYTES) this.abort();
    else if (trailers) {
      const kept = withoutFields(fields, (name) => name === "content-length" || name === "date" || name === "trailer");
      this.#done({ status, fields: kept, body: Buffer.concat(this.#chunks) });
    }
    return true;
  }

  switchProtocols(): Socket {
    throw new Error("A subrequest never asks to switch protocols.");
  }

  abort(): void {
    this.#done(undefined);
  }
}

export interface Subrequest extends Pick<Request, "method" | "url" | "host" | "fields"> {
  timeoutMs: number;
  /** Whether the time starts anew while the service has no task, so that the request is held as others are. */
  waitsForTask: boolean;
}

/** `onReply` gets undefined if the service gave no whole answer in time. It is not called once the client has left. */
export type Call = (pipeline: Pipeline, subrequest: Subrequest, onReply: (reply: Reply | undefined) => void) => void;

export function callTo(context: Context, destination: Destination): Call {
  const unlogged = { ...context, accessLog: undefined };
  return (pipeline, { timeoutMs, waitsForTask, method, url, host, fields }, onReply) => {
    const request: Request = {
      ...pipeline.request,
      method,
      url,
      host,
      fields: withoutFields(fields, (name) => NOT_PASSED_ON.test(name)),
      length: method === "GET" || method === "HEAD" ? NO_BODY : 0,
      upgrade: undefined,
      acceptsTrailers: false,
    };
    let isOver = false;
    const isHeld = (): boolean => waitsForTask && destination.pool.state.backends.length === 0;
    let wasHeld = isHeld();
    const end = (): void => {
      isOver = true;
      clearInterval(timer);
      exchange.onClientGone();
    };
    const finish = (reply: Reply | undefined): void => {
      if (isOver) return;
      end();
      onReply(reply);
    };
    const timer = setInterval(() => {
      if (!isHeld() && !wasHeld) finish(undefined);
      wasHeld = isHeld();
    }, timeoutMs);
    // Deferred, so that the next stage does not run in the middle of a read from the service's socket.
    const collector = new Collector(pipeline.peer, (reply) => queueMicrotask(() => finish(reply)));
    const exchange = new Exchange(unlogged, collector, request);
    pipeline.whenAbandoned(end);
    exchange.onRequestBody(NO_CHUNKS, NO_FIELDS);
    exchange.forward(destination);
  };
}

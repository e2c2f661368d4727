// The types that let a client and a task exchange messages, whichever HTTP version each one speaks.
import type { BlockList, Socket } from "node:net";
import type { Backend } from "../balancing/backend.ts";

/** The other end of a client's connection. */
export interface Peer {
  address: string;
  /** The port that it connected to. */
  port: string;
  secure: boolean;
  /** The list of trusted proxies if this peer is on it, otherwise undefined. */
  trusted: BlockList | undefined;
}

/** Header names and values, alternating, as latin1 strings. */
export type Fields = string[];

/** A body whose length is not known ahead. */
export const STREAMED = -1;
/** A message that has no body and states no length. */
export const NO_BODY = -2;

export interface Request {
  method: string;
  /** The path and query, or `*`. */
  url: string;
  host: string;
  /** End-to-end fields, without Host and Content-Length. */
  fields: Fields;
  length: number;
  /** The protocols that the client asks to switch to. */
  upgrade: string | undefined;
  acceptsTrailers: boolean;
  /** Forwarded, X-Forwarded-* and X-Real-IP. They are separate because only a trusted proxy's are passed on. */
  forwarded: Fields | undefined;
  id: string | undefined;
  /** X-Request-Id as it came, for a call between services. */
  idFields: Fields | undefined;
}

export interface Response {
  status: number;
  reason: string;
  /** End-to-end fields. Content-Length is among them. */
  fields: Fields;
  length: number;
  isStream: boolean;
  /** Whether the task sent a Date field. */
  isDated?: boolean;
  /** Whether the edge made this answer itself. */
  isOwn?: boolean;
}

/** One end of a request. The last call of `send` has `trailers`, even if they are empty. */
interface BodyStream {
  /** Returns false when the sender should pause. */
  send(chunks: Buffer[], trailers: Fields | undefined): boolean;
  pause(): void;
  resume(): void;
}

/** The client's end of one request. */
export interface Client extends BodyStream {
  readonly peer: Peer;
  /** Set if `send` keeps no reference to its chunks, so that their memory may be reused as soon as it returns. */
  readonly borrowsChunks?: boolean;
  sendInterim(response: Response): void;
  /** A call of `send` follows at once. */
  respond(response: Response): void;
  /** Writes the 101 and gives up the connection. */
  switchProtocols(response: Response): Socket;
  /** Closes the connection or stream so that a partial answer cannot look complete. */
  abort(): void;
}

/** The task's end of one request. The head goes with the first `send`. */
export interface Upstream extends BodyStream {
  readonly connected: boolean;
  abort(): void;
}

/**
 * `unsent`: the task saw nothing. `broken`: it may have acted. `invalid`: it answered, but not in HTTP. `oversized`:
 * its answer's headers are over the limit.
 */
export type Failure = "unsent" | "broken" | "invalid" | "oversized";

/** Events from the task's end. None follows the end of the body, a protocol switch, a failure or `abort`. */
export interface UpstreamListener {
  /** As for a client, but of `onBody`. Otherwise the chunks are its own. */
  readonly borrowsChunks?: boolean;
  onConnected(): void;
  onInterim(response: Response): void;
  /** A call of `onBody` follows at once. */
  onResponse(response: Response): void;
  onBody(chunks: Buffer[], trailers: Fields | undefined): void;
  onSwitch(response: Response, socket: Socket): void;
  onUpstreamDrain(): void;
  onFailure(failure: Failure): void;
}

/** Which idle connection may be reused: `any`, only a `fresh` one that the task will not be closing, or `none`. */
export type Reuse = "any" | "fresh" | "none";

/** Starts a request to a backend. It never calls the listener synchronously. */
export type Transport = (backend: Backend, request: Request, listener: UpstreamListener, reuse: Reuse) => Upstream;

export interface Rejection {
  status: number;
  problem: string;
}

/** Events from the client's end. */
export interface ClientListener {
  onRequestBody(chunks: Buffer[], trailers: Fields | undefined): void;
  onClientDrain(): void;
  /** `rejection` is set if the edge has rejected the rest of the request, and answers it itself. */
  onClientGone(rejection?: Rejection): void;
}

/** Takes a request, with as much of its body as has come. It may have answered by the time it returns. */
export type Handler = (
  client: Client,
  request: Request,
  chunks: Buffer[],
  trailers: Fields | undefined,
) => ClientListener;

export const NO_FIELDS: Fields = [];
export const NO_CHUNKS: Buffer[] = [];

export function fieldValue(fields: Fields, lowerName: string): string | undefined {
  for (let i = 0; i < fields.length; i += 2) {
    if (fields[i]!.length === lowerName.length && fields[i]!.toLowerCase() === lowerName) return fields[i + 1];
  }
  return undefined;
}

export function withoutFields(fields: Fields, isDropped: (lowerName: string) => boolean): Fields {
  const kept: Fields = [];
  for (let i = 0; i < fields.length; i += 2) {
    if (!isDropped(fields[i]!.toLowerCase())) kept.push(fields[i]!, fields[i + 1]!);
  }
  return kept;
}

export function byteLength(chunks: Buffer[]): number {
  let bytes = 0;
  for (const chunk of chunks) bytes += chunk.length;
  return bytes;
}

/** For a part of a stream. `Buffer.from` would use Node's shared pool, where a few waiting bytes keep kilobytes alive. */
export function copyOf(chunk: Buffer): Buffer {
  const copy = Buffer.allocUnsafeSlow(chunk.length);
  copy.set(chunk);
  return copy;
}

let date: string | undefined;

export function httpDate(): string {
  if (date) return date;
  setTimeout(() => (date = undefined), 1000 - (Date.now() % 1000)).unref();
  return (date = new Date().toUTCString());
}

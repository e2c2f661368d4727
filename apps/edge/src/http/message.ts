// The terms in which clients and tasks of any HTTP version meet.
import type { Socket } from "node:net";
import type { Target } from "../balancing/target.ts";
import type { Peer } from "./forwarding.ts";

/** Names and values in turn, one byte to a character. */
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
  /** The fields in which proxies speak of the client, set apart until it is known who sent them. */
  claims: Fields | undefined;
  id: string | undefined;
}

export interface Response {
  status: number;
  reason: string;
  /** End-to-end fields. Content-Length is among them. */
  fields: Fields;
  length: number;
  isStream: boolean;
}

/** Where a body goes. `trailers` is given, if only empty, with the last part. */
export interface BodySink {
  /** Returns false when the sender should pause. */
  send(chunks: Buffer[], trailers: Fields | undefined): boolean;
}

export interface BodySource {
  pause(): void;
  resume(): void;
}

/** The client's end of one request. */
export interface Client extends BodySink, BodySource {
  readonly peer: Peer;
  inform(response: Response): void;
  /** A call of `send` follows at once. */
  respond(response: Response): void;
  /** Writes the 101 and gives up the connection. */
  switchProtocols(response: Response): Socket;
  /** Ends it so that the answer cannot look complete. */
  abort(): void;
}

/** The task's end of one request. The head goes with the first `send`. */
export interface Upstream extends BodySink, BodySource {
  readonly connected: boolean;
  abort(): void;
}

/** `unsent`: the task saw nothing. `broken`: it may have acted. `invalid`: it answered, but not in HTTP. */
export type Failure = "unsent" | "broken" | "invalid";

/** What an upstream tells its request. Nothing follows the last part, a switch, a failure or `abort`. */
export interface UpstreamListener {
  onConnected(): void;
  onInterim(response: Response): void;
  /** A call of `onBody` follows at once. */
  onResponse(response: Response): void;
  onBody(chunks: Buffer[], trailers: Fields | undefined): void;
  onSwitch(response: Response, socket: Socket): void;
  onUpstreamDrain(): void;
  onFailure(failure: Failure): void;
}

/** `any` kept connection will do, only one that is `fresh` enough not to be closed meanwhile, or `none`. */
export type Reuse = "any" | "fresh" | "none";

/** It calls the listener only after it has returned. */
export type Transport = (target: Target, request: Request, listener: UpstreamListener, reuse: Reuse) => Upstream;

/** What a client's end tells its request. */
export interface ClientListener {
  onRequestBody(chunks: Buffer[], trailers: Fields | undefined): void;
  onClientDrain(): void;
  onClientGone(): void;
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

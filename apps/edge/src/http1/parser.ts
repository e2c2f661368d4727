import type { Socket } from "node:net";
import { type Fields, NO_CHUNKS } from "../http/message.ts";

/** A request or a response, as far as it has come. */
export interface Message {
  method: string;
  url: string;
  status: number;
  reason: string;
  /** 10 for HTTP/1.0, 11 for HTTP/1.1. */
  version: number;
  fields: Fields;
  upgrade: boolean;
  keepAlive: boolean;
  /** Body chunks that `takeChunks` has not returned yet. */
  chunks: Buffer[];
  /** Set when it is complete. */
  trailers: Fields | undefined;
}

export function takeChunks(message: Message): Buffer[] {
  const { chunks } = message;
  message.chunks = NO_CHUNKS;
  return chunks;
}

/** Queues parsed messages for the caller to take after `feed`, so that the caller's code never runs inside a parser. */
export interface Parser {
  readonly messages: Message[];
  /** Whether a head has begun and not ended. */
  readonly inHead: boolean;
  /** Set after a message that asks for, or makes, a switch of protocols: the bytes that followed it. */
  rest: Buffer | undefined;
}

export interface RequestParser extends Parser {
  /** Returns llhttp's code for what is wrong, if anything. `data` may be overwritten afterwards. */
  feed(data: Buffer): string | undefined;
  /** Reads the socket directly if it can, and calls `onRead` with what `feed` would return. */
  attach(socket: Socket, onRead: (error: string | undefined) => void): void;
  detach(): void;
  /** The caller must not use it again. */
  recycle(): void;
}

export interface ResponseParser extends Parser {
  /** Called before each request is sent, since its method decides whether the answer has a body. */
  expectAnswerTo(method: string): void;
  /** Returns what is wrong, if anything. It may change `data`, and the chunks of a body may be parts of `data`. */
  feedResponse(data: Buffer): string | undefined;
  /** The peer has closed, which completes a body that has no other framing. */
  finish(): void;
  close(): void;
}

/** One of the two implementations. They differ in speed, and share all other code of the edge. */
export interface Parsers {
  /** Whether sockets may be accepted, read and written through their handles too. */
  readonly usesInternals: boolean;
  forRequests(maxHeadBytes: number): RequestParser;
  forResponses(maxHeadBytes: number): ResponseParser;
}

import { hasNoBody } from "../http/heads.ts";
import { type Fields, fieldValue, NO_CHUNKS, NO_FIELDS } from "../http/message.ts";
import type { Message, ResponseParser } from "./parser.ts";

const CR = 13;
const LF = 10;
const HEAD_END = Buffer.from("\r\n\r\n");
/** Trailers have the syntax of a head's fields, so they are parsed as the head that this line begins. */
const TRAILERS_START = Buffer.from("HTTP/1.1 200 OK\r\n");
const SIZE_LINE = /^0*([\da-f]{1,13})(?:;[\t -~\x80-\xff]*)?\r\n$/i;
const MAX_LINE_BYTES = 16 * 1024;
/** A smaller chunk is moved next to the one before it, which costs less than passing it on by itself. */
const MOVE_BYTES = 8 * 1024;
const INVALID = -1;

/** Parses answers as if none had a body. */
export interface HeadParser {
  readonly messages: Message[];
  feed(data: Buffer): string | undefined;
  reset(): void;
  close(): void;
}

/** What the next bytes are. `content` is a body that is not chunked, and `chunk-end` the line break after a chunk. */
type State = "head" | "content" | "chunk-size" | "chunk" | "chunk-end" | "trailers" | "done";

/**
 * Reads a task's answers. llhttp parses each head, but it would copy every piece of a body into new memory, which costs
 * as much as sending it. So the body is found here, and is passed on as parts of the bytes that were read.
 */
export class ResponseReader implements ResponseParser {
  readonly messages: Message[] = [];
  inHead = false;
  rest: Buffer | undefined;
  readonly #heads: HeadParser;
  #method = "";
  #state: State = "done";
  #message: Message | undefined;
  /** The bytes left of the content or the chunk. Infinity for a body that ends when the connection does. */
  #remaining = 0;
  /** The start of a line that the last read cut. */
  #line = "";
  /** Where the latest part of the body lies in the current read. */
  #bodyStart = 0;
  #bodyEnd = 0;
  /** llhttp's code for what is wrong with a head. */
  #headError: string | undefined;

  constructor(heads: HeadParser) {
    this.#heads = heads;
  }

  expectAnswerTo(method: string): void {
    this.#method = method;
    this.#state = "head";
  }

  feedResponse(data: Buffer): string | undefined {
    let at = 0;
    while (at !== INVALID && at < data.length) at = this.#step(data, at);
    this.#endPart(data);
    return at === INVALID ? (this.#headError ?? "invalid") : undefined;
  }

  finish(): void {
    if (this.#remaining === Infinity) this.#complete(NO_FIELDS);
  }

  close(): void {
    this.#heads.close();
  }

  /** Like the methods that it calls, it returns the position after what it has read, or `INVALID`. */
  #step(data: Buffer, at: number): number {
    switch (this.#state) {
      case "head":
        return this.#readHead(data, at);
      case "content":
      case "chunk":
        return this.#readBody(data, at);
      case "chunk-size":
      case "chunk-end":
        return this.#readLine(data, at);
      case "trailers":
        return this.#readTrailers(data, at);
      default:
        return INVALID;
    }
  }

  #readHead(data: Buffer, at: number): number {
    const end = this.#feedHead(data, at);
    if (end === INVALID || this.inHead) return end;
    const message = (this.#message = this.#heads.messages.pop()!);
    const { status, fields } = message;
    message.method = this.#method;
    this.messages.push(message);
    if (message.upgrade) {
      this.rest = Buffer.from(data.subarray(end));
      this.#complete(NO_FIELDS);
      return data.length;
    }
    if (status < 200) message.trailers = NO_FIELDS;
    else if (hasNoBody(this.#method, status)) this.#complete(NO_FIELDS);
    else if (fieldValue(fields, "transfer-encoding") !== undefined) this.#state = "chunk-size";
    else {
      this.#state = "content";
      this.#remaining = Number(fieldValue(fields, "content-length") ?? Infinity);
      if (this.#remaining === 0) this.#complete(NO_FIELDS);
    }
    return end;
  }

  /** Gives llhttp no byte beyond the head. The blank line may be split between reads, so a cut head goes line by line. */
  #feedHead(data: Buffer, at: number): number {
    const found = data.indexOf(this.inHead ? LF : HEAD_END, at);
    const end = found < 0 ? data.length : found + (this.inHead ? 1 : HEAD_END.length);
    this.#headError = this.#heads.feed(data.subarray(at, end));
    const count = this.#heads.messages.length;
    this.inHead = count === 0;
    // llhttp refuses every byte after a head with `Connection: close`, but the trailers are still to come.
    if (this.#heads.messages[0]?.keepAlive === false) this.#heads.reset();
    return this.#headError !== undefined || count > 1 ? INVALID : end;
  }

  #readBody(data: Buffer, at: number): number {
    const bytes = Math.min(this.#remaining, data.length - at);
    if (bytes >= MOVE_BYTES) this.#endPart(data);
    if (this.#bodyEnd === 0) this.#bodyStart = this.#bodyEnd = at;
    else data.copyWithin(this.#bodyEnd, at, at + bytes);
    this.#bodyEnd += bytes;
    this.#remaining -= bytes;
    if (this.#remaining === 0 && this.#state === "chunk") this.#state = "chunk-end";
    else if (this.#remaining === 0) this.#complete(NO_FIELDS);
    return at + bytes;
  }

  #endPart(data: Buffer): void {
    if (this.#bodyEnd === 0) return;
    const message = this.#message!;
    const part = data.subarray(this.#bodyStart, this.#bodyEnd);
    this.#bodyEnd = 0;
    if (message.chunks === NO_CHUNKS) message.chunks = [part];
    else message.chunks.push(part);
  }

  #readLine(data: Buffer, at: number): number {
    const found = data.indexOf(LF, at);
    const end = found < 0 ? data.length : found + 1;
    const line = this.#line + data.toString("latin1", at, end);
    this.#line = found < 0 ? line : "";
    if (line.length > MAX_LINE_BYTES) return INVALID;
    if (found < 0) return end;
    if (this.#state === "chunk-end") {
      this.#state = "chunk-size";
      return line === "\r\n" ? end : INVALID;
    }
    const size = SIZE_LINE.exec(line)?.[1];
    if (size === undefined) return INVALID;
    this.#remaining = Number.parseInt(size, 16);
    this.#state = this.#remaining > 0 ? "chunk" : "trailers";
    return end;
  }

  #readTrailers(data: Buffer, at: number): number {
    if (!this.inHead) {
      if (data[at] === CR && data[at + 1] === LF) {
        this.#complete(NO_FIELDS);
        return at + 2;
      }
      if (this.#feedHead(TRAILERS_START, 0) === INVALID) return INVALID;
    }
    const end = this.#feedHead(data, at);
    if (end !== INVALID && !this.inHead) this.#complete(this.#heads.messages.pop()!.fields);
    return end;
  }

  #complete(trailers: Fields): void {
    this.#message!.trailers = trailers;
    this.#state = "done";
  }
}

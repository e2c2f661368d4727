import { writeSync, writevSync } from "node:fs";
import type { Socket } from "node:net";
import { byteLength, type Fields } from "../http/message.ts";
import { descriptorOf, NO_DESCRIPTOR } from "../tcp/handles.ts";
import { lastChunk } from "./wire.ts";

/** Up to this size, joining a body to its head is cheaper than a vectored write. */
const JOIN_BYTES = 2048;
const MAX_BATCH_BYTES = 16 * 1024;

const MAX_BATCH_MS = 3;

let batching: Writer[] = [];
let batchingSince = 0;
let hasAccepted = false;

/**
 * Node accepts only one connection in each event loop turn, so their requests would be written one by one. While
 * connections keep coming, a batch therefore stays open for more turns, up to `MAX_BATCH_MS`.
 */
export function noteAccepted(): void {
  hasAccepted = true;
}

function flushAll(): void {
  const isExtended = hasAccepted && performance.now() - batchingSince < MAX_BATCH_MS;
  hasAccepted = false;
  if (isExtended) return void setImmediate(flushAll);
  const writers = batching;
  batching = [];
  for (const writer of writers) writer.flush();
}

/**
 * Writes HTTP/1 messages to a socket, and keeps no reference to the chunks that it is given.
 *
 * While nothing is queued in the socket, bytes go straight to its file descriptor, which saves the stream's bookkeeping
 * and a copy. What the kernel does not take goes to the socket, which then also reports any error.
 */
export class Writer {
  readonly #socket: Socket;
  #descriptor: number | undefined;
  #batch = "";

  constructor(socket: Socket, usesInternals: boolean) {
    this.#socket = socket;
    this.#descriptor = usesInternals ? undefined : NO_DESCRIPTOR;
  }

  get isFlushed(): boolean {
    return this.#batch === "" && this.#socket.writableLength === 0;
  }

  /** False when the sender should pause until the socket's `drain`. */
  get hasRoom(): boolean {
    return this.#socket.writableLength < this.#socket.writableHighWaterMark;
  }

  /**
   * Writes a head, if any, and a part of a body in one system call. If `mayWait` is set, a small write is delayed to the
   * end of this event loop turn: writes that are sent together wake their readers less often.
   */
  writePart(head: string, chunks: Buffer[], isChunked: boolean, trailers: Fields | undefined, mayWait: boolean): void {
    const bytes = byteLength(chunks);
    let before = head;
    let after = "";
    if (isChunked && bytes > 0) {
      before += `${bytes.toString(16)}\r\n`;
      after = "\r\n";
    }
    if (isChunked && trailers) after += lastChunk(trailers);
    if (bytes > JOIN_BYTES) return this.#writeLarge(before, chunks, after);

    for (const chunk of chunks) before += chunk.toString("latin1");
    if (!mayWait || this.#batch.length > MAX_BATCH_BYTES) return this.write(before + after);
    if (this.#batch === "" && batching.push(this) === 1) {
      batchingSince = performance.now();
      setImmediate(flushAll);
    }
    this.#batch += before + after;
  }

  write(text: string): void {
    this.#batch += text;
    this.flush();
  }

  flush(): void {
    const text = this.#batch;
    if (text === "") return;
    this.#batch = "";
    const written = this.#tryWrite(text);
    if (written < text.length) this.#socket.write(text.slice(written), "latin1");
  }

  #writeLarge(before: string, chunks: Buffer[], after: string): void {
    const parts = [Buffer.from(this.#batch + before, "latin1"), ...chunks, Buffer.from(after, "latin1")];
    this.#batch = "";
    const written = this.#tryWrite(parts);
    if (written < byteLength(parts)) this.#socket.write(Buffer.concat(parts).subarray(written));
  }

  /** Returns how many bytes the kernel took. */
  #tryWrite(data: string | Buffer[]): number {
    const socket = this.#socket;
    if (socket.destroyed || socket.writableLength > 0) return 0;
    const descriptor = (this.#descriptor ??= descriptorOf(socket));
    if (descriptor === NO_DESCRIPTOR) return 0;
    try {
      return typeof data === "string" ? writeSync(descriptor, data, null, "latin1") : writevSync(descriptor, data);
    } catch {
      return 0;
    }
  }
}

// Writes HTTP/1.1. Heads are rebuilt from parsed fields, so that the peer cannot parse them differently.
import type { Socket } from "node:net";
import { byteLength, type Fields, type Request, type Response, STREAMED } from "../http/message.ts";
import { reuse } from "./spare-buffer.ts";

/** Up to this size, joining a body to its head is cheaper than a vectored write. */
const JOIN_BYTES = 2048;

export const STATUS_LINE_START = "HTTP/1.1 ";
export const CHUNKED = "Transfer-Encoding: chunked\r\n";

function lines(fields: Fields): string {
  let text = "";
  for (let i = 0; i < fields.length; i += 2) text += `${fields[i]}: ${fields[i + 1]}\r\n`;
  return text;
}

export function requestHead({ method, url, host, fields, length, upgrade, acceptsTrailers }: Request): string {
  let head = `${method} ${url} HTTP/1.1\r\nHost: ${host || "localhost"}\r\n${lines(fields)}`;
  if (length >= 0) head += `Content-Length: ${length}\r\n`;
  else if (length === STREAMED) head += CHUNKED;
  if (upgrade !== undefined) head += `Connection: Upgrade\r\nUpgrade: ${upgrade}\r\n`;
  else if (acceptsTrailers) head += "Connection: TE\r\nTE: trailers\r\n";
  return `${head}\r\n`;
}

export const responseHead = ({ status, reason, fields }: Response, framing: string): string =>
  `${STATUS_LINE_START}${status} ${reason}\r\n${lines(fields)}${framing}\r\n`;

let corked: Socket[] = [];

function uncorkAll(): void {
  const sockets = corked;
  corked = [];
  for (const socket of sockets) socket.uncork();
}

/** Delays a small write to the end of this event loop turn. Writes sent together wake their readers less often. */
export function batchWrite(socket: Socket, chunks: Buffer[]): void {
  if (byteLength(chunks) > JOIN_BYTES) return;
  socket.cork();
  if (corked.push(socket) === 1) setImmediate(uncorkAll);
}

/** Writes a head, if any, and a part of a body in one system call. Returns false when the sender should pause. */
export function writePart(
  socket: Socket,
  head: string,
  chunks: Buffer[],
  isChunked: boolean,
  trailers: Fields | undefined,
): boolean {
  const bytes = byteLength(chunks);
  let before = head;
  let after = "";
  if (isChunked && bytes > 0) {
    before += `${bytes.toString(16)}\r\n`;
    after = "\r\n";
  }
  if (isChunked && trailers) after += `0\r\n${lines(trailers)}\r\n`;

  if (bytes <= JOIN_BYTES) {
    for (const chunk of chunks) before += chunk.toString("latin1");
    if (before !== "" || after !== "") socket.write(before + after, "latin1");
  } else {
    socket.cork();
    if (before !== "") socket.write(before, "latin1");
    for (const chunk of chunks) socket.write(chunk);
    if (after !== "") socket.write(after, "latin1");
    socket.uncork();
    if (socket.writableLength === 0) reuse(chunks.at(-1)!);
  }
  // A large write that the kernel took at once is no reason to pause.
  return socket.writableLength < socket.writableHighWaterMark;
}

import { constants, type Http2Stream, type IncomingHttpHeaders } from "node:http2";
import { readTrailers } from "../http/heads.ts";
import { type Fields, NO_CHUNKS, NO_FIELDS } from "../http/message.ts";
import { toFields, toHeaders } from "./headers.ts";

/** Node's default is 128, but a browser sends a field for each cookie. Their size is limited too. */
export const MAX_FIELDS = 2048;

/**
 * Detects the peer's END_STREAM, even while the body is still unread.
 * Node also ends a stream that was reset with no error code, but marks it closed first, which tells the two apart.
 */
export class EndOfStream {
  received: boolean;

  constructor(stream: Http2Stream, onReceived?: () => void) {
    // The bytes that were read to detect the protocol are parsed whole before Node announces their streams.
    this.received = !stream.closed && stream.state.remoteClose === 1;
    const push = stream.push.bind(stream);
    stream.push = (chunk: Buffer | null): boolean => {
      if (chunk === null && !stream.closed) {
        this.received = true;
        onReceived?.();
      }
      return push(chunk);
    };
  }
}

/** Passes on a stream's body, and its end only if it is whole. */
export function readBody(
  stream: Http2Stream,
  endOfStream: EndOfStream,
  length: number,
  sink: (chunks: Buffer[], trailers: Fields | undefined) => void,
): void {
  let trailers = NO_FIELDS;
  let bytes = 0;
  stream.on("trailers", (headers: IncomingHttpHeaders) => (trailers = readTrailers(toFields(headers))));
  stream.on("data", (chunk: Buffer) => {
    bytes += chunk.length;
    sink([chunk], undefined);
  });
  stream.on("end", () => {
    if (length >= 0 ? bytes === length : endOfStream.received) sink(NO_CHUNKS, trailers);
  });
}

/** `waitsForTrailers` is the option that the stream was opened with. `onWritten` is called when Node lets go of the last chunk. */
export function writeBody(
  stream: Http2Stream,
  chunks: Buffer[],
  trailers: Fields | undefined,
  waitsForTrailers: boolean,
  onWritten?: () => void,
): boolean {
  if (stream.destroyed || stream.writableEnded) return true;
  let hasRoom = true;
  for (const [i, chunk] of chunks.entries())
    hasRoom = stream.write(chunk, i === chunks.length - 1 ? onWritten : undefined);
  if (trailers && waitsForTrailers) stream.once("wantTrailers", () => stream.sendTrailers(toHeaders(trailers)));
  if (trailers) stream.end();
  return hasRoom;
}

/** Uses `destroy`, because `close` would first end the body and make it look complete. */
export function reset(stream: Http2Stream): void {
  stream.destroy(Object.assign(new Error("cut"), { name: "AbortError", code: constants.NGHTTP2_CANCEL }));
}

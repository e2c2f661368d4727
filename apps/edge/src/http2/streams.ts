import { constants, type Http2Stream, type IncomingHttpHeaders } from "node:http2";
import { readTrailers } from "../http/heads.ts";
import { type Fields, NO_CHUNKS, NO_FIELDS } from "../http/message.ts";
import { toFields, toHeaders } from "./headers.ts";

/** Passes on a stream's body. Node also ends a stream that was reset, and that end is not passed on. */
export function readBody(
  stream: Http2Stream,
  length: number,
  sink: (chunks: Buffer[], trailers: Fields | undefined) => void,
): void {
  let trailers: Fields | undefined;
  let bytes = 0;
  stream.on("trailers", (headers: IncomingHttpHeaders) => (trailers = readTrailers(toFields(headers))));
  stream.on("data", (chunk: Buffer) => {
    bytes += chunk.length;
    sink([chunk], undefined);
  });
  stream.on("end", () => {
    const isWhole = length >= 0 ? bytes === length : trailers !== undefined || !stream.rstCode;
    if (isWhole) sink(NO_CHUNKS, trailers ?? NO_FIELDS);
  });
}

/** `waitsForTrailers` is the option that the stream was opened with. */
export function writeBody(
  stream: Http2Stream,
  chunks: Buffer[],
  trailers: Fields | undefined,
  waitsForTrailers: boolean,
): boolean {
  if (stream.destroyed || stream.writableEnded) return true;
  let hasRoom = true;
  for (const chunk of chunks) hasRoom = stream.write(chunk);
  if (trailers && waitsForTrailers) stream.once("wantTrailers", () => stream.sendTrailers(toHeaders(trailers)));
  if (trailers) stream.end();
  return hasRoom;
}

/** `close` would first end the body, which would then look complete. */
export function reset(stream: Http2Stream): void {
  stream.destroy(Object.assign(new Error("cut"), { name: "AbortError", code: constants.NGHTTP2_CANCEL }));
}

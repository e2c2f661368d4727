import type { OutgoingMessage } from "node:http";
import { type Fields, withoutFields } from "../http/message.ts";

/** node:http throws on a Trailer field in a message that it does not chunk. */
export const withoutTrailerField = (fields: Fields): Fields => withoutFields(fields, (name) => name === "trailer");

export function writeOutgoing(outgoing: OutgoingMessage, chunks: Buffer[], trailers: Fields | undefined): boolean {
  let hasRoom = true;
  for (const chunk of chunks) hasRoom = outgoing.write(chunk);
  if (trailers) {
    outgoing.addTrailers(trailers.flatMap((name, i): [string, string][] => (i % 2 ? [] : [[name, trailers[i + 1]!]])));
    outgoing.end();
  } else if (chunks.length === 0) outgoing.flushHeaders();
  return hasRoom;
}

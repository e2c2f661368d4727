// HTTP/1.1 as text. Heads are rebuilt from parsed fields, so that the peer cannot parse them differently.
import { type Fields, type Request, type Response, STREAMED } from "../http/message.ts";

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

export const lastChunk = (trailers: Fields): string => `0\r\n${lines(trailers)}\r\n`;

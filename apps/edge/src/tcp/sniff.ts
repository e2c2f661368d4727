import { METHODS } from "node:http";

/** `maybe` could still become a request line. */
export type SniffedProtocol = "http" | "http2" | "other" | "maybe";

const HTTP2_PREFACE = "PRI * HTTP/2.0\r\n";
const REQUEST_LINE = /^[\r\n]*[\w!#$%&'*+.^`|~-]+ +[^ \r\n]+ +HTTP\/1\./;
const PARTIAL_LINE = /^[\r\n]*([A-Z-]+) ([^ \r\n]*)(?: (?:H|HT|HTT|HTTP|HTTP\/|HTTP\/1)?)?$/;

/** Guesses the protocol from a client's first bytes. */
export function sniff(data: Buffer): SniffedProtocol {
  const text = data.toString("latin1");
  if (REQUEST_LINE.test(text)) return "http";
  if (text.startsWith(HTTP2_PREFACE)) return "http2";
  const [, method = "", url = ""] = PARTIAL_LINE.exec(text) ?? [];
  if (METHODS.includes(method)) return url.startsWith("/") ? "http" : "maybe";
  const word = text.replace(/^[\r\n]+/, "");
  return HTTP2_PREFACE.startsWith(text) || METHODS.some((name) => name.startsWith(word)) ? "maybe" : "other";
}

/** The edge would rewrite or refuse a request to a forward proxy, or one with a rare method. Those are tunnelled. */
export function sniffCall(data: Buffer): SniffedProtocol {
  const protocol = sniff(data);
  if (protocol !== "http") return protocol;
  const [, method = ""] = /^[\r\n]*(\S+) [/*]/.exec(data.toString("latin1", 0, 32)) ?? [];
  return METHODS.includes(method) ? "http" : "other";
}

/** A SETTINGS frame: a length that is a multiple of 6, the type 4, no flag, and stream 0. */
export const isHttp2Settings = (data: Buffer): boolean =>
  data.length >= 9 && data.readUIntBE(0, 3) % 6 === 0 && data[3] === 4 && data.readUIntBE(4, 5) === 0;

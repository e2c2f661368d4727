// HTTP/2 clients that behave in ways that node:http2 does not offer.
import { connect } from "node:net";
import { onTestFinished } from "vitest";

const [DATA, HEADERS, RST_STREAM, SETTINGS, WINDOW_UPDATE] = [0, 1, 3, 4, 8];
const [END_STREAM, END_HEADERS] = [1, 4];
const CANCEL = 8;
const uint32 = (value) => [value >>> 24, value >>> 16, value >>> 8, value];

const frame = (type, flags, id, payload) =>
  Buffer.from([...uint32(payload.length).slice(1), type, flags, ...uint32(id), ...payload]);

/** The path / on the host "a", mostly from HPACK's static table. */
const headOf = (method) => [method === "GET" ? 0x82 : 0x83, 0x86, 0x84, 0x01, 1, 0x61];

export const getFrame = (id) => frame(HEADERS, END_STREAM | END_HEADERS, id, headOf("GET"));
export const postFrame = (id) => frame(HEADERS, END_HEADERS, id, headOf("POST"));
export const dataFrame = (id, text, isLast = false) => frame(DATA, isLast ? END_STREAM : 0, id, Buffer.from(text));
export const resetFrame = (id, code = CANCEL) => frame(RST_STREAM, 0, id, uint32(code));
export const streamIds = (count, first = 1) => Array.from({ length: count }, (_, i) => first + 2 * i);

/** Sends the frames in one write, and discards what it gets. With the default `window` it accepts no part of a body. */
export function sendFrames(port, frames, window = 0) {
  const socket = connect(port, "127.0.0.1").on("error", () => {});
  onTestFinished(() => void socket.destroy());
  const preface = [Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), frame(SETTINGS, 0, 0, [0, 4, ...uint32(window)])];
  if (window > 0) preface.push(frame(WINDOW_UPDATE, 0, 0, uint32(window)));
  socket.resume().write(Buffer.concat([...preface, ...frames]));
  return socket;
}

export const slowReader = (port, requests) => sendFrames(port, streamIds(requests).map(getFrame));
export const rapidResets = (port, requests) =>
  sendFrames(
    port,
    streamIds(requests).flatMap((id) => [getFrame(id), resetFrame(id)]),
  );

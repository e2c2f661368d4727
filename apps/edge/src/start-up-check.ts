// Tries every part of Node that the edge uses and that is no public interface.
import { once } from "node:events";
import { METHODS } from "node:http";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { llhttpParsers } from "./http1/llhttp.ts";
import type { Parser, Parsers } from "./http1/parser.ts";
import { Writer } from "./http1/writer.ts";
import { acceptDirectly } from "./tcp/handles.ts";

const HEAD_BYTES = 256;
const TIMEOUT_MS = 10_000;

const post = "POST /a HTTP/1.1\r\n";
const ok = "HTTP/1.1 200 OK\r\n";
const chunked = "Transfer-Encoding: chunked\r\n";
const upgrade = "Connection: upgrade\r\nUpgrade: u\r\n\r\n";

/** Each is what is sent, and what must be read from it. */
const requests: [string, string][] = [
  [`${post}${chunked}\r\n1\r\nx\r\n0\r\nT: 1\r\n\r\n`, "POST /a 0 11 Transfer-Encoding chunked x T 1|"],
  ["PATCH /b HTTP/1.0\r\nContent-Length: 2\r\n\r\nx", "PATCH /b 0 10 Content-Length 2 x cut|"],
  [`${post}${upgrade}z`, "POST /a 0 11 Connection upgrade Upgrade u |z"],
  [`${post}Content-Length: 1\r\n${chunked}\r\n`, "refused"],
  [`${post}Content-Length: 1\r\nContent-Length: 2\r\n\r\n`, "refused"],
  [`${post}A: 1\nB: 2\r\n\r\n`, "refused"],
  [`${post}A : 1\r\n\r\n`, "refused"],
  [`${post}A: ${"x".repeat(HEAD_BYTES)}\r\n\r\n`, "refused"],
  ...METHODS.filter((name) => name !== "CONNECT").map((name): [string, string] => [
    `${name} / HTTP/1.1\r\n\r\n`,
    `${name} / 0 11 |`,
  ]),
];
const responses: [string, string][] = [
  ["HTTP/1.1 304 X\r\nContent-Length: 9\r\n\r\n", "GET  304 11 Content-Length 9 |"],
  [`${ok}${chunked}\r\n1\r\nx\r\n0\r\nT: 1\r\n\r\n`, "GET  200 11 Transfer-Encoding chunked x T 1|"],
  [`HTTP/1.1 101 X\r\n${upgrade}z`, "GET  101 11 Connection upgrade Upgrade u |z"],
  [`${ok}Content-Length: 1\r\nContent-Length: 2\r\n\r\n`, "refused"],
  [`${ok}Content-Length: -1\r\n\r\n`, "refused"],
];

function summary({ messages, rest }: Parser, error: string | undefined): string {
  const shown = messages.map(({ method, url, status, version, fields, chunks, trailers }) =>
    [method, url, status, version, ...fields, chunks.join(""), ...(trailers ?? ["cut"])].join(" "),
  );
  return error ? "refused" : [...shown, rest?.toString() ?? ""].join("|");
}

function readsRequest(parsers: Parsers, text: string, expected: string): boolean {
  const parser = parsers.forRequests(HEAD_BYTES);
  const data = Buffer.from(text);
  const error = parser.feed(data);
  data.fill(0);
  const read = summary(parser, error);
  parser.recycle();
  return read === expected;
}

function readsResponse(parsers: Parsers, text: string, expected: string): boolean {
  const parser = parsers.forResponses(HEAD_BYTES);
  parser.expectAnswerTo("GET");
  const read = summary(parser, parser.feedResponse(Buffer.from(text)));
  parser.close();
  return read === expected;
}

/** Accepts a connection, lets the parser read it, takes it back, and writes to it, all as the edge does. */
async function servesConnection(parsers: Parsers, signal: AbortSignal): Promise<boolean> {
  const server = createServer();
  const parser = parsers.forRequests(HEAD_BYTES);
  const sockets: Socket[] = [];
  const received = async (socket: Socket): Promise<string> => String(await once(socket, "data", { signal }));
  try {
    await once(server.listen(0, "127.0.0.1"), "listening", { signal });
    acceptDirectly(server);
    const client = connect((server.address() as AddressInfo).port, "127.0.0.1");
    sockets.push(client.on("error", (error) => server.emit("error", error)));
    const [socket] = (await once(
      server.on("error", () => {}),
      "connection",
      { signal },
    )) as [Socket];
    sockets.push(socket.on("error", () => {}));

    const [text, expected] = requests[2]!;
    parser.attach(socket, (error) => socket.emit("parsed", summary(parser, error)));
    client.write(text);
    const [parsed] = (await once(socket, "parsed", { signal })) as [string];
    parser.detach();
    client.write("detached");
    if (parsed !== expected || (await received(socket)) !== "detached") return false;

    new Writer(socket, true).write("written");
    return (await received(client)) === "written" && socket.remoteAddress === client.localAddress;
  } finally {
    for (const socket of sockets) socket.destroy();
    server.close();
    parser.recycle();
  }
}

export async function internalsWork(parsers = llhttpParsers, timeoutMs = TIMEOUT_MS): Promise<boolean> {
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(), timeoutMs);
  try {
    return (
      requests.every(([text, expected]) => readsRequest(parsers, text, expected)) &&
      responses.every(([text, expected]) => readsResponse(parsers, text, expected)) &&
      (await servesConnection(parsers, deadline.signal))
    );
  } catch {
    return false;
  } finally {
    clearTimeout(timer);
  }
}

// HTTP/1 parsing through the slower, public node:http, which reads from a stream that stands in for the socket.
// What node:http writes to that stream is discarded.
import { createServer, IncomingMessage, request, type Server, type ServerResponse } from "node:http";
import { Duplex } from "node:stream";
import { NO_CHUNKS, NO_FIELDS } from "../http/message.ts";
import type { Message, Parsers, RequestParser, ResponseParser } from "./parser.ts";

type Head = Pick<IncomingMessage, "httpVersionMajor" | "httpVersionMinor" | "headers" | "rawHeaders"> &
  Partial<Pick<IncomingMessage, "method" | "url" | "statusCode" | "statusMessage">>;

interface OpenMessage {
  message: Message;
  incoming: IncomingMessage;
  outgoing: ServerResponse | undefined;
}

const ignore = (): void => {};
const hasBody = ({ headers }: Head): boolean => "transfer-encoding" in headers || Number(headers["content-length"]) > 0;

/** Its limit is never reached, because node:http stops reading while its own writes are queued. */
const standIn = (): Duplex =>
  new Duplex({ read: ignore, write: (_chunk, _encoding, done) => done(), writableHighWaterMark: 2 ** 30 });

abstract class NodeParser {
  readonly messages: Message[] = [];
  inHead = false;
  rest: Buffer | undefined;
  protected stream = standIn();
  protected method = "";
  #open: OpenMessage[] = [];
  #error: string | undefined;
  #isAtEnd = false;

  feed(data: Buffer): string | undefined {
    // node:http does not tell when a head begins. None has begun if the last byte alone completes a message.
    this.#parse(data.subarray(0, -1));
    this.#isAtEnd = false;
    this.#parse(data.subarray(-1));
    this.inHead = !this.#isAtEnd && this.#open.length === 0 && !this.rest;
    return this.#error;
  }

  close(): void {
    this.stream.destroy();
  }

  onMessage(incoming: IncomingMessage, outgoing?: ServerResponse): void {
    const message = this.queue(incoming);
    // node:http drops what follows such a request in the same read, so no further request can be trusted.
    if (incoming instanceof IncomingRequest && incoming.asksForUpgrade) message.keepAlive = false;
    this.#open.push({ message, incoming: incoming.on("error", ignore), outgoing });
  }

  onUpgrade(head: Head, rest: Buffer): void {
    Object.assign(this.queue(head), { upgrade: true, trailers: NO_FIELDS });
    this.rest = Buffer.from(rest);
  }

  onError(code: string | undefined): void {
    this.#error ??= code ?? "HPE_INTERNAL";
  }

  protected queue(head: Head): Message {
    const version = head.httpVersionMajor * 10 + head.httpVersionMinor;
    const options = (head.headers.connection ?? "").toLowerCase().split(/\s*,\s*/);
    const message: Message = {
      method: head.method ?? this.method,
      url: head.url ?? "",
      status: head.statusCode ?? 0,
      reason: head.statusMessage ?? "",
      version,
      fields: head.rawHeaders.slice(),
      upgrade: false,
      keepAlive: version === 11 ? !options.includes("close") : options.includes("keep-alive"),
      chunks: NO_CHUNKS,
      trailers: undefined,
    };
    this.messages.push(message);
    return message;
  }

  protected collectBodies(): void {
    for (const { message, incoming, outgoing } of this.#open) {
      for (let chunk; (chunk = incoming.read() as Buffer | null);) message.chunks = [...message.chunks, chunk];
      if (!incoming.complete) continue;
      message.trailers = incoming.rawTrailers;
      this.#isAtEnd = true;
      // node:http keeps a request in memory until it has been answered.
      outgoing?.end();
    }
    this.#open = this.#open.filter(({ incoming }) => !incoming.complete);
  }

  #parse(data: Buffer): void {
    if (this.rest) this.rest = Buffer.concat([this.rest, data]);
    else if (data.length > 0 && !this.#error) this.stream.emit("data", data);
    this.collectBodies();
  }
}

/**
 * node:http does not parse the body of a request that asks for an upgrade, as a POST from Java's client does for h2c.
 * The edge never switches for such a request, so node:http is told that it asks for nothing.
 */
class IncomingRequest extends IncomingMessage {
  declare asksForUpgrade: boolean | null;

  get upgrade(): boolean {
    return this.asksForUpgrade === true && !hasBody(this);
  }

  set upgrade(asks: boolean | null) {
    this.asksForUpgrade = asks;
  }
}

const parserOf = new WeakMap<Duplex, NodeParser>();
const servers = new Map<number, Server>();

/** It never listens, so none of its timeouts runs. */
function serverFor(maxHeaderSize: number): Server {
  const known = servers.get(maxHeaderSize);
  if (known) return known;
  const onMessage = (incoming: IncomingMessage, outgoing: ServerResponse): void =>
    parserOf.get(incoming.socket)?.onMessage(incoming, outgoing);
  const onUpgrade = (incoming: IncomingMessage, _stream: Duplex, rest: Buffer): void =>
    parserOf.get(incoming.socket)?.onUpgrade(incoming, rest);
  const options = { maxHeaderSize, insecureHTTPParser: false, requireHostHeader: false };
  const server = createServer({ ...options, IncomingMessage: IncomingRequest })
    .on("request", onMessage)
    .on("checkContinue", onMessage)
    .on("checkExpectation", onMessage)
    .on("upgrade", onUpgrade)
    .on("connect", onUpgrade)
    .on("clientError", ({ code }: NodeJS.ErrnoException, stream) => parserOf.get(stream)?.onError(code));
  server.maxHeadersCount = 0;
  servers.set(maxHeaderSize, server);
  return server;
}

class NodeRequestParser extends NodeParser implements RequestParser {
  readonly attach = ignore;
  readonly detach = ignore;

  constructor(maxHeadBytes: number) {
    super();
    parserOf.set(this.stream, this);
    serverFor(maxHeadBytes).emit("connection", this.stream);
  }

  recycle(): void {
    this.close();
  }
}

class NodeResponseParser extends NodeParser implements ResponseParser {
  readonly #maxHeaderSize: number;

  constructor(maxHeadBytes: number) {
    super();
    this.#maxHeaderSize = maxHeadBytes;
  }

  expectAnswerTo(method: string): void {
    const stream = (this.stream = standIn());
    this.method = method;
    const outgoing = request({
      method: method === "HEAD" ? "HEAD" : "GET",
      createConnection: () => stream,
      maxHeaderSize: this.#maxHeaderSize,
      insecureHTTPParser: false,
    });
    outgoing.maxHeadersCount = 0;
    outgoing
      .on("response", (incoming) => this.onMessage(incoming))
      .on("information", (head) => (this.queue(head).trailers = NO_FIELDS))
      .on("upgrade", (head, _stream, rest) => this.onUpgrade(head, rest))
      .on("error", ({ code }: NodeJS.ErrnoException) => stream === this.stream && this.onError(code))
      .end();
  }

  feedResponse(data: Buffer): string | undefined {
    return this.feed(data);
  }

  finish(): void {
    this.stream.emit("end");
    this.collectBodies();
  }
}

export const nodeHttpParsers: Parsers = {
  usesInternals: false,
  forRequests: (maxHeadBytes) => new NodeRequestParser(maxHeadBytes),
  forResponses: (maxHeadBytes) => new NodeResponseParser(maxHeadBytes),
};

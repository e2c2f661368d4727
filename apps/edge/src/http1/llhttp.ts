// The only file that touches Node's own llhttp. It gets Node's security fixes, but it is no public
// interface, so `llhttpWorks` tries it at start-up.
import { createRequire } from "node:module";
import type { Socket } from "node:net";
import { hasNoBody } from "../http/heads.ts";
import { type Fields, fieldValue, NO_CHUNKS, NO_FIELDS } from "../http/message.ts";
import type { Message, Parsers, RequestParser, ResponseParser } from "./parser.ts";
import { copyOf } from "./spare-buffer.ts";

interface NativeParser {
  [callback: number]: unknown;
  initialize(type: number, resource: object, maxHeadBytes: number, leniency: number): void;
  execute(data: Buffer): number | NodeJS.ErrnoException;
  finish(): NodeJS.ErrnoException | undefined;
  close(): void;
  consume?(handle: object): void;
  unconsume(): void;
  getCurrentBuffer(): Buffer;
}

type Constant =
  | "REQUEST"
  | "RESPONSE"
  | `kOn${"MessageBegin" | "Headers" | "HeadersComplete" | "Body" | "MessageComplete" | "Execute"}`;

interface Binding {
  HTTPParser: (new () => NativeParser) & Record<Constant, number>;
  methods: string[];
}

function loadBinding(): Binding | undefined {
  try {
    return createRequire(import.meta.url)("_http_common") as Binding;
  } catch {
    return undefined;
  }
}

const binding = loadBinding();
const STRICT = 0;
const SKIP_BODY = 1;
const MAX_SPARE = 256;
const LARGE_READ_BYTES = 16 * 1024;

class Llhttp implements RequestParser, ResponseParser {
  static readonly #spare: Llhttp[] = [];
  readonly messages: Message[] = [];
  inHead = false;
  rest: Buffer | undefined;
  #method = "";
  readonly #native: NativeParser;
  readonly #type: number;
  #maxHeadBytes: number;
  #current: Message | undefined;
  #earlyFields = NO_FIELDS;
  #earlyUrl = "";
  #switched = false;
  #bodyBytes = 0;
  /** The remaining bytes of a body that `feedResponse` passes on without llhttp. */
  #bytesToBypass = 0;
  #onRead: ((error: string | undefined) => void) | undefined;

  constructor(kind: "request" | "response", maxHeadBytes: number) {
    const { HTTPParser } = binding!;
    this.#type = kind === "request" ? HTTPParser.REQUEST : HTTPParser.RESPONSE;
    this.#maxHeadBytes = maxHeadBytes;
    const native = (this.#native = new HTTPParser());
    native[HTTPParser.kOnMessageBegin] = this.#onBegin.bind(this);
    native[HTTPParser.kOnHeaders] = this.#onFields.bind(this);
    native[HTTPParser.kOnHeadersComplete] = this.#onHead.bind(this);
    native[HTTPParser.kOnBody] = this.#onBody.bind(this);
    native[HTTPParser.kOnMessageComplete] = this.#onComplete.bind(this);
    native[HTTPParser.kOnExecute] = this.#onExecute.bind(this);
    this.reset();
  }

  /** Creating a parser costs more than parsing a request, so parsers are pooled. */
  static forRequests(maxHeadBytes: number): Llhttp {
    const spare = Llhttp.#spare.pop();
    if (!spare) return new Llhttp("request", maxHeadBytes);
    spare.#maxHeadBytes = maxHeadBytes;
    spare.reset();
    return spare;
  }

  recycle(): void {
    this.detach();
    this.messages.length = 0;
    this.rest = this.#current = undefined;
    if (Llhttp.#spare.length < MAX_SPARE) Llhttp.#spare.push(this);
    else this.close();
  }

  reset(): void {
    this.#native.initialize(this.#type, {}, this.#maxHeadBytes, STRICT);
    this.#takeEarlyFields();
    this.#switched = this.inHead = false;
    this.rest = this.#current = undefined;
  }

  expectAnswerTo(method: string): void {
    this.#method = method;
  }

  feed(data: Buffer): string | undefined {
    return this.#errorOf(this.#native.execute(data), data);
  }

  /** As `feed`, but a large body of known length is only counted: llhttp would copy each piece into fresh memory. */
  feedResponse(data: Buffer): string | undefined {
    if (this.#bytesToBypass === 0) {
      if (data.length < LARGE_READ_BYTES) return this.feed(data);
      const headEnd = this.#current ? -1 : data.indexOf("\r\n\r\n", 0, "latin1");
      if (headEnd >= 0) {
        const error = this.feed(data.subarray(0, headEnd + 4));
        data = data.subarray(headEnd + 4);
        if (this.rest) this.rest = Buffer.concat([this.rest, data]);
        if (error !== undefined || this.rest || data.length === 0) return error;
      }
      const length = this.#current && fieldValue(this.#current.fields, "content-length");
      if (length === undefined) return this.feed(data);
      this.#bytesToBypass = Number(length) - this.#bodyBytes;
    }
    const body = data.subarray(0, this.#bytesToBypass);
    this.#onBody(copyOf(body));
    this.#bytesToBypass -= body.length;
    if (this.#bytesToBypass > 0) return undefined;
    this.#onComplete();
    this.reset();
    return body.length < data.length ? this.feed(data.subarray(body.length)) : undefined;
  }

  /**
   * Lets llhttp read the socket directly, as node:http does, which saves a buffer and an event for each read.
   * `onRead` gets what `feed` would return. Until `detach`, no `data` is emitted and `pause` does nothing.
   */
  attach(socket: Socket, onRead: (error: string | undefined) => void): void {
    if (this.#onRead || !this.#native.consume || socket.destroyed || socket.readableLength > 0) return;
    const handle = Reflect.get(socket, "_handle") as { isStreamBase?: boolean } | null;
    if (!handle?.isStreamBase) return;
    this.#onRead = onRead;
    this.#native.consume(handle);
  }

  detach(): void {
    if (this.#onRead) this.#native.unconsume();
    this.#onRead = undefined;
  }

  finish(): void {
    this.#native.finish();
  }

  close(): void {
    this.#native.close();
  }

  #errorOf(parsed: number | NodeJS.ErrnoException, data: Buffer | undefined): string | undefined {
    if (typeof parsed !== "number") return parsed.code ?? "HPE_INTERNAL";
    if (!this.#switched && !this.#current?.upgrade) return undefined;
    const rest = (data ?? this.#native.getCurrentBuffer()).subarray(parsed);
    if (this.#switched) this.rest = Buffer.from(rest);
    // In a message with an Upgrade header, Node stops parsing at an error without reporting it.
    return this.#switched || rest.length === 0 ? undefined : "HPE_INVALID_UPGRADE";
  }

  #onExecute(parsed: number | NodeJS.ErrnoException): void {
    this.#onRead?.(this.#errorOf(parsed, undefined));
  }

  #onBegin(): void {
    this.inHead = true;
  }

  /** Node calls this for trailers, for a head with many fields, and for every later head on the same parser. */
  #onFields(fields: Fields, url: string): void {
    this.#earlyFields = this.#earlyFields.concat(fields);
    this.#earlyUrl += url;
  }

  #takeEarlyFields(): Fields {
    const fields = this.#earlyFields;
    this.#earlyFields = NO_FIELDS;
    this.#earlyUrl = "";
    return fields;
  }

  #onHead(
    major: number,
    minor: number,
    fields: Fields | undefined,
    method: number | undefined,
    url: string | undefined,
    status: number | undefined,
    reason: string | undefined,
    upgrade: boolean,
    keepAlive: boolean,
  ): number {
    this.inHead = false;
    this.#bodyBytes = 0;
    this.#current = {
      method: method === undefined ? this.#method : (binding!.methods[method] ?? ""),
      url: url ?? this.#earlyUrl,
      status: status ?? 0,
      reason: reason ?? "",
      version: major * 10 + minor,
      fields: fields ?? this.#takeEarlyFields(),
      upgrade,
      keepAlive,
      chunks: NO_CHUNKS,
      trailers: undefined,
    };
    this.messages.push(this.#current);
    return status !== undefined && hasNoBody(this.#method, status) ? SKIP_BODY : 0;
  }

  #onBody(chunk: Buffer): void {
    const message = this.#current!;
    this.#bodyBytes += chunk.length;
    if (message.chunks === NO_CHUNKS) message.chunks = [chunk];
    else message.chunks.push(chunk);
  }

  #onComplete(): void {
    const message = this.#current!;
    message.trailers = this.#takeEarlyFields();
    this.#switched = message.upgrade;
    this.#current = undefined;
  }
}

export const llhttpParsers: Parsers = {
  forRequests: (maxHeadBytes) => Llhttp.forRequests(maxHeadBytes),
  forResponses: (maxHeadBytes) => new Llhttp("response", maxHeadBytes),
};

function parseOnce(kind: "request" | "response", text: string): string {
  const parser = new Llhttp(kind, 256);
  const data = Buffer.from(text);
  const error = parser.feed(data);
  data.fill(0);
  parser.close();
  const shown = parser.messages.map(({ method, url, status, version, fields, chunks, trailers }) =>
    [method, url, status, version, ...fields, chunks.join(""), ...(trailers ?? ["cut"])].join(" "),
  );
  return error ? "refused" : [...shown, parser.rest?.toString() ?? ""].join("|");
}

const post = "POST /a HTTP/1.1\r\n";
const chunked = "Transfer-Encoding: chunked\r\n";
const samples: ["request" | "response", string, string][] = [
  ["request", `${post}${chunked}\r\n1\r\nx\r\n0\r\nT: 1\r\n\r\n`, "POST /a 0 11 Transfer-Encoding chunked x T 1|"],
  ["request", "PATCH /b HTTP/1.0\r\nContent-Length: 2\r\n\r\nx", "PATCH /b 0 10 Content-Length 2 x cut|"],
  ["request", `${post}Connection: upgrade\r\nUpgrade: u\r\n\r\nz`, "POST /a 0 11 Connection upgrade Upgrade u |z"],
  ["response", "HTTP/1.1 304 X\r\nContent-Length: 9\r\n\r\n", "  304 11 Content-Length 9 |"],
  ["request", `${post}Content-Length: 1\r\n${chunked}\r\n`, "refused"],
  ["request", `${post}Content-Length: 1\r\nContent-Length: 2\r\n\r\n`, "refused"],
  ["request", `${post}A: 1\nB: 2\r\n\r\n`, "refused"],
  ["request", `${post}A : 1\r\n\r\n`, "refused"],
  ["request", `${post}A: ${"x".repeat(300)}\r\n\r\n`, "refused"],
];

export function llhttpWorks(): boolean {
  try {
    return samples.every(([kind, text, expected]) => parseOnce(kind, text) === expected);
  } catch {
    return false;
  }
}

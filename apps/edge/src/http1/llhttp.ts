// The only file that touches Node's own llhttp. It gets Node's security fixes, but it is no public
// interface, so `internalsWork` tries it at start-up.
import { METHODS } from "node:http";
import { createRequire } from "node:module";
import type { Socket } from "node:net";
import { type Fields, NO_CHUNKS, NO_FIELDS } from "../http/message.ts";
import { handleOf } from "../tcp/handles.ts";
import type { Message, Parsers, RequestParser } from "./parser.ts";
import { type HeadParser, ResponseReader } from "./response-reader.ts";

interface NativeParser {
  [callback: number]: unknown;
  initialize(type: number, resource: object, maxHeadBytes: number, leniency: number): void;
  execute(data: Buffer): number | NodeJS.ErrnoException;
  close(): void;
  consume(handle: object): void;
  unconsume(): void;
  getCurrentBuffer(): Buffer;
}

type Constant =
  | "REQUEST"
  | "RESPONSE"
  | `kOn${"MessageBegin" | "Headers" | "HeadersComplete" | "Body" | "MessageComplete" | "Execute"}`;

interface Binding {
  HTTPParser: (new () => NativeParser) & Record<Constant, number>;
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

let methods: string[] | undefined;

/** llhttp reports a method as a number. The list that Node exports has QUERY at another index, so llhttp is asked. */
function learnMethods(): string[] {
  const { HTTPParser } = binding!;
  const byNumber: string[] = [];
  const native = new HTTPParser();
  for (const name of METHODS) {
    native.initialize(HTTPParser.REQUEST, {}, 0, STRICT);
    native[HTTPParser.kOnHeadersComplete] = (_major: number, _minor: number, _fields: Fields, method: number) => {
      byNumber[method] = name;
      return 0;
    };
    native.execute(Buffer.from(`${name} ${name === "CONNECT" ? "a:1" : "/"} HTTP/1.1\r\n\r\n`));
  }
  native.close();
  return byNumber;
}

/** Parses whole requests, or only the heads of responses. */
class Llhttp implements RequestParser, HeadParser {
  static readonly #spare: Llhttp[] = [];
  readonly messages: Message[] = [];
  inHead = false;
  rest: Buffer | undefined;
  readonly #native: NativeParser;
  readonly #type: number;
  #maxHeadBytes: number;
  #current: Message | undefined;
  #earlyFields = NO_FIELDS;
  #earlyUrl = "";
  #switched = false;

  #onRead: ((error: string | undefined) => void) | undefined;

  constructor(kind: "request" | "response", maxHeadBytes: number) {
    const { HTTPParser } = binding!;
    this.#type = kind === "request" ? HTTPParser.REQUEST : HTTPParser.RESPONSE;
    this.#maxHeadBytes = maxHeadBytes;
    const native = (this.#native = new HTTPParser());
    native[HTTPParser.kOnHeaders] = this.#onFields.bind(this);
    native[HTTPParser.kOnHeadersComplete] = this.#onHead.bind(this);
    if (kind === "request") {
      methods ??= learnMethods();
      native[HTTPParser.kOnMessageBegin] = this.#onBegin.bind(this);
      native[HTTPParser.kOnBody] = this.#onBody.bind(this);
      native[HTTPParser.kOnMessageComplete] = this.#onComplete.bind(this);
      native[HTTPParser.kOnExecute] = this.#onExecute.bind(this);
    }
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

  feed(data: Buffer): string | undefined {
    return this.#errorOf(this.#native.execute(data), data);
  }

  /**
   * Lets llhttp read the socket directly, as node:http does, which saves a buffer and an event for each read.
   * `onRead` gets what `feed` would return. Until `detach`, no `data` is emitted and `pause` does nothing.
   */
  attach(socket: Socket, onRead: (error: string | undefined) => void): void {
    if (this.#onRead || socket.destroyed || socket.readableLength > 0) return;
    const handle = handleOf(socket);
    if (!handle?.isStreamBase) return;
    this.#onRead = onRead;
    this.#native.consume(handle);
  }

  detach(): void {
    if (this.#onRead) this.#native.unconsume();
    this.#onRead = undefined;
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
    this.#current = {
      method: method === undefined ? "" : (methods![method] ?? ""),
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
    return status === undefined ? 0 : SKIP_BODY;
  }

  #onBody(chunk: Buffer): void {
    const message = this.#current!;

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
  usesInternals: true,
  forRequests: (maxHeadBytes) => Llhttp.forRequests(maxHeadBytes),
  forResponses: (maxHeadBytes) => new ResponseReader(new Llhttp("response", maxHeadBytes)),
};

import type { Transform } from "node:stream";
import zlib from "node:zlib";
import type { Encoding, MiddlewareOf } from "@baton/core";
import Negotiator from "negotiator";
import {
  byteLength,
  type Client,
  type Fields,
  fieldValue,
  NO_BODY,
  NO_CHUNKS,
  type Response,
  STREAMED,
  withoutFields,
} from "../http/message.ts";
import { listedIn, withVary } from "./fields.ts";
import { Layer, type Pipeline, type Stage } from "./pipeline.ts";

const MIN_BYTES = 1024;
/** Each takes up to about a megabyte. Further answers are sent as they are. */
export const MAX_COMPRESSORS = 128;
const WINDOW_BITS = 17;
const TEXT =
  /^text\/|[/+](?:json|xml)$|^application\/(?:(?:x-)?(?:javascript|ndjson|yaml)|wasm)$|^font\/[ot]tf$|^image\/(?:x-icon|vnd\.microsoft\.icon|bmp)$/;
/** These describe the bytes as the task sent them. */
const OUTDATED = /^(?:content-(?:length|md5|digest)|repr-digest|digest|accept-ranges)$/;

/** Node has zstd from 22.15, and the types are those of Node 20. */
const { createZstdCompress } = zlib as { createZstdCompress?: (options: object) => Transform };
const constants: Record<string, number> = { ...zlib.constants };

/** The levels favour speed. Each flushes after every write, so that a streamed answer is not delayed. */
const compressors: Record<Encoding, (() => Transform) | undefined> = {
  zstd:
    createZstdCompress &&
    (() =>
      createZstdCompress({ flush: constants.ZSTD_e_flush, params: { [constants.ZSTD_c_windowLog!]: WINDOW_BITS } })),
  br: () =>
    zlib.createBrotliCompress({
      flush: zlib.constants.BROTLI_OPERATION_FLUSH,
      params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 4, [zlib.constants.BROTLI_PARAM_LGWIN]: WINDOW_BITS },
    }),
  gzip: () => zlib.createGzip({ flush: zlib.constants.Z_SYNC_FLUSH, level: 5 }),
};

let compressorsInUse = 0;

const forbidsTransform = (fields: Fields): boolean => listedIn(fields, "cache-control").includes("no-transform");

/** A strong ETag promises the same bytes. */
const withWeakEtag = (fields: Fields): Fields =>
  fields.map((text, i) =>
    i % 2 === 1 && text.startsWith('"') && fields[i - 1]!.toLowerCase() === "etag" ? `W/${text}` : text,
  );

interface Settings {
  offered: string[];
  minBytes: number;
  isWanted(type: string): boolean;
}

class CompressLayer extends Layer {
  readonly #pipeline: Pipeline;
  readonly #settings: Settings;
  /** As they came, since a later stage may change them. */
  readonly #requestFields: Fields;
  /** Kept until the first `send`, which may show that the body is small. */
  #response: Response | undefined;
  #compressor: Transform | undefined;
  #trailers: Fields | undefined;
  #hasRoom = true;

  constructor(outer: Client, pipeline: Pipeline, settings: Settings) {
    super(outer);
    this.#pipeline = pipeline;
    this.#settings = settings;
    this.#requestFields = pipeline.request.fields;
  }

  override get borrowsChunks(): boolean {
    return false;
  }

  override respond(response: Response): void {
    this.#response = response;
  }

  /** The task is paused after each part, and resumed once that is compressed and the client has room. */
  override send(chunks: Buffer[], trailers: Fields | undefined): boolean {
    const response = this.#response;
    this.#response = undefined;
    if (response) this.#begin(response, trailers ? byteLength(chunks) : response.length);
    const compressor = this.#compressor;
    if (!compressor) return this.outer.send(chunks, trailers);
    if (response) this.outer.send(NO_CHUNKS, undefined);
    if (!trailers && this.#pipeline.exchange.isEnded) {
      // An error page has replaced this answer, so the rest of it will never come.
      compressor.destroy();
      return true;
    }
    const data = chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks);
    this.#trailers = trailers;
    if (trailers) compressor.end(data);
    else if (data.length === 0) return true;
    else
      compressor.write(data, () => this.#hasRoom && compressor.writableLength === 0 && this.#pipeline.onClientDrain());
    return false;
  }

  #begin(response: Response, bytes: number): void {
    const { status, length, isStream, fields } = response;
    if (status === 304) {
      // The client's copy may be a compressed one, whose ETag was weakened.
      const isWeak = fieldValue(this.#requestFields, "if-none-match")?.includes(`W/${fieldValue(fields, "etag")}`);
      return this.outer.respond({
        ...response,
        fields: withVary(isWeak ? withWeakEtag(fields) : fields, "Accept-Encoding"),
      });
    }
    const type = (fieldValue(fields, "content-type") ?? "").split(";", 1)[0]!.trim().toLowerCase();
    const isEncoded = fieldValue(fields, "content-encoding") !== undefined;
    if (isStream || isEncoded || !this.#settings.isWanted(type) || forbidsTransform(fields))
      return this.outer.respond(response);

    const varied = withVary(fields, "Accept-Encoding");
    const isPart = status === 206 || fieldValue(fields, "content-range") !== undefined;
    const isSmall = length === NO_BODY || (bytes !== STREAMED && bytes < Math.max(this.#settings.minBytes, 1));
    const encoding = isPart || isSmall || compressorsInUse >= MAX_COMPRESSORS ? undefined : this.#negotiate();
    if (!encoding) return this.outer.respond({ ...response, fields: varied });
    const kept = withWeakEtag(withoutFields(varied, (name) => OUTDATED.test(name)));
    this.outer.respond({ ...response, length: STREAMED, fields: [...kept, "Content-Encoding", encoding] });
    this.#start(encoding);
  }

  #negotiate(): Encoding | undefined {
    if (forbidsTransform(this.#requestFields)) return undefined;
    const { offered } = this.#settings;
    const headers = { "accept-encoding": listedIn(this.#requestFields, "accept-encoding").join() };
    // Its types lack the second parameter.
    const negotiator: { encoding(available: string[], options: { preferred: string[] }): string | undefined } =
      new Negotiator({ headers });
    const chosen = negotiator.encoding([...offered, "identity"], { preferred: offered });
    return chosen === "identity" ? undefined : (chosen as Encoding | undefined);
  }

  #start(encoding: Encoding): void {
    const compressor = (this.#compressor = compressors[encoding]!());
    compressorsInUse++;
    compressor
      .on("data", (chunk: Buffer) => !compressor.destroyed && (this.#hasRoom = this.outer.send([chunk], undefined)))
      .on("end", () => this.outer.send(NO_CHUNKS, this.#trailers))
      .on("error", () => this.#pipeline.abort())
      .on("close", () => compressorsInUse--);
    this.#pipeline.whenAbandoned(() => compressor.removeAllListeners("end").destroy());
  }
}

export function compressStage(spec: MiddlewareOf<"compress">): Stage {
  const { encodings = Object.keys(compressors) as Encoding[], minBytes = MIN_BYTES, types, excludedTypes } = spec;
  const settings: Settings = {
    offered: encodings.filter((encoding) => compressors[encoding]),
    minBytes,
    // A handler that names no type nearly always writes text.
    isWanted: (type) =>
      (types ? types.includes(type) : type === "" || TEXT.test(type)) && !excludedTypes?.includes(type),
  };
  return (pipeline) => {
    pipeline.addLayer((outer) => new CompressLayer(outer, pipeline, settings));
    pipeline.next();
  };
}

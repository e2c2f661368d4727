import { STATUS_CODES } from "node:http";
import type { MiddlewareOf, StatusRange } from "@baton/core";
import {
  type Client,
  type Fields,
  fieldValue,
  NO_BODY,
  NO_CHUNKS,
  NO_FIELDS,
  type Response,
  withoutFields,
} from "../http/message.ts";
import { Layer, type Pipeline, type Stage } from "./pipeline.ts";
import { urlOf } from "./redirects.ts";
import type { Call, Reply } from "./subrequest.ts";

const TIMEOUT_MS = 5000;
const FOR_PROGRAMS = /^application\/(?:grpc|(?:[\w.-]+\+)?json)/i;
/** These describe a body. The replaced answer's other headers, such as Retry-After, still apply. */
const DESCRIBES_BODY =
  /^(?:content-(?!security-policy).*|etag|last-modified|accept-ranges|repr-digest|digest|trailer)$/;
/** A browser must not keep a page that stands for an error. */
const CACHING = /^(?:etag|last-modified|accept-ranges|expires|cache-control)$/;

export type Page = Pick<Reply, "fields" | "body">;

interface Pages {
  statuses: StatusRange[];
  replaces(response: Response): boolean;
  /** Gives undefined if the page cannot be had. */
  fetch(status: number, originalStatus: number, onPage: (page: Page | undefined) => void): void;
}

export const pageOf = (body: Buffer, type: string): Page => ({
  fields: ["Content-Type", `${type}; charset=utf-8`],
  body,
});

export const covers = (statuses: StatusRange[], status: number): boolean =>
  statuses.some(({ from, to }) => from <= status && status <= to);

class PageLayer extends Layer {
  readonly #pipeline: Pipeline;
  readonly #pages: Pages;
  #replaced: Response | undefined;
  #hasBegun = false;

  constructor(outer: Client, pipeline: Pipeline, pages: Pages) {
    super(outer);
    this.#pipeline = pipeline;
    this.#pages = pages;
  }

  override respond(response: Response): void {
    if (covers(this.#pages.statuses, response.status) && this.#pages.replaces(response)) this.#replaced = response;
    else this.outer.respond(response);
  }

  override send(chunks: Buffer[], trailers: Fields | undefined): boolean {
    const replaced = this.#replaced;
    if (!replaced) return this.outer.send(chunks, trailers);
    // A compressor between this layer and the task may still pass on parts of the replaced body.
    if (this.#hasBegun) return true;
    this.#hasBegun = true;
    this.#pipeline.exchange.dropAnswer();
    const { statuses } = this.#pages;
    const rewrite = statuses.find((range) => range.becomes !== undefined && covers([range], replaced.status));
    const status = rewrite?.becomes ?? replaced.status;
    this.#pages.fetch(status, replaced.status, (page) => {
      const plain = pageOf(Buffer.from(`${STATUS_CODES[replaced.status] ?? "Error"}\n`), "text/plain");
      this.#answer(replaced, page ? status : replaced.status, page ?? plain);
    });
    return true;
  }

  #answer(replaced: Response, status: number, { fields, body }: Page): void {
    const own = withoutFields(fields, (name) => CACHING.test(name));
    const kept = withoutFields(
      replaced.fields,
      (name) =>
        DESCRIBES_BODY.test(name) ||
        CACHING.test(name) ||
        (name !== "set-cookie" && fieldValue(own, name) !== undefined),
    );
    const isHead = this.#pipeline.request.method === "HEAD";
    this.outer.respond({
      status,
      reason: STATUS_CODES[status] ?? "",
      fields: [...kept, ...own, "Cache-Control", "no-store", "Content-Length", `${body.length}`],
      length: isHead ? NO_BODY : body.length,
      isStream: false,
      isOwn: true,
    });
    this.outer.send(isHead ? NO_CHUNKS : [body], NO_FIELDS);
  }
}

const pagesStage =
  (pagesFor: (pipeline: Pipeline) => Pages): Stage =>
  (pipeline) => {
    pipeline.addLayer((outer) => new PageLayer(outer, pipeline, pagesFor(pipeline)));
    pipeline.next();
  };

/** `body` is undefined if the file cannot be read. A task's errors in JSON or gRPC are left for its API's clients. */
export function errorFileStage({ statuses, type }: MiddlewareOf<"error-file">, body: Buffer | undefined): Stage {
  const pages: Pages = {
    statuses,
    replaces: ({ isOwn, fields }) =>
      body !== undefined && (isOwn === true || !FOR_PROGRAMS.test(fieldValue(fields, "content-type") ?? "")),
    fetch: (_status, _originalStatus, onPage) => onPage(pageOf(body!, type)),
  };
  return pagesStage(() => pages);
}

export const errorServiceStage = ({ statuses, address }: MiddlewareOf<"error-service">, call: Call): Stage =>
  pagesStage((pipeline) => {
    const { host, fields } = pipeline.request;
    const original = urlOf(pipeline.request, pipeline.peer);
    return {
      statuses,
      replaces: () => true,
      fetch(status, originalStatus, onPage) {
        const values = { status, originalStatus, url: encodeURIComponent(original) };
        const url = address.path.replace(
          /\{(status|originalStatus|url)\}/g,
          (_all, key: keyof typeof values) => `${values[key]}`,
        );
        call(pipeline, { method: "GET", url, host, fields, timeoutMs: TIMEOUT_MS, waitsForTask: false }, onPage);
      },
    };
  });

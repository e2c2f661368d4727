import type { Socket } from "node:net";
import type { Exchange } from "../http/exchange.ts";
import {
  byteLength,
  type Client,
  type ClientListener,
  type Fields,
  type Peer,
  type Rejection,
  type Request,
  type Response,
} from "../http/message.ts";

/** Either answers the request through `pipeline.exchange`, or calls `pipeline.next`. It may do so later. */
export type Stage = (pipeline: Pipeline) => void;

/** Passes an answer on to the client unchanged. A subclass overrides what it changes. */
export class Layer implements Client {
  readonly peer: Peer;
  protected outer: Client;

  constructor(outer: Client) {
    this.peer = outer.peer;
    this.outer = outer;
  }

  get borrowsChunks(): boolean {
    return this.outer.borrowsChunks === true;
  }

  pause(): void {
    this.outer.pause();
  }

  resume(): void {
    this.outer.resume();
  }

  sendInterim(response: Response): void {
    this.outer.sendInterim(response);
  }

  respond(response: Response): void {
    this.outer.respond(response);
  }

  send(chunks: Buffer[], trailers: Fields | undefined): boolean {
    return this.outer.send(chunks, trailers);
  }

  switchProtocols(response: Response): Socket {
    return this.outer.switchProtocols(response);
  }

  abort(): void {
    this.outer.abort();
  }
}

class FieldsLayer extends Layer {
  readonly #edit: (fields: Fields) => Fields;

  constructor(outer: Client, edit: (fields: Fields) => Fields) {
    super(outer);
    this.#edit = edit;
  }

  override respond(response: Response): void {
    this.outer.respond({ ...response, fields: this.#edit(response.fields) });
  }

  override switchProtocols(response: Response): Socket {
    return this.outer.switchProtocols({ ...response, fields: this.#edit(response.fields) });
  }
}

/**
 * Takes one request through its route's stages. It stands between the client and the exchange, so a request whose route
 * has no middleware needs none. An answer passes only the layers of the stages that the request has reached.
 */
export class Pipeline extends Layer implements ClientListener {
  readonly request: Request;
  exchange!: Exchange;
  readonly #stages: Stage[];
  #position = 0;
  #bodyBytes: number;
  #maxBodyBytes = Infinity;
  #isAbandoned = false;
  readonly #cleanUps: (() => void)[] = [];

  /** `chunks` are the part of the body that came with the head. */
  constructor(client: Client, request: Request, chunks: Buffer[], stages: Stage[]) {
    super(client);
    this.request = request;
    this.#stages = stages;
    this.#bodyBytes = byteLength(chunks);
  }

  next(): void {
    if (!this.#isAbandoned && !this.exchange.isEnded) this.#stages[this.#position++]!(this);
  }

  addLayer(make: (outer: Client) => Layer): void {
    if (!this.exchange.isEnded) this.outer = make(this.outer);
  }

  editAnswer(edit: (fields: Fields) => Fields): void {
    this.addLayer((outer) => new FieldsLayer(outer, edit));
  }

  /** `cleanUp` is called if the client leaves, or its answer is cut. Nothing may be sent to it after that. */
  whenAbandoned(cleanUp: () => void): void {
    this.#cleanUps.push(cleanUp);
  }

  limitBody(bytes: number): void {
    this.#maxBodyBytes = Math.min(this.#maxBodyBytes, bytes);
    if (Math.max(this.request.length, this.#bodyBytes) > bytes) this.exchange.cancel("body-too-large");
  }

  override abort(): void {
    this.#abandon();
    this.outer.abort();
  }

  onRequestBody(chunks: Buffer[], trailers: Fields | undefined): void {
    this.#bodyBytes += byteLength(chunks);
    if (this.#bodyBytes > this.#maxBodyBytes) this.exchange.cancel("body-too-large");
    else this.exchange.onRequestBody(chunks, trailers);
  }

  onClientDrain(): void {
    this.exchange.onClientDrain();
  }

  onClientGone(rejection?: Rejection): void {
    this.#abandon();
    this.exchange.onClientGone(rejection);
  }

  #abandon(): void {
    this.#isAbandoned = true;
    for (const cleanUp of this.#cleanUps.splice(0)) cleanUp();
  }
}

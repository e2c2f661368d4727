import type { Socket } from "node:net";
import type { TrafficCounts } from "@baton/core";
import { countRequest } from "@baton/core/edge";
import type { Pool, CanaryPreference } from "../balancing/pool.ts";
import type { Backend, InFlightItem } from "../balancing/backend.ts";
import type { Traffic, Attempt } from "../balancing/traffic.ts";
import type { Refusal, Holdable } from "../balancing/hold-queue.ts";
import type { Context } from "../context.ts";
import { Tunnel } from "../tcp/tunnel.ts";
import { type Answer, answerTo, type Problem, sendAnswer } from "./answers.ts";
import {
  byteLength,
  type Client,
  type ClientListener,
  type Failure,
  type Fields,
  fieldValue,
  httpDate,
  NO_CHUNKS,
  type Rejection,
  type Request,
  type Response,
  type Upstream,
  type UpstreamListener,
} from "./message.ts";
import { pinFields, pinnedBackend } from "./sticky.ts";

/** How much of a request body is buffered, both while waiting for a task and for a retry. */
const MAX_BUFFERED_BYTES = 64 * 1024;
/** More chunks than this are merged, because each Buffer costs hundreds of bytes however small it is. */
const MAX_BUFFERED_CHUNKS = 32;
/** Limits retries, so that a request that crashes its task cannot crash all of them. */
const MAX_SENDS = 3;
const IDEMPOTENT = new Set(["GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE", "QUERY"]);

export interface Destination {
  pool: Pool;
  protocol: "http" | "h2c";
  stickyCookie?: string | undefined;
  /** Set for a call between services. */
  findLink?: () => { caller: string; counts: TrafficCounts } | undefined;
}

/** One request and its answer, including any holding and retries. */
export class Exchange implements ClientListener, UpstreamListener, InFlightItem, Holdable {
  inFlightIndex = 0;
  preference: CanaryPreference;
  readonly #context: Context;
  readonly #client: Client;
  readonly #request: Request;
  readonly #url: string;
  readonly #startedAt = performance.now();
  #destination: Destination | undefined;
  #traffic: Traffic | undefined;
  #attempt: Attempt | undefined;
  #backend: Backend | undefined;
  #upstream: Upstream | undefined;
  /** The whole body so far, while it may still have to be sent. */
  #buffered: Buffer[] | undefined = NO_CHUNKS;
  #bufferedBytes = 0;
  #trailers: Fields | undefined;
  #isSending = false;
  #isBlocked = false;
  #sends = 0;
  #heldSince: number | undefined;
  #status = 0;
  #bytes = 0;
  #ended = false;

  constructor(context: Context, client: Client, request: Request) {
    this.#context = context;
    this.#client = client;
    this.#request = request;
    this.#url = request.url;
  }

  get pool(): Pool {
    return this.#destination!.pool;
  }

  get borrowsChunks(): boolean {
    return this.#client.borrowsChunks === true;
  }

  get isEnded(): boolean {
    return this.#ended;
  }

  get caller(): string | undefined {
    return this.#destination!.findLink?.()?.caller;
  }

  forward(destination: Destination): void {
    if (this.#ended) return;
    this.#destination = destination;
    const { pool, stickyCookie } = destination;
    const { split } = (this.#traffic = pool.state.traffic);
    this.#traffic.add(1);
    const preference = split && fieldValue(this.#request.fields, split.header.toLowerCase())?.toLowerCase();
    this.preference = preference === "always" || preference === "never" ? preference : undefined;
    const pinned =
      stickyCookie === undefined ? undefined : pinnedBackend(pool, this.#request, stickyCookie, this.preference);
    if (pinned) this.onBackend(pinned);
    else this.#dispatch(undefined);
  }

  answer(answer: Answer, problem?: Problem): void {
    if (this.#ended) return;
    this.#recordStatus(answer.status);
    this.#bytes = answer.text.length;
    this.#end(problem);
    sendAnswer(this.#client, this.#request, answer);
  }

  /** Refuses the request even if it is held or a task has it. An answer that has begun is cut. */
  cancel(problem: Problem): void {
    if (this.#ended) return;
    this.#context.holdQueue.remove(this);
    this.#upstream?.abort();
    this.#fail(problem);
  }

  /** Stops reading the task's answer, because the client gets another. */
  dropAnswer(): void {
    if (this.#ended) return;
    this.#upstream?.abort();
    this.#end(undefined);
  }

  onRefused(problem: Refusal | Problem): void {
    this.answer(answerTo(problem), problem);
  }

  onRequestBody(chunks: Buffer[], trailers: Fields | undefined): void {
    if (this.#ended) return;
    this.#trailers = trailers;
    if (this.#buffered && chunks.length > 0) {
      if (this.#buffered === NO_CHUNKS) this.#buffered = [];
      for (const chunk of chunks) this.#buffered.push(chunk);
      if (this.#buffered.length > MAX_BUFFERED_CHUNKS) this.#buffered = [Buffer.concat(this.#buffered)];
      this.#bufferedBytes += byteLength(chunks);
    }
    if (this.#isSending) this.#send(chunks);
    else if (this.#bufferedBytes > MAX_BUFFERED_BYTES) this.#client.pause();
  }

  onClientDrain(): void {
    this.#upstream?.resume();
  }

  onClientGone(rejection?: Rejection): void {
    if (this.#ended) return;
    this.#context.holdQueue.remove(this);
    this.#upstream?.abort();
    if (this.#trailers) this.#attempt?.abandoned();
    if (this.#status === 0) this.#recordStatus(rejection?.status ?? 499);
    this.#end(rejection?.problem ?? "client-left");
  }

  onBackend(backend: Backend): void {
    const reuse = this.#sends > 0 ? "none" : this.#canResend() ? "any" : "fresh";
    this.#backend = backend;
    this.#attempt = this.pool.state.traffic.beginAttempt(backend);
    backend.track(this);
    this.#upstream = this.#context.transports[this.#destination!.protocol](backend, this.#request, this, reuse);
    if (this.#upstream.connected) this.onConnected();
  }

  onConnected(): void {
    this.#isSending = true;
    this.#sends++;
    this.#backend!.expectAnswer();
    if (this.#send(this.#buffered!)) this.#client.resume();
  }

  onUpstreamDrain(): void {
    if (this.#isBlocked) this.#backend?.markAlive();
    this.#isBlocked = false;
    this.#client.resume();
  }

  onInterim(response: Response): void {
    this.#client.sendInterim(response);
  }

  onResponse(response: Response): void {
    const { stickyCookie, findLink } = this.#destination!;
    this.#buffered = undefined;
    if (!response.isDated && !findLink) response.fields.push("Date", httpDate());
    this.#recordStatus(response.status);
    if (response.status >= 500) this.#attempt?.failed();
    else this.#attempt?.answered();
    if (stickyCookie !== undefined)
      response.fields.push(...pinFields(this.pool, this.#backend!, this.#request, stickyCookie, this.#client.peer));
    if (response.isStream) this.#backend!.markStream(this);
    this.#client.respond(response);
  }

  onBody(chunks: Buffer[], trailers: Fields | undefined): void {
    this.#bytes += byteLength(chunks);
    if (trailers) this.#end(undefined);
    if (!this.#client.send(chunks, trailers)) this.#upstream?.pause();
  }

  onSwitch(response: Response, socket: Socket): void {
    this.#recordStatus(response.status);
    this.#attempt?.answered();
    new Tunnel(this.#client.switchProtocols(response), socket, this.#backend!, this.#traffic!).open();
    this.#end(undefined);
  }

  onFailure(failure: Failure): void {
    this.#attempt?.failed();
    // Count this as a send: a task that accepts and then closes stays routed, so the retries would never end.
    if (!this.#isSending && !this.#backend!.downReason) this.#sends++;
    const canRetry =
      failure === "unsent" ? this.#buffered && this.#sends < MAX_SENDS : failure === "broken" && this.#canResend();
    if (canRetry) this.#dispatch(this.#leaveBackend());
    else this.#fail(failure === "unsent" ? "broken" : failure);
  }

  onSilence(final: boolean): void {
    const canMove = !this.#isSending || this.#canResend();
    if (!final && !(canMove && this.pool.hasReachable)) return;
    this.#upstream?.abort();
    this.#attempt?.failed();
    if (canMove) this.#dispatch(this.#leaveBackend());
    else this.#fail("silent");
  }

  #canResend(): boolean {
    const fits = this.#buffered !== undefined && this.#request.length <= MAX_BUFFERED_BYTES;
    return fits && this.#sends < MAX_SENDS && IDEMPOTENT.has(this.#request.method);
  }

  #send(chunks: Buffer[]): boolean {
    if (this.#bufferedBytes > MAX_BUFFERED_BYTES) this.#buffered = undefined;
    const hasRoom = this.#upstream!.send(chunks, this.#trailers);
    if (hasRoom) return true;
    this.#isBlocked = true;
    this.#backend!.expectAnswer();
    this.#client.pause();
    return false;
  }

  #dispatch(failed: Backend | undefined): void {
    const backend = this.pool.pick(this.preference, failed);
    if (backend) this.onBackend(backend);
    else this.#context.holdQueue.hold(this, (this.#heldSince ??= performance.now()));
  }

  #leaveBackend(): Backend | undefined {
    const backend = this.#backend;
    backend?.untrack(this);
    this.#backend = this.#upstream = this.#attempt = undefined;
    this.#isSending = false;
    return backend;
  }

  #recordStatus(status: number): void {
    this.#status = status;
    if (!this.#traffic) return;
    const waitedMs = performance.now() - this.#startedAt;
    countRequest(this.#traffic.counts, status, waitedMs);
    const { findLink } = this.#destination!;
    if (!findLink) return;
    countRequest(this.#traffic.callCounts, status, waitedMs);
    const link = findLink();
    if (link) countRequest(link.counts, status, waitedMs);
  }

  #fail(problem: Problem): void {
    if (this.#status === 0) return this.onRefused(problem);
    const { findLink } = this.#destination!;
    const counted = [this.#traffic!.counts, findLink && this.#traffic!.callCounts, findLink?.()?.counts];
    if (this.#status < 500) for (const counts of counted) if (counts) counts.errors++;
    this.#end(problem);
    this.#client.abort();
  }

  #end(error: string | undefined): void {
    this.#ended = true;
    this.#traffic?.add(-1);
    const backend = this.#leaveBackend();
    this.#context.accessLog?.write(this.#request, this.#url, this.#client.peer, {
      status: this.#status,
      bytes: this.#bytes,
      startedAt: this.#startedAt,
      service: this.#destination?.pool.state.service,
      task: backend?.task,
      error,
    });
  }
}

import type { Socket } from "node:net";
import { countRequest } from "@baton/core/edge";
import type { Pool, Wish } from "../balancing/pool.ts";
import type { Target, Visitor } from "../balancing/target.ts";
import type { Traffic, Try } from "../balancing/traffic.ts";
import type { Refusal, Waiter } from "../balancing/waiting-room.ts";
import type { Context } from "../context.ts";
import { Tunnel } from "../tcp/tunnel.ts";
import { type Answer, answerTo, type Problem, sendAnswer } from "./answers.ts";
import {
  byteLength,
  type Client,
  type ClientListener,
  type Failure,
  fieldValue,
  type Fields,
  NO_CHUNKS,
  type Request,
  type Response,
  type Upstream,
  type UpstreamListener,
} from "./message.ts";
import { pinnedTarget, pinTo } from "./sticky.ts";

/** How much of a body is read before a task takes it, and kept in case it must be sent again. */
const KEPT_BYTES = 64 * 1024;
/** Each piece costs hundreds of bytes, however few it holds. */
const KEPT_PIECES = 32;
/** A request that kills its task must not be fed to all of them. */
const MAX_SENDS = 3;
const IDEMPOTENT = new Set(["GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"]);

/** Where a request goes. */
export interface Destination {
  pool: Pool;
  protocol: "http" | "h2c";
  stickyCookie?: string | undefined;
}

/** One request, from its head to the end of its answer, through however many tasks it takes. */
export class Exchange implements ClientListener, UpstreamListener, Visitor, Waiter {
  seat = 0;
  wish: Wish;
  readonly #context: Context;
  readonly #client: Client;
  readonly #request: Request;
  readonly #url: string;
  readonly #startedAt = performance.now();
  #destination: Destination | undefined;
  #traffic: Traffic | undefined;
  #try: Try | undefined;
  #target: Target | undefined;
  #upstream: Upstream | undefined;
  /** The whole body so far, while it may still have to be sent. */
  #kept: Buffer[] | undefined = NO_CHUNKS;
  #keptBytes = 0;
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

  forward(destination: Destination): void {
    if (this.#ended) return;
    this.#destination = destination;
    const { pool, stickyCookie } = destination;
    const { split } = (this.#traffic = pool.state.traffic);
    this.#traffic.add(1);
    const wish = split && fieldValue(this.#request.fields, split.header.toLowerCase())?.toLowerCase();
    this.wish = wish === "always" || wish === "never" ? wish : undefined;
    const pinned = stickyCookie === undefined ? undefined : pinnedTarget(pool, this.#request, stickyCookie, this.wish);
    if (pinned) this.onTarget(pinned);
    else this.#seekTarget(undefined);
  }

  answer(answer: Answer, problem?: Problem): void {
    if (this.#ended) return;
    this.#settleOn(answer.status);
    this.#bytes = answer.text.length;
    this.#end(problem);
    sendAnswer(this.#client, this.#request, answer);
  }

  onRefused(problem: Refusal | Problem): void {
    this.answer(answerTo(problem), problem);
  }

  onRequestBody(chunks: Buffer[], trailers: Fields | undefined): void {
    if (this.#ended) return;
    this.#trailers = trailers;
    if (this.#kept && chunks.length > 0) {
      if (this.#kept === NO_CHUNKS) this.#kept = [];
      for (const chunk of chunks) this.#kept.push(chunk);
      if (this.#kept.length > KEPT_PIECES) this.#kept = [Buffer.concat(this.#kept)];
      this.#keptBytes += byteLength(chunks);
    }
    if (this.#isSending) this.#send(chunks);
    else if (this.#keptBytes > KEPT_BYTES) this.#client.pause();
  }

  onClientDrain(): void {
    this.#upstream?.resume();
  }

  onClientGone(): void {
    if (this.#ended) return;
    this.#context.waitingRoom.leave(this);
    this.#upstream?.abort();
    if (this.#trailers) this.#try?.abandoned();
    if (this.#status === 0) this.#settleOn(499);
    this.#end("client-left");
  }

  onTarget(target: Target): void {
    const reuse = this.#sends > 0 ? "none" : this.#canBeSentAgain() ? "any" : "fresh";
    this.#target = target;
    this.#try = this.pool.state.traffic.beginTry(target);
    target.enter(this);
    this.#upstream = this.#context.transports[this.#destination!.protocol](target, this.#request, this, reuse);
    if (this.#upstream.connected) this.onConnected();
  }

  onConnected(): void {
    this.#isSending = true;
    this.#sends++;
    this.#target!.expectAnswer();
    if (this.#send(this.#kept!)) this.#client.resume();
  }

  onUpstreamDrain(): void {
    if (this.#isBlocked) this.#target?.heard();
    this.#isBlocked = false;
    this.#client.resume();
  }

  onInterim(response: Response): void {
    this.#client.inform(response);
  }

  onResponse(response: Response): void {
    const { stickyCookie } = this.#destination!;
    this.#kept = undefined;
    this.#settleOn(response.status);
    if (response.status >= 500) this.#try?.failed();
    else this.#try?.answered();
    if (stickyCookie !== undefined)
      pinTo(this.pool, this.#target!, this.#request, response, stickyCookie, this.#client.peer);
    if (response.isStream) this.#target!.markStream(this);
    this.#client.respond(response);
  }

  onBody(chunks: Buffer[], trailers: Fields | undefined): void {
    this.#bytes += byteLength(chunks);
    if (trailers) this.#end(undefined);
    if (!this.#client.send(chunks, trailers)) this.#upstream?.pause();
  }

  onSwitch(response: Response, socket: Socket): void {
    this.#settleOn(response.status);
    this.#try?.answered();
    new Tunnel(this.#client.switchProtocols(response), socket, this.#target!, this.#traffic!).open();
    this.#end(undefined);
  }

  onFailure(failure: Failure): void {
    this.#try?.failed();
    // A task that accepts and then hangs up stays routed, so only the count ends this.
    if (!this.#isSending && !this.#target!.trouble) this.#sends++;
    const canRetry =
      failure === "unsent" ? this.#kept && this.#sends < MAX_SENDS : failure === "broken" && this.#canBeSentAgain();
    if (canRetry) this.#seekTarget(this.#leaveTarget());
    else this.#fail(failure === "unsent" ? "broken" : failure);
  }

  onSilence(final: boolean): void {
    const canMove = !this.#isSending || this.#canBeSentAgain();
    if (!final && !(canMove && this.pool.hasReachable)) return;
    this.#upstream?.abort();
    this.#try?.failed();
    if (canMove) this.#seekTarget(this.#leaveTarget());
    else this.#fail("silent");
  }

  #canBeSentAgain(): boolean {
    const fits = this.#kept !== undefined && this.#request.length <= KEPT_BYTES;
    return fits && this.#sends < MAX_SENDS && IDEMPOTENT.has(this.#request.method);
  }

  #send(chunks: Buffer[]): boolean {
    if (this.#keptBytes > KEPT_BYTES) this.#kept = undefined;
    const hasRoom = this.#upstream!.send(chunks, this.#trailers);
    if (hasRoom) return true;
    this.#isBlocked = true;
    this.#target!.expectAnswer();
    this.#client.pause();
    return false;
  }

  #seekTarget(failed: Target | undefined): void {
    const target = this.pool.pick(this.wish, failed);
    if (target) this.onTarget(target);
    else this.#context.waitingRoom.hold(this, (this.#heldSince ??= performance.now()));
  }

  #leaveTarget(): Target | undefined {
    const target = this.#target;
    target?.leave(this);
    this.#target = this.#upstream = this.#try = undefined;
    this.#isSending = false;
    return target;
  }

  #settleOn(status: number): void {
    this.#status = status;
    if (this.#traffic) countRequest(this.#traffic.counts, status, performance.now() - this.#startedAt);
  }

  #fail(problem: Problem): void {
    if (this.#status === 0) return this.onRefused(problem);
    if (this.#status < 500) this.#traffic!.counts.errors++;
    this.#end(problem);
    this.#client.abort();
  }

  #end(error: string | undefined): void {
    this.#ended = true;
    this.#traffic?.add(-1);
    const target = this.#leaveTarget();
    this.#context.accessLog?.write(this.#request, this.#url, this.#client.peer, {
      status: this.#status,
      bytes: this.#bytes,
      startedAt: this.#startedAt,
      service: this.#destination?.pool.state.service,
      task: target?.task,
      error,
    });
  }
}

import { connect, type Socket } from "node:net";
import type { SocketAddress } from "@baton/core";
import type { Clock } from "../clock.ts";
import { IdleConnections } from "./idle-connections.ts";

const PROBE_AFTER_MS = 1000;
/** Long enough for the kernel to send a lost SYN again. */
const PROBE_TIMEOUT_MS = 1500;
/** A full accept queue also drops SYNs, so what cannot be sent again is given longer. */
const GIVE_UP_MS = 15_000;
const GIVE_UP_IF_DOUBTED_MS = 2500;
const DOUBT_LASTS_MS = 3000;

/** The kernel then notices a cut link under a connection that is only waiting. */
export const KEEP_ALIVE = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 5000 } as const;

/** A request or a connection that is in flight to a target. */
export interface Visitor {
  /** The target's own note of where it keeps this one. */
  seat: number;
  /** With `final`, it must leave. Before that it leaves if it can safely go elsewhere. */
  onSilence(final: boolean): void;
}

export interface TargetEvents {
  onRecovered(): void;
  /** A retired target's last request, or its last one that is not a stream, has ended. */
  onDrained(): void;
}

/**
 * One port of one task: what is in flight to it, and whether it can be reached.
 * A slow handler is told from a cut link by opening a connection, which the task's kernel answers.
 */
export class Target {
  readonly task: string;
  readonly node: string;
  readonly address: SocketAddress;
  readonly idle = new IdleConnections();
  /** Called when it is retired, by whatever is open to it without being in flight. */
  readonly onRetire = new Set<() => void>();
  retired = false;
  isCanary = false;
  trouble: "refusing" | "silent" | undefined;
  /** What its first words showed it to be. */
  manner: "http" | "speaks-first" | undefined;
  /** Whether it was heard since the last report. */
  reached = false;
  readonly #clock: Clock;
  readonly #events: TargetEvents;
  /** Not a Set: its outgrown tables would keep ended requests alive, which makes collecting garbage costly. */
  readonly #visitors: Visitor[] = [];
  readonly #streams = new Set<Visitor>();
  #askedAt: number | undefined;
  #silentSince = 0;
  #doubtedAt = -Infinity;
  #probe: Socket | undefined;
  #probedAt = 0;

  constructor(task: string, node: string, address: SocketAddress, clock: Clock, events: TargetEvents) {
    this.task = task;
    this.node = node;
    this.address = address;
    this.#clock = clock;
    this.#events = events;
  }

  get inFlight(): number {
    return this.#visitors.length;
  }

  get streams(): number {
    return this.#streams.size;
  }

  enter(visitor: Visitor): void {
    visitor.seat = this.#visitors.push(visitor) - 1;
    this.expectAnswer();
  }

  markStream(visitor: Visitor): void {
    this.#streams.add(visitor);
    this.#noteProgress();
  }

  leave(visitor: Visitor): void {
    if (this.#visitors[visitor.seat] !== visitor) return;
    const last = this.#visitors.pop()!;
    if (last !== visitor) this.#visitors[(last.seat = visitor.seat)] = last;
    if (this.#streams.size > 0) this.#streams.delete(visitor);
    this.#noteProgress();
  }

  expectAnswer(): void {
    this.#askedAt ??= this.#clock.now;
  }

  heard(): void {
    this.#askedAt = undefined;
    this.reached = true;
    if (!this.trouble) return;
    this.trouble = undefined;
    // Not from inside the caller's read.
    queueMicrotask(() => this.#events.onRecovered());
  }

  connectFailed(error: NodeJS.ErrnoException | undefined): void {
    if (error?.code === "EHOSTUNREACH" || error?.code === "ENETUNREACH" || error?.code === "ETIMEDOUT") {
      this.#fallSilent();
    } else this.trouble = "refusing";
  }

  /** No worker can reach its node. */
  doubt(probe: boolean): void {
    this.#doubtedAt = this.#clock.now;
    if (probe) this.#startProbe();
  }

  retire(): void {
    this.retired = true;
    this.idle.closeAll();
    for (const listener of this.onRetire) listener();
    this.onRetire.clear();
  }

  dispose(): void {
    this.#endProbe();
  }

  tick(): void {
    const { now } = this.#clock;
    this.idle.sweep();
    if (this.#probe && now - this.#probedAt >= PROBE_TIMEOUT_MS) {
      this.#endProbe();
      if (this.#askedAt !== undefined && this.#askedAt <= this.#probedAt) this.#fallSilent();
    }
    if (this.trouble || (this.#askedAt !== undefined && now - this.#askedAt >= PROBE_AFTER_MS)) this.#startProbe();
    if (this.trouble !== "silent") return;
    const patience = now - this.#doubtedAt < DOUBT_LASTS_MS ? GIVE_UP_IF_DOUBTED_MS : GIVE_UP_MS;
    for (const visitor of this.#visitors.slice()) visitor.onSilence(now - this.#silentSince >= patience);
  }

  #noteProgress(): void {
    if (this.retired && this.#visitors.length === this.#streams.size) this.#events.onDrained();
  }

  #fallSilent(): void {
    if (this.trouble === "silent") return;
    this.trouble = "silent";
    this.#silentSince = this.#clock.now;
    this.idle.closeAll();
  }

  #startProbe(): void {
    if (this.#probe) return;
    this.expectAnswer();
    this.#probedAt = this.#clock.now;
    this.#probe = connect({ host: this.address.address, port: this.address.port })
      .on("connect", () => {
        this.#endProbe();
        this.heard();
      })
      .on("error", (error) => {
        this.#endProbe();
        this.connectFailed(error);
      });
  }

  #endProbe(): void {
    this.#probe?.destroy();
    this.#probe = undefined;
  }
}

import { connect, type Socket, type TcpNetConnectOpts } from "node:net";
import type { SocketAddress } from "@baton/core";
import type { Clock } from "../clock.ts";
import { IdleConnections } from "./idle-connections.ts";

const PROBE_AFTER_MS = 1000;
/** Long enough for the kernel to send a lost SYN again. */
const PROBE_TIMEOUT_MS = 1500;
/** An overloaded task also drops SYNs, so requests that cannot be retried wait this long before they fail. */
const GIVE_UP_MS = 15_000;
const GIVE_UP_IF_SUSPECT_MS = 2500;
const SUSPECT_FOR_MS = 3000;

/** TCP keep-alive lets the kernel notice a broken link while a connection waits for an answer. */
const KEEP_ALIVE = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 5000 } as const;

/** A request or a connection that is in flight to a backend. */
export interface InFlightItem {
  /** Its position in the backend's list, so that it can be removed in constant time. */
  inFlightIndex: number;
  /** The backend does not respond. Move to another if that is safe; with `final`, give up on this one regardless. */
  onSilence(final: boolean): void;
}

export interface BackendEvents {
  onRecovered(): void;
  /** A retired backend's last request, or its last one that is not a stream, has ended. */
  onDrained(): void;
}

/**
 * One port of one task: what is in flight to it, and whether it can be reached.
 * When an answer is late, a probe connection tells a slow handler from a broken link: the task's kernel accepts the
 * connection however busy the handler is.
 */
export class Backend {
  readonly task: string;
  readonly node: string;
  readonly address: SocketAddress;
  readonly idle = new IdleConnections();
  /** Callbacks that close connections which are open but not in flight, such as an idle HTTP/2 session. */
  readonly onRetire = new Set<() => void>();
  retired = false;
  isCanary = false;
  downReason: "refusing" | "silent" | undefined;
  /** Learned from the first bytes that the task sent. `server-first` is a protocol such as MySQL or SMTP. */
  detectedProtocol: "http" | "server-first" | undefined;
  /** Whether it has responded since the last report. */
  reached = false;
  readonly #clock: Clock;
  readonly #events: BackendEvents;
  /** An array, because a Set's discarded hash tables keep finished requests alive and slow garbage collection. */
  readonly #inFlight: InFlightItem[] = [];
  readonly #streams = new Set<InFlightItem>();
  #waitingSince: number | undefined;
  #silentSince = 0;
  #suspectedAt = -Infinity;
  #probe: Socket | undefined;
  #probedAt = 0;

  constructor(task: string, node: string, address: SocketAddress, clock: Clock, events: BackendEvents) {
    this.task = task;
    this.node = node;
    this.address = address;
    this.#clock = clock;
    this.#events = events;
  }

  get inFlight(): number {
    return this.#inFlight.length;
  }

  get streams(): number {
    return this.#streams.size;
  }

  connect(options?: Pick<TcpNetConnectOpts, "allowHalfOpen" | "onread">): Socket {
    return connect({ host: this.address.address, port: this.address.port, ...KEEP_ALIVE, ...options });
  }

  track(item: InFlightItem): void {
    item.inFlightIndex = this.#inFlight.push(item) - 1;
    this.expectAnswer();
  }

  markStream(item: InFlightItem): void {
    this.#streams.add(item);
    this.#checkDrained();
  }

  untrack(item: InFlightItem): void {
    if (this.#inFlight[item.inFlightIndex] !== item) return;
    const last = this.#inFlight.pop()!;
    if (last !== item) this.#inFlight[(last.inFlightIndex = item.inFlightIndex)] = last;
    if (this.#streams.size > 0) this.#streams.delete(item);
    this.#checkDrained();
  }

  expectAnswer(): void {
    this.#waitingSince ??= this.#clock.now;
  }

  markAlive(): void {
    this.#waitingSince = undefined;
    this.reached = true;
    if (!this.downReason) return;
    this.downReason = undefined;
    // Deferred, so that held requests are not dispatched in the middle of the caller's socket read.
    queueMicrotask(() => this.#events.onRecovered());
  }

  connectFailed(error: NodeJS.ErrnoException | undefined): void {
    if (error?.code === "EHOSTUNREACH" || error?.code === "ENETUNREACH" || error?.code === "ETIMEDOUT") {
      this.#markSilent();
    } else this.downReason = "refusing";
  }

  /** Called when no worker can reach the backend's node. It shortens the wait before requests fail. */
  suspect(probe: boolean): void {
    this.#suspectedAt = this.#clock.now;
    if (probe) this.#startProbe();
  }

  retire(): void {
    this.retired = true;
    this.idle.closeAll();
    for (const listener of this.onRetire) listener();
    this.onRetire.clear();
  }

  tick(): void {
    const { now } = this.#clock;
    this.idle.sweep();
    if (this.#probe && now - this.#probedAt >= PROBE_TIMEOUT_MS) {
      this.endProbe();
      if (this.#waitingSince !== undefined && this.#waitingSince <= this.#probedAt) this.#markSilent();
    }
    if (this.downReason || (this.#waitingSince !== undefined && now - this.#waitingSince >= PROBE_AFTER_MS))
      this.#startProbe();
    if (this.downReason !== "silent") return;
    const giveUpMs = now - this.#suspectedAt < SUSPECT_FOR_MS ? GIVE_UP_IF_SUSPECT_MS : GIVE_UP_MS;
    for (const item of this.#inFlight.slice()) item.onSilence(now - this.#silentSince >= giveUpMs);
  }

  #checkDrained(): void {
    if (this.retired && this.#inFlight.length === this.#streams.size) this.#events.onDrained();
  }

  #markSilent(): void {
    if (this.downReason === "silent") return;
    this.downReason = "silent";
    this.#silentSince = this.#clock.now;
    this.idle.closeAll();
  }

  #startProbe(): void {
    if (this.#probe) return;
    this.expectAnswer();
    this.#probedAt = this.#clock.now;
    this.#probe = connect({ host: this.address.address, port: this.address.port })
      .on("connect", () => {
        this.endProbe();
        this.markAlive();
      })
      .on("error", (error) => {
        this.endProbe();
        this.connectFailed(error);
      });
  }

  endProbe(): void {
    this.#probe?.destroy();
    this.#probe = undefined;
  }
}

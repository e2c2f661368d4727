import type { Socket } from "node:net";
import type { Pool } from "../balancing/pool.ts";
import type { Context, Session } from "../context.ts";
import { Dialer, type TaskSocket } from "./dialer.ts";
import { isHttp2Settings, sniff, sniffCall } from "./sniff.ts";
import { abortSocket, Tunnel } from "./tunnel.ts";

/** How long to wait for the client's first bytes before connecting to a task, in case the task sends first. */
const CLIENT_FIRST_MS = 50;
/** A caller is on the same host, so its first bytes come at once. */
const CALLER_FIRST_MS = 2;
/** How long to wait for the rest of what may be an HTTP request line. */
const PARTIAL_LINE_MS = 750;
/** A task that has sent nothing for this long does not use a server-first protocol. */
const GREETING_MS = 1000;
const MAX_EARLY_BYTES = 64 * 1024;
const NOTHING = Buffer.alloc(0);

/** What differs for a call between services, which may be of any protocol on any port. */
export interface CallHooks {
  onTunnel(isOpen: boolean): void;
}

type OnHttp = (data: Buffer, isHttp2: boolean) => void;

/**
 * Serves a new connection until it is known to be HTTP or plain TCP. With no `pool` it is always HTTP, and with no
 * `onHttp` always plain TCP.
 *
 * If the client sends nothing, a connection to a task is opened in case the task sends first. It does not count as in
 * flight until either side sends, so a browser's spare connection delays no drain: it moves to another task.
 */
export class ProtocolDetector implements Session {
  readonly #context: Context;
  readonly #socket: Socket;
  readonly #pool: Pool | undefined;
  readonly #call: CallHooks | undefined;
  #onHttp: OnHttp | undefined;
  #data: Buffer = NOTHING;
  #deadline: number;
  #isShuttingDown = false;
  #timer: NodeJS.Timeout | undefined;
  #dialer: Dialer | undefined;
  #upstream: TaskSocket | undefined;
  #upstreamSince = 0;
  #isFinished = false;

  constructor(context: Context, socket: Socket, pool: Pool | undefined, onHttp: OnHttp | undefined, call?: CallHooks) {
    this.#call = call;
    this.#context = context;
    this.#socket = socket;
    this.#pool = pool;
    this.#onHttp = onHttp;
    this.#deadline = context.clock.now + context.settings.limits.idleMs;
    context.clock.watch(this);
    socket.on("data", this.#onData).on("end", this.#onEnd).on("close", this.#finish);
    if (!pool) return;
    const { backends } = pool.state;
    if (!onHttp || backends.some(({ detectedProtocol }) => detectedProtocol === "server-first")) this.#dial();
    else if (!pool.servesHttp) this.#timer = setTimeout(() => this.#dial(), call ? CALLER_FIRST_MS : CLIENT_FIRST_MS);
  }

  shutDown(idleMs: number): void {
    this.#isShuttingDown = true;
    this.#deadline = Math.min(this.#deadline, this.#context.clock.now + idleMs);
  }

  destroy(): void {
    this.#socket.destroy();
  }

  tick(): void {
    if (this.#context.clock.now <= this.#deadline || !this.#onHttp) return;
    // While connected to a task, leave it to the task to time out a silent client.
    if (this.#data.length === 0 && (this.#upstream || this.#dialer) && !this.#isShuttingDown) return;
    if (this.#data.length === 0) return this.destroy();
    if (this.#pool) this.#becomeTcp();
    else this.#becomeHttp(false);
  }

  readonly #onData = (data: Buffer): void => {
    const isFirst = this.#data.length === 0;
    this.#data = isFirst ? data : Buffer.concat([this.#data, data]);
    if (!this.#onHttp) {
      if (this.#data.length > MAX_EARLY_BYTES) this.#socket.pause();
      return;
    }
    const protocol = this.#call ? sniffCall(this.#data) : sniff(this.#data);
    const { limits } = this.#context.settings;
    if (protocol === "http" || (protocol === "http2" && this.#call)) this.#becomeHttp(protocol === "http2");
    else if (protocol === "maybe" && this.#data.length < limits.headBytes) {
      const expectsHttp = !this.#pool || this.#pool.servesHttp;
      if (isFirst) this.#deadline = this.#context.clock.now + (expectsHttp ? limits.headMs : PARTIAL_LINE_MS);
    } else if (this.#pool) this.#becomeTcp();
    else this.#becomeHttp(protocol === "http2");
  };

  readonly #onEnd = (): void => {
    if (this.#pool && (this.#data.length > 0 || !this.#onHttp)) this.#becomeTcp();
    else if (this.#pool && !this.#pool.servesHttp && this.#pool.hasReachable) this.#becomeTcp();
    else this.destroy();
  };

  #becomeHttp(isHttp2: boolean): void {
    this.#finish();
    this.#onHttp?.(this.#data, isHttp2);
  }

  #becomeTcp(): void {
    this.#onHttp = undefined;
    if (this.#upstream) this.#openTunnel(this.#takeUpstream()!);
    else this.#dial();
  }

  #dial(): void {
    if (this.#dialer || this.#upstream || this.#isFinished) return;
    this.#dialer = new Dialer(this.#pool!, this.#context.holdQueue, (upstream) => this.#onDialed(upstream));
    this.#dialer.dial();
  }

  #onDialed(upstream: TaskSocket | undefined): void {
    this.#dialer = undefined;
    if (!upstream && this.#onHttp && !this.#call) return this.shutDown(this.#context.settings.limits.refusedMs);
    if (!upstream) {
      this.#call?.onTunnel(false);
      return abortSocket(this.#socket);
    }
    if (!this.#onHttp) return this.#openTunnel(upstream);
    this.#upstream = upstream;
    this.#upstreamSince = this.#context.clock.now;
    upstream.socket.on("data", this.#onGreeting).on("end", this.#dropUpstream).on("close", this.#dropUpstream);
    upstream.backend.onRetire.add(this.#moveUpstream);
  }

  readonly #onGreeting = (data: Buffer): void => {
    // This is a web server's 408 for an unused connection, not the greeting of a server-first protocol.
    if (data.toString("latin1", 0, 7) === "HTTP/1.") return this.#dropUpstream();
    // An HTTP/2 server sends its settings without waiting for the client.
    if (this.#call && isHttp2Settings(data)) {
      this.#upstream!.backend.detectedProtocol = "http";
      return this.#dropUpstream();
    }
    const upstream = this.#takeUpstream()!;
    upstream.backend.detectedProtocol = "server-first";
    this.#socket.write(data);
    this.#openTunnel(upstream);
  };

  readonly #dropUpstream = (): void => {
    this.#takeUpstream()?.socket.destroy();
  };

  readonly #moveUpstream = (): void => {
    this.#dropUpstream();
    const { now } = this.#context.clock;
    if (!this.#isShuttingDown) this.#deadline = now + this.#context.settings.limits.idleMs;
    // A client that says nothing must not wake a service each time it goes to sleep.
    if (this.#pool!.hasReachable || now - this.#upstreamSince < GREETING_MS) this.#dial();
  };

  #takeUpstream(): TaskSocket | undefined {
    const upstream = this.#upstream;
    this.#upstream = undefined;
    upstream?.socket.off("data", this.#onGreeting).off("end", this.#dropUpstream).off("close", this.#dropUpstream);
    upstream?.backend.onRetire.delete(this.#moveUpstream);
    return upstream;
  }

  #openTunnel({ socket, backend }: TaskSocket): void {
    this.#finish();
    if (this.#data.length > 0) socket.write(this.#data);
    this.#data = NOTHING;
    this.#call?.onTunnel(true);
    new Tunnel(this.#socket, socket, backend, this.#pool!.state.traffic).open();
  }

  readonly #finish = (): void => {
    this.#isFinished = true;
    clearTimeout(this.#timer);
    this.#context.clock.forget(this);
    this.#socket.off("data", this.#onData).off("end", this.#onEnd).off("close", this.#finish);
    this.#dialer?.cancel();
    this.#dropUpstream();
  };
}

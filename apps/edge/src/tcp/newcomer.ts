import type { Socket } from "node:net";
import type { Pool } from "../balancing/pool.ts";
import type { Context, Session } from "../context.ts";
import { Dialer, type Line } from "./dialer.ts";
import { sniff } from "./sniff.ts";
import { cut, Tunnel } from "./tunnel.ts";

/** How long a client has to speak before a task is given the chance. */
const CLIENT_FIRST_MS = 50;
/** How long bytes that could begin a request line wait for the rest of it. */
const MAYBE_MS = 750;
/** A task that has said nothing for this long is not one that speaks first. */
const GREETING_MS = 1000;
const MAX_EARLY_BYTES = 64 * 1024;
const NOTHING = Buffer.alloc(0);

export interface Options {
  /** Where plain TCP goes. With none, everything is HTTP. */
  pool: Pool | undefined;
  /** With none, everything is plain TCP. */
  onHttp: ((data: Buffer, isHttp2: boolean) => void) | undefined;
}

/**
 * A connection until it is known what it speaks and where it goes.
 *
 * If the client is quiet, a line to a task is opened in case the task speaks first. That line is not in
 * flight until someone has spoken, so a browser's spare connection delays no drain: it moves to another task.
 */
export class Newcomer implements Session {
  readonly #context: Context;
  readonly #socket: Socket;
  readonly #pool: Pool | undefined;
  #onHttp: Options["onHttp"];
  #data: Buffer = NOTHING;
  #deadline: number;
  #isWindingDown = false;
  #timer: NodeJS.Timeout | undefined;
  #dialer: Dialer | undefined;
  #line: Line | undefined;
  #lineSince = 0;
  #isSettled = false;

  constructor(context: Context, socket: Socket, { pool, onHttp }: Options) {
    this.#context = context;
    this.#socket = socket;
    this.#pool = pool;
    this.#onHttp = onHttp;
    this.#deadline = context.clock.now + context.settings.limits.idleMs;
    context.clock.watch(this);
    socket.on("data", this.#onData).on("end", this.#onEnd).on("close", this.#settle);
    if (!pool) return;
    const { targets } = pool.state;
    if (!onHttp || targets.some(({ manner }) => manner === "speaks-first")) this.#dial();
    else if (!this.#servesHttp) this.#timer = setTimeout(() => this.#dial(), CLIENT_FIRST_MS);
  }

  windDown(idleMs: number): void {
    this.#isWindingDown = true;
    this.#deadline = Math.min(this.#deadline, this.#context.clock.now + idleMs);
  }

  destroy(): void {
    this.#socket.destroy();
  }

  tick(): void {
    if (this.#context.clock.now <= this.#deadline || !this.#onHttp) return;
    // With a line open, the task's own patience is the limit.
    if (this.#data.length === 0 && (this.#line || this.#dialer) && !this.#isWindingDown) return;
    if (this.#data.length === 0) return this.destroy();
    if (this.#pool) this.#becomeTcp();
    else this.#becomeHttp(false);
  }

  get #servesHttp(): boolean {
    return this.#pool!.state.targets.some(({ manner }) => manner === "http");
  }

  readonly #onData = (data: Buffer): void => {
    const isFirst = this.#data.length === 0;
    this.#data = isFirst ? data : Buffer.concat([this.#data, data]);
    if (!this.#onHttp) {
      if (this.#data.length > MAX_EARLY_BYTES) this.#socket.pause();
      return;
    }
    const opening = sniff(this.#data);
    const { limits } = this.#context.settings;
    if (opening === "http") this.#becomeHttp(false);
    else if (opening === "maybe" && this.#data.length < limits.headBytes) {
      const isPatient = !this.#pool || this.#servesHttp;
      if (isFirst) this.#deadline = this.#context.clock.now + (isPatient ? limits.headMs : MAYBE_MS);
    } else if (this.#pool) this.#becomeTcp();
    else this.#becomeHttp(opening === "http2");
  };

  readonly #onEnd = (): void => {
    if (this.#pool && (this.#data.length > 0 || !this.#onHttp)) this.#becomeTcp();
    else if (this.#pool && !this.#servesHttp && this.#pool.hasReachable) this.#becomeTcp();
    else this.destroy();
  };

  #becomeHttp(isHttp2: boolean): void {
    this.#settle();
    this.#onHttp?.(this.#data, isHttp2);
  }

  #becomeTcp(): void {
    this.#onHttp = undefined;
    if (this.#line) this.#join(this.#takeLine()!);
    else this.#dial();
  }

  #dial(): void {
    if (this.#dialer || this.#line || this.#isSettled) return;
    this.#dialer = new Dialer(this.#pool!, this.#context.waitingRoom, (line) => this.#onLine(line));
    this.#dialer.dial();
  }

  #onLine(line: Line | undefined): void {
    this.#dialer = undefined;
    if (!this.#onHttp) return line ? this.#join(line) : cut(this.#socket);
    if (!line) return this.windDown(this.#context.settings.limits.refusedMs);
    this.#line = line;
    this.#lineSince = this.#context.clock.now;
    line.socket.on("data", this.#onGreeting).on("end", this.#dropLine).on("close", this.#dropLine);
    line.target.onRetire.add(this.#moveLine);
  }

  readonly #onGreeting = (data: Buffer): void => {
    // A web server's 408 to a connection that asked nothing.
    if (data.toString("latin1", 0, 7) === "HTTP/1.") return this.#dropLine();
    const line = this.#takeLine()!;
    line.target.manner = "speaks-first";
    this.#socket.write(data);
    this.#join(line);
  };

  readonly #dropLine = (): void => {
    this.#takeLine()?.socket.destroy();
  };

  readonly #moveLine = (): void => {
    this.#dropLine();
    const { now } = this.#context.clock;
    if (!this.#isWindingDown) this.#deadline = now + this.#context.settings.limits.idleMs;
    // A client that says nothing must not wake a service each time it goes to sleep.
    if (this.#pool!.hasReachable || now - this.#lineSince < GREETING_MS) this.#dial();
  };

  #takeLine(): Line | undefined {
    const line = this.#line;
    this.#line = undefined;
    line?.socket.off("data", this.#onGreeting).off("end", this.#dropLine).off("close", this.#dropLine);
    line?.target.onRetire.delete(this.#moveLine);
    return line;
  }

  #join({ socket, target }: Line): void {
    this.#settle();
    if (this.#data.length > 0) socket.write(this.#data);
    this.#data = NOTHING;
    new Tunnel(this.#socket, socket, target, this.#pool!.state.traffic).open();
  }

  readonly #settle = (): void => {
    this.#isSettled = true;
    clearTimeout(this.#timer);
    this.#context.clock.forget(this);
    this.#socket.off("data", this.#onData).off("end", this.#onEnd).off("close", this.#settle);
    this.#dialer?.cancel();
    this.#dropLine();
  };
}

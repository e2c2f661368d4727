import type { Socket } from "node:net";
import type { Pool } from "../balancing/pool.ts";
import type { Target, InFlightItem } from "../balancing/target.ts";
import type { Traffic } from "../balancing/traffic.ts";
import type { Holdable, HoldQueue } from "../balancing/hold-queue.ts";

export interface TaskSocket {
  socket: Socket;
  target: Target;
}

/** Opens a TCP connection to some task of a pool, waiting for one if need be. */
export class Dialer implements Holdable, InFlightItem {
  inFlightIndex = 0;
  readonly pool: Pool;
  readonly #holdQueue: HoldQueue;
  readonly #done: (upstream: TaskSocket | undefined) => void;
  readonly #since = performance.now();
  /** Set while this counts as load. */
  #traffic: Traffic | undefined;
  #connecting: TaskSocket | undefined;

  constructor(pool: Pool, holdQueue: HoldQueue, done: (upstream: TaskSocket | undefined) => void) {
    this.pool = pool;
    this.#holdQueue = holdQueue;
    this.#done = done;
  }

  dial(): void {
    this.#traffic = this.pool.state.traffic;
    this.#traffic.add(1);
    this.#redial();
  }

  cancel(): void {
    this.#holdQueue.remove(this);
    this.#disconnect();
    this.#traffic?.add(-1);
    this.#traffic = undefined;
  }

  onTarget(target: Target): void {
    const socket = target.connect({ allowHalfOpen: true });
    this.#connecting = { socket, target };
    const attempt = this.pool.state.traffic.beginAttempt(target);
    target.track(this);
    socket.on("error", (error) => {
      if (this.#connecting?.socket !== socket) return;
      attempt?.failed();
      target.connectFailed(error);
      this.#redial();
    });
    socket.on("connect", () => {
      target.markAlive();
      if (target.retired) return this.#redial();
      attempt?.answered();
      this.#connecting = undefined;
      target.untrack(this);
      this.cancel();
      this.#done({ socket, target });
    });
  }

  onRefused(): void {
    this.cancel();
    this.#done(undefined);
  }

  onSilence(): void {
    this.#redial();
  }

  #redial(): void {
    this.#disconnect();
    const target = this.pool.pick();
    if (target) this.onTarget(target);
    else this.#holdQueue.hold(this, this.#since);
  }

  #disconnect(): void {
    this.#connecting?.socket.destroy();
    this.#connecting?.target.untrack(this);
    this.#connecting = undefined;
  }
}

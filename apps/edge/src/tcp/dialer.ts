import type { Socket } from "node:net";
import type { Pool } from "../balancing/pool.ts";
import type { Backend, InFlightItem } from "../balancing/backend.ts";
import type { Traffic } from "../balancing/traffic.ts";
import type { Holdable, HoldQueue } from "../balancing/hold-queue.ts";

export interface TaskSocket {
  socket: Socket;
  backend: Backend;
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

  onBackend(backend: Backend): void {
    const socket = backend.connect({ allowHalfOpen: true });
    this.#connecting = { socket, backend };
    const attempt = this.pool.state.traffic.beginAttempt(backend);
    backend.track(this);
    socket.on("error", (error) => {
      if (this.#connecting?.socket !== socket) return;
      attempt?.failed();
      backend.connectFailed(error);
      this.#redial();
    });
    socket.on("connect", () => {
      backend.markAlive();
      if (backend.retired) return this.#redial();
      attempt?.answered();
      this.#connecting = undefined;
      backend.untrack(this);
      this.cancel();
      this.#done({ socket, backend });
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
    const backend = this.pool.pick();
    if (backend) this.onBackend(backend);
    else this.#holdQueue.hold(this, this.#since);
  }

  #disconnect(): void {
    this.#connecting?.socket.destroy();
    this.#connecting?.backend.untrack(this);
    this.#connecting = undefined;
  }
}

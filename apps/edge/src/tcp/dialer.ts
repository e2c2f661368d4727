import { connect, type Socket } from "node:net";
import type { Pool } from "../balancing/pool.ts";
import { KEEP_ALIVE, type Target, type Visitor } from "../balancing/target.ts";
import type { Traffic } from "../balancing/traffic.ts";
import type { Waiter, WaitingRoom } from "../balancing/waiting-room.ts";

export interface Line {
  socket: Socket;
  target: Target;
}

/** Opens a TCP connection to some task of a pool, waiting for one if need be. */
export class Dialer implements Waiter, Visitor {
  seat = 0;
  readonly pool: Pool;
  readonly #waitingRoom: WaitingRoom;
  readonly #done: (line: Line | undefined) => void;
  readonly #since = performance.now();
  /** Set while this counts as load. */
  #traffic: Traffic | undefined;
  #attempt: Line | undefined;

  constructor(pool: Pool, waitingRoom: WaitingRoom, done: (line: Line | undefined) => void) {
    this.pool = pool;
    this.#waitingRoom = waitingRoom;
    this.#done = done;
  }

  dial(): void {
    this.#traffic = this.pool.state.traffic;
    this.#traffic.add(1);
    this.#redial();
  }

  cancel(): void {
    this.#waitingRoom.leave(this);
    this.#hangUp();
    this.#traffic?.add(-1);
    this.#traffic = undefined;
  }

  onTarget(target: Target): void {
    const { address: host, port } = target.address;
    const socket = connect({ host, port, allowHalfOpen: true, ...KEEP_ALIVE });
    this.#attempt = { socket, target };
    const tried = this.pool.state.traffic.beginTry(target);
    target.enter(this);
    socket.on("error", (error) => {
      if (this.#attempt?.socket !== socket) return;
      tried?.failed();
      target.connectFailed(error);
      this.#redial();
    });
    socket.on("connect", () => {
      target.heard();
      if (target.retired) return this.#redial();
      tried?.answered();
      this.#attempt = undefined;
      target.leave(this);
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
    this.#hangUp();
    const target = this.pool.pick();
    if (target) this.onTarget(target);
    else this.#waitingRoom.hold(this, this.#since);
  }

  #hangUp(): void {
    this.#attempt?.socket.destroy();
    this.#attempt?.target.leave(this);
    this.#attempt = undefined;
  }
}

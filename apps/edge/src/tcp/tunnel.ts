import type { Socket } from "node:net";
import { TLSSocket } from "node:tls";
import type { Backend, InFlightItem } from "../balancing/backend.ts";
import type { Traffic } from "../balancing/traffic.ts";

/** How long a client may keep its side open, unused, after the task has closed its own. */
const HALF_OPEN_MS = 60_000;

/** Closes with a reset where possible, so that the peer sees a failure and not a normal end. */
export function abortSocket(socket: Socket): void {
  if (socket instanceof TLSSocket || socket.destroyed || socket.connecting || socket.writableEnded) socket.destroy();
  else socket.resetAndDestroy();
}

/** Pipes bytes both ways between a client and a task. Each direction closes independently. */
export class Tunnel implements InFlightItem {
  inFlightIndex = 0;
  readonly #client: Socket;
  readonly #task: Socket;
  readonly #backend: Backend;
  readonly #traffic: Traffic;

  constructor(client: Socket, task: Socket, backend: Backend, traffic: Traffic) {
    this.#traffic = traffic;
    this.#client = client;
    this.#task = task;
    this.#backend = backend;
  }

  open(): void {
    this.#traffic.add(1);
    this.#backend.track(this);
    this.#backend.markStream(this);
    this.#backend.markAlive();
    this.#task.once("close", () => {
      this.#traffic.add(-1);
      this.#backend.untrack(this);
    });
    this.#task.once("end", () => this.#client.setTimeout(HALF_OPEN_MS, () => this.#client.destroy()));
    for (const [from, to] of [
      [this.#client, this.#task],
      [this.#task, this.#client],
    ] as const) {
      from.pipe(to);
      const onClose = (): void => (from.readableEnded && !from.errored ? to.destroySoon() : abortSocket(to));
      if (from.destroyed) onClose();
      else from.once("close", onClose);
    }
  }

  onSilence(final: boolean): void {
    if (final) abortSocket(this.#task);
  }
}

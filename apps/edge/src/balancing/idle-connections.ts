const MAX_IDLE_MS = 4000;
/** The task's idle timeout is unknown at first, so assume a very short one. */
const ASSUMED_MS = 10;

export interface IdleConnection {
  idleSince: number;
  close(): void;
}

/**
 * Idle keep-alive connections to one backend, the most recent last.
 *
 * A request fails if the task closes the connection for idleness just as it is sent. So a request that cannot be
 * retried reuses a connection only if it has been idle for under half as long as the task is known to allow.
 */
export class IdleConnections {
  readonly #connections: IdleConnection[] = [];
  #allowedMs = ASSUMED_MS;

  put(connection: IdleConnection): void {
    connection.idleSince = performance.now();
    this.#connections.push(connection);
  }

  take(canResend: boolean): IdleConnection | undefined {
    const newest = this.#connections.at(-1);
    if (!newest || canResend) return this.#connections.pop();
    const now = performance.now();
    const isFresh = now - newest.idleSince < this.#allowedMs / 2;
    this.#learn(now);
    return isFresh ? this.#connections.pop() : undefined;
  }

  closedByTask(connection: IdleConnection): void {
    const index = this.#connections.indexOf(connection);
    if (index < 0) return;
    this.#connections.splice(index, 1);
    this.#allowedMs = performance.now() - connection.idleSince;
  }

  sweep(): void {
    if (this.#connections.length === 0) return;
    const now = performance.now();
    this.#learn(now);
    while (now - (this.#connections[0]?.idleSince ?? now) > MAX_IDLE_MS) this.#connections.shift()?.close();
  }

  closeAll(): void {
    for (const connection of this.#connections.splice(0)) connection.close();
  }

  #learn(now: number): void {
    this.#allowedMs = Math.max(this.#allowedMs, now - (this.#connections[0]?.idleSince ?? now));
  }
}

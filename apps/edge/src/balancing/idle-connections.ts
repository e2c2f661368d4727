const MAX_IDLE_MS = 4000;
/** What a task is taken to allow until it has shown more, or less. */
const ASSUMED_MS = 10;

export interface IdleConnection {
  idleSince: number;
  close(): void;
}

/**
 * Kept connections to one target, the most recent last.
 *
 * A request that meets the task's own idle timeout is lost unless it can be sent again. So one that cannot
 * takes a connection only within half the idle time that this task has been seen to allow.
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

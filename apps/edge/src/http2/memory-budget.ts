import { MB } from "../limits.ts";
import type { Log } from "../settings.ts";

const CONNECTION_SHARE = 1 / 4;
/** A connection's limit while data arrives faster than closing connections can make room for it. */
const OVERRUN_BYTES = MB / 4;
const WARN_EVERY_MS = 60_000;

/** What one connection's open requests, and the data that waits for them, take up. */
export interface Account {
  readonly bytes: number;
  /** It may close this connection, or others, before it returns. */
  charge(bytes: number): void;
  release(bytes: number): void;
  /** Releases everything. Later charges are ignored. */
  close(): void;
}

/**
 * Limits the memory of HTTP/2 clients, for each connection and for all together. The largest connection is closed first.
 * Resetting streams would not do: data that Node has begun to write to a socket stays until it is read.
 */
export class MemoryBudget {
  readonly connectionBytes: number;
  readonly #totalBytes: number;
  readonly #log: Log;
  /** Each open account, and what closes its connection. */
  readonly #accounts = new Map<Account, () => void>();
  #bytes = 0;
  /** Of connections that were closed in this event loop turn. Node frees their memory only after it. */
  #closingBytes = 0;
  #warnedAt = -Infinity;

  constructor(totalBytes: number, log: Log) {
    this.connectionBytes = totalBytes * CONNECTION_SHARE;
    this.#totalBytes = totalBytes;
    this.#log = log;
  }

  open(closeConnection: () => void): Account {
    let isOpen = true;
    const add = (bytes: number): void => {
      if (!isOpen) return;
      account.bytes += bytes;
      this.#bytes += bytes;
    };
    const account = {
      bytes: 0,
      charge: (bytes: number): void => {
        add(bytes);
        const isOverrun = this.#closingBytes > this.#totalBytes;
        if (account.bytes > (isOverrun ? OVERRUN_BYTES : this.connectionBytes)) this.#evict(account);
        while (this.#bytes > this.#totalBytes) this.#evict(this.#largest());
      },
      release: (bytes: number): void => add(-bytes),
      close: (): void => {
        if (this.#closingBytes === 0 && account.bytes > 0) setImmediate(() => (this.#closingBytes = 0));
        this.#closingBytes += account.bytes;
        add(-account.bytes);
        isOpen = false;
        this.#accounts.delete(account);
      },
    };
    this.#accounts.set(account, closeConnection);
    return account;
  }

  #largest(): Account {
    return [...this.#accounts.keys()].reduce((largest, next) => (next.bytes > largest.bytes ? next : largest));
  }

  #evict(account: Account): void {
    const closeConnection = this.#accounts.get(account)!;
    account.close();
    closeConnection();
    if (performance.now() - this.#warnedAt < WARN_EVERY_MS) return;
    this.#warnedAt = performance.now();
    this.#log.warn(
      `HTTP/2 connections are being closed to stay within ${this.#totalBytes / MB} MB of memory, and ` +
        `${this.connectionBytes / MB} MB for each. If the traffic is wanted, raise BATON_EDGE_HTTP2_MB.`,
    );
  }
}

import { currentProcess } from "../process.ts";
import { Keyspace } from "../redis/keyspace.ts";
import type { RedisClient, RedisServer } from "../redis/server.ts";

type Listener = (...args: string[]) => void;

const commandNames = Object.getOwnPropertyNames(Keyspace.prototype)
  .filter((name) => /^[A-Z]+$/.test(name))
  .map((name) => name.toLowerCase());

/** The store extends it for TLS, which is not simulated. */
export const SentinelConnector = Object;

export class Redis implements RedisClient {
  readonly owner = currentProcess();
  readonly stream = { localAddress: this.owner.machine?.address ?? "10.0.0.99" };
  status: "connecting" | "ready" | "end" = "connecting";
  readonly #server: RedisServer = this.owner.world.redis;
  readonly #listeners = new Map<string, Listener>();
  #channel: string | undefined;
  /** Counts its connections: a command dies with the one that it was sent on. */
  #session = 0;
  #busyUntil = 0;

  constructor() {
    this.#server.clients.add(this);
    this.#connectIn(1);
  }

  on(event: string, listener: Listener): void {
    this.#listeners.set(event, listener);
  }

  subscribe(channel: string): Promise<void> {
    this.#channel = channel;
    return Promise.resolve();
  }

  disconnect(): void {
    this.status = "end";
    this.#server.clients.delete(this);
  }

  info(): Promise<unknown> {
    return this.#send(() => `run_id:${this.#server.run}\naof_enabled:1\nmaxmemory_policy:noeviction\n`);
  }

  evalsha(sha: string, _keyCount: 0, ...argv: string[]): Promise<unknown> {
    return this.#send(() => {
      const reply = this.#server.evaluate(sha, argv);
      this.#server.hearFrom(this.owner);
      return reply;
    });
  }

  eval(source: string, keyCount: 0, ...argv: string[]): Promise<unknown> {
    return this.evalsha(this.#server.load(source), keyCount, ...argv);
  }

  multi(): object {
    const queued: [string, unknown[]][] = [];
    const exec = (): Promise<unknown> =>
      this.#send(() => queued.map(([name, args]) => [null, this.#server.command(name, args)]));
    const batch: Record<string, unknown> = { exec };
    for (const name of commandNames) batch[name] = (...args: unknown[]) => queued.push([name, args]) && batch;
    return batch;
  }

  reconsider(): void {
    if (this.#server.isReachedBy(this.owner)) this.#connectIn(this.owner.world.random.between(20, 500));
    else if (this.owner.isAlive) this.#drop();
    else this.disconnect();
  }

  hear(channel: string, message: string): void {
    const { world } = this.owner;
    if (channel !== this.#channel || this.status !== "ready" || world.random.chance(world.noise.lostMessage)) return;
    this.owner.after(world.latency(1), () => this.#listeners.get("message")?.(channel, message));
  }

  #connectIn(ms: number): void {
    this.owner.after(ms, () => {
      if (this.status !== "connecting" || !this.#server.isReachedBy(this.owner)) return;
      this.status = "ready";
      this.#listeners.get("ready")?.();
    });
  }

  #drop(): void {
    if (this.status !== "ready") return;
    this.status = "connecting";
    this.#session++;
    this.owner.after(0, () => this.#listeners.get("close")?.());
  }

  /** Commands take effect in the order in which they were sent, and others' may come between them. */
  #send(effect: () => unknown): Promise<unknown> {
    const { world } = this.owner;
    const session = this.status === "ready" ? this.#session : -1;
    const { now } = world.clock;
    this.#busyUntil = Math.max(this.#busyUntil + 0.01, now + (world.random.chance(0.1) ? world.latency(2) : 0.2));
    return this.owner.call(this.#busyUntil - now, () => {
      const reply = session === this.#session && this.#server.upSince !== undefined ? effect() : undefined;
      if (reply !== undefined && !world.random.chance(world.noise.failedCall / 10)) return reply;
      this.owner.disturbedAt = Math.max(this.owner.disturbedAt, world.clock.now);
      throw new Error("Connection is closed.");
    });
  }

  static {
    for (const name of commandNames) {
      Object.assign(this.prototype, {
        [name](this: Redis, ...args: unknown[]) {
          return this.#send(() => this.#server.command(name, args));
        },
      });
    }
  }
}

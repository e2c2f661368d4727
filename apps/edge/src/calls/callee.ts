import type { CallBackend, ServiceRoutes } from "@baton/core";
import { callAddress, redirectPrefix } from "@baton/core/edge";
import { Backend } from "../balancing/backend.ts";
import { Backends } from "../balancing/backends.ts";
import { HoldQueue } from "../balancing/hold-queue.ts";
import { Pool, type PoolState } from "../balancing/pool.ts";
import { Traffic } from "../balancing/traffic.ts";

/** A port's pool is dropped once it has had no connection for this long. */
const UNUSED_MS = 60_000;
/** Bounds what a port scan can cost. */
const MAX_PORTS = 1024;
/** A task with no health check is ready once it runs, so for this long a refusal may mean that it is still starting. */
const STARTING_MS = 60_000;

/** One port of a service, as it is called. */
export interface CalledPort {
  pool: Pool;
  connections: number;
  usedAt: number;
}

/** A service that takes calls. It has a pool for each port that has been called, since any port may be. */
export class Callee {
  readonly prefix: [number, number];
  readonly ports = new Map<number, CalledPort>();
  #entry: ServiceRoutes;
  #traffic: Traffic;
  readonly #backends: Backends;
  readonly #hostId: string;
  /** When the newest of its tasks entered the table, on `performance.now()`. */
  #newestSince = performance.now();

  constructor(entry: ServiceRoutes, traffic: Traffic, backends: Backends, hostId: string) {
    this.prefix = redirectPrefix(entry.service);
    this.#entry = entry;
    this.#traffic = traffic;
    this.#backends = backends;
    this.#hostId = hostId;
  }

  /** Held calls that the new entry lets through to a draining task are sent before this returns. */
  update(entry: ServiceRoutes, traffic: Traffic, holdQueue: HoldQueue): void {
    const [before, now] = [this.#entry.calls, entry.calls];
    const isKnown = ({ task }: CallBackend): boolean => before?.backends.some((old) => old.task === task) ?? false;
    if (now?.backends.every(isKnown) === false) this.#newestSince = performance.now();
    this.#entry = entry;
    this.#traffic = traffic;
    const unblock = now?.unblock && now.unblock.at > (before?.unblock?.at ?? 0) ? now.unblock : undefined;
    for (const [port, { pool }] of this.ports) {
      pool.state = this.#stateOf(port);
      const draining = unblock && this.#resolve(unblock.backend, port);
      if (draining) holdQueue.release(pool, draining, unblock.callers);
    }
  }

  /** Returns nothing if too many of its ports are in use. */
  port(port: number): CalledPort | undefined {
    if (!this.ports.has(port) && this.ports.size < MAX_PORTS)
      this.ports.set(port, { pool: new Pool(this.#stateOf(port)), connections: 0, usedAt: 0 });
    return this.ports.get(port);
  }

  /** Returns whether it dropped any. */
  dropUnusedPorts(now: number): boolean {
    const before = this.ports.size;
    for (const [port, { connections, usedAt }] of this.ports) {
      if (connections === 0 && (now - usedAt > UNUSED_MS || before >= MAX_PORTS)) this.ports.delete(port);
    }
    return this.ports.size < before;
  }

  #stateOf(port: number): PoolState {
    const { service, calls, expected, holdTimeoutMs } = this.#entry;
    const backends = (calls?.backends ?? []).flatMap((backend) => this.#resolve(backend, port) ?? []);
    const startingUntil = this.#newestSince + STARTING_MS;
    return {
      service,
      traffic: this.#traffic,
      expected: expected && calls !== undefined,
      holdTimeoutMs,
      backends,
      startingUntil,
    };
  }

  #resolve(backend: CallBackend, port: number): Backend | undefined {
    const host = this.#hostId;
    const address = callAddress(this.#entry.calls!.networks, backend, backend.host === host);
    return address === undefined ? undefined : this.#backends.resolve({ ...backend, direct: { address, port, host } });
  }
}

import type { InFlight, Backend as BackendEntry } from "@baton/core";
import type { Clock } from "../clock.ts";
import { Backend, type BackendEvents } from "./backend.ts";

/** Every backend that is routed or still has something in flight. */
export class Backends {
  readonly #byKey = new Map<string, Backend>();
  readonly #hostId: string;
  readonly #clock: Clock;
  readonly #events: BackendEvents;

  constructor(hostId: string, clock: Clock, events: BackendEvents) {
    this.#hostId = hostId;
    this.#clock = clock;
    this.#events = events;
    clock.watch(this);
  }

  /** Returns undefined if the task has no address that this host can reach. */
  resolve({ task, node, direct, published, canary = false }: BackendEntry): Backend | undefined {
    const address = direct?.host === this.#hostId ? direct : published;
    if (!address) return undefined;
    const key = `${task} ${address.address} ${address.port}`;
    const backend = this.#byKey.get(key) ?? new Backend(task, node, address, this.#clock, this.#events);
    this.#byKey.set(key, backend);
    backend.retired = false;
    backend.isCanary = canary;
    return backend;
  }

  retireAllBut(routed: ReadonlySet<Backend>): void {
    for (const backend of this.#byKey.values()) if (!routed.has(backend) && !backend.retired) backend.retire();
  }

  inFlightToRetired(): Record<string, InFlight> {
    const backends = [...this.#byKey.values()];
    const routed = new Set(backends.filter(({ retired }) => !retired).map(({ task }) => task));
    const counts: Record<string, InFlight> = {};
    for (const { task, inFlight, streams } of backends) {
      if (inFlight === 0 || routed.has(task)) continue;
      const count = (counts[task] ??= { total: 0, streams: 0 });
      count.total += inFlight;
      count.streams += streams;
    }
    return counts;
  }

  takeReachedNodes(): string[] {
    const nodes = new Set<string>();
    for (const backend of this.#byKey.values()) {
      if (backend.reached) nodes.add(backend.node);
      backend.reached = false;
    }
    return [...nodes];
  }

  /** Probes one backend per node to see if the node is up, and every backend that has requests awaiting an answer. */
  probe(nodeIds: string[]): void {
    for (const node of nodeIds) {
      const backends = [...this.#byKey.values()].filter((backend) => backend.node === node);
      const healthy = backends.filter(({ downReason, retired }) => !downReason && !retired);
      // Prefer an HTTP task, because some databases ban a client that keeps connecting without logging in.
      const sample = healthy.find(({ detectedProtocol }) => detectedProtocol === "http") ?? healthy[0];
      for (const backend of backends) backend.suspect(backend === sample || backend.inFlight > backend.streams);
    }
  }

  tick(): void {
    for (const [key, backend] of this.#byKey) {
      if (backend.retired && backend.inFlight === 0) {
        backend.endProbe();
        this.#byKey.delete(key);
      } else backend.tick();
    }
  }

  close(): void {
    for (const backend of this.#byKey.values()) {
      backend.retire();
      backend.endProbe();
    }
  }
}

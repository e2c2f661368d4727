import type { InFlight, Target as TargetEntry } from "@baton/core";
import type { Clock } from "../clock.ts";
import { Target, type TargetEvents } from "./target.ts";

/** Every target that is routed or still has something in flight. */
export class Targets {
  readonly #byKey = new Map<string, Target>();
  readonly #hostId: string;
  readonly #clock: Clock;
  readonly #events: TargetEvents;

  constructor(hostId: string, clock: Clock, events: TargetEvents) {
    this.#hostId = hostId;
    this.#clock = clock;
    this.#events = events;
    clock.watch(this);
  }

  /** Returns undefined if the task has no address that this host can reach. */
  resolve({ task, node, direct, published, canary = false }: TargetEntry): Target | undefined {
    const address = direct?.host === this.#hostId ? direct : published;
    if (!address) return undefined;
    const key = `${task} ${address.address} ${address.port}`;
    const target = this.#byKey.get(key) ?? new Target(task, node, address, this.#clock, this.#events);
    this.#byKey.set(key, target);
    target.retired = false;
    target.isCanary = canary;
    return target;
  }

  retireAllBut(routed: ReadonlySet<Target>): void {
    for (const target of this.#byKey.values()) if (!routed.has(target) && !target.retired) target.retire();
  }

  inFlightToRetired(): Record<string, InFlight> {
    const targets = [...this.#byKey.values()];
    const routed = new Set(targets.filter(({ retired }) => !retired).map(({ task }) => task));
    const counts: Record<string, InFlight> = {};
    for (const { task, inFlight, streams } of targets) {
      if (inFlight === 0 || routed.has(task)) continue;
      const count = (counts[task] ??= { total: 0, streams: 0 });
      count.total += inFlight;
      count.streams += streams;
    }
    return counts;
  }

  takeReachedNodes(): string[] {
    const nodes = new Set<string>();
    for (const target of this.#byKey.values()) {
      if (target.reached) nodes.add(target.node);
      target.reached = false;
    }
    return [...nodes];
  }

  /** Probes one target per node to see if the node is up, and every target that has requests awaiting an answer. */
  probe(nodeIds: string[]): void {
    for (const node of nodeIds) {
      const targets = [...this.#byKey.values()].filter((target) => target.node === node);
      const healthy = targets.filter(({ downReason, retired }) => !downReason && !retired);
      // Prefer an HTTP task, because some databases ban a client that keeps connecting without logging in.
      const sample = healthy.find(({ detectedProtocol }) => detectedProtocol === "http") ?? healthy[0];
      for (const target of targets) target.suspect(target === sample || target.inFlight > target.streams);
    }
  }

  tick(): void {
    for (const [key, target] of this.#byKey) {
      if (target.retired && target.inFlight === 0) {
        target.endProbe();
        this.#byKey.delete(key);
      } else target.tick();
    }
  }

  close(): void {
    for (const target of this.#byKey.values()) {
      target.retire();
      target.endProbe();
    }
  }
}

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

  /** Nothing, if this host has no way to it. */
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

  /** One task that accepts speaks for its node. Those with requests waiting are tried for their own sake. */
  probe(nodeIds: string[]): void {
    for (const node of nodeIds) {
      const targets = [...this.#byKey.values()].filter((target) => target.node === node);
      const sound = targets.filter(({ trouble, retired }) => !trouble && !retired);
      // Some databases ban a client that keeps connecting without logging in.
      const witness = sound.find(({ manner }) => manner === "http") ?? sound[0];
      for (const target of targets) target.doubt(target === witness || target.inFlight > target.streams);
    }
  }

  tick(): void {
    for (const [key, target] of this.#byKey) {
      if (target.retired && target.inFlight === 0) {
        target.dispose();
        this.#byKey.delete(key);
      } else target.tick();
    }
  }

  close(): void {
    for (const target of this.#byKey.values()) {
      target.retire();
      target.dispose();
    }
  }
}

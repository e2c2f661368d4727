import type { ServiceRoutes, TrafficCounts } from "@baton/core";
import { linkKey, noTraffic, requestsIn } from "@baton/core/edge";

/** A caller is reported for this long after its last connection has closed. */
const REMEMBERED_MS = 60_000;

/** The calls from one service to another. */
export class Link {
  readonly caller: string;
  readonly callee: string;
  counts = noTraffic();
  connections = 0;
  usedAt = 0;

  constructor(caller: string, callee: string) {
    this.caller = caller;
    this.callee = callee;
  }
}

/** Tells from a connection's source address which service is calling, and counts the calls of each pair. */
export class Callers {
  /** By address, for the containers on this host. */
  #services = new Map<string, string>();
  readonly #links = new Map<string, Link>();

  update(table: ServiceRoutes[], hostId: string): void {
    this.#services = new Map(
      table.flatMap(({ service, sources }) => (sources?.[hostId] ?? []).map((address) => [address, service] as const)),
    );
    // The counts of a service that is gone must not go to a later one of its name.
    const present = new Set(table.map(({ service }) => service));
    for (const [key, { callee }] of this.#links) if (!present.has(callee)) this.#links.delete(key);
  }

  /** Nothing, for a container that is not a task, or whose address has yet to reach the table. */
  link(source: string, callee: string): Link | undefined {
    const caller = this.#services.get(source);
    if (caller === undefined) return undefined;
    const key = linkKey(caller, callee);
    if (!this.#links.has(key)) this.#links.set(key, new Link(caller, callee));
    return this.#links.get(key);
  }

  /** By service, those that call it. */
  report(): Record<string, string[]> {
    const callers: Record<string, string[]> = {};
    for (const { caller, callee } of this.#links.values()) (callers[callee] ??= []).push(caller);
    return callers;
  }

  /** What was counted since the last call, by `linkKey`. */
  takeCounts(now: number): Map<string, TrafficCounts> {
    const taken = new Map<string, TrafficCounts>();
    for (const [key, link] of this.#links) {
      if (requestsIn(link.counts) + link.counts.errors > 0) taken.set(key, link.counts);
      link.counts = noTraffic();
      if (link.connections === 0 && now - link.usedAt > REMEMBERED_MS) this.#links.delete(key);
    }
    return taken;
  }
}

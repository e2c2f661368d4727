import {
  callAddress,
  type EdgeReport,
  type InFlight,
  listenersNeeded,
  LoadMeter,
  type ServiceRoutes,
  type Backend,
} from "@baton/core";
import { EdgeStore, type RouteFeed, type RouteTable } from "@baton/store/edge";
import { ORIGIN } from "../clock.ts";
import type { Container } from "../machine/container.ts";
import type { Process } from "../process.ts";
import { type Call, callOnward } from "./calls.ts";
import { logOf, storeSettings } from "./settings.ts";

export interface Request {
  service: string;
  /** `Infinity` is a stream that only its task ends. */
  lastsMs: number;
  arrivedAt: number;
  /** Unset while it is held. */
  container?: Container;
  /** How many calls follow, each made by the task that got the one before. */
  hops: number;
  /** Set if it is a call from a task. */
  call?: Call;
  /** The call that its task is waiting for, if an edge has that. */
  awaited?: Request;
}

export interface EdgeObserver {
  /** All that ever ran. */
  readonly edges: Edge[];
  applied(edge: Edge, before: RouteTable): void;
  /** It lets a held call through to a draining task. */
  unblocked(edge: Edge, container: Container): void;
}

export const backendsOf = (entry: ServiceRoutes | undefined): Backend[] =>
  entry ? [...entry.ports, ...entry.routes].flatMap(({ targets }) => targets) : [];

/** The tasks that get requests from outside or calls from other services. */
export const routedIn = (entry: ServiceRoutes | undefined): Pick<Backend, "task" | "canary">[] => [
  ...backendsOf(entry),
  ...(entry?.calls?.backends ?? []),
];

export const taskOf = ({ labels }: Container): string => labels["baton.task"]!;

/** The real route feed, and a model of the proxy behind it. */
export class Edge {
  readonly process: Process;
  table: RouteTable = new Map();
  requests: Request[] = [];
  /** By service: the last moment at which a request was being held. */
  readonly heldAt = new Map<string, number>();
  /** The longest that it takes to apply a table. */
  lagMs = 0;
  /** Something else has the ports that it has not opened yet. */
  cannotBind = false;
  readonly #listeners = new Set<string>();
  readonly #observer: EdgeObserver;
  /** By service, those that have called it. */
  readonly #callers: Record<string, string[]> = {};
  readonly #meters = new Map<string, LoadMeter>();
  readonly #trials: NonNullable<EdgeReport["trials"]> = {};
  #feed: RouteFeed | undefined;
  #reached: string[] = [];
  #talliedAt = 0;

  constructor(process: Process, observer: EdgeObserver) {
    this.process = process;
    this.#observer = observer;
    process.after(0, () => {
      this.#feed = new EdgeStore(storeSettings(process), logOf(process)).followRoutes({
        apply: (table) => this.#apply(table),
        report: () => this.#report(),
        probe: (nodes) => this.#probe(nodes),
      });
    });
  }

  routesTo(container: Container): boolean {
    return routedIn(this.table.get(container.labels["baton.service"]!)).some(({ task }) => task === taskOf(container));
  }

  receive(service: string, lastsMs: number, count: number): void {
    this.process.after(0, () => {
      for (let i = 0; i < count; i++) this.#dispatch(this.#open(service, lastsMs));
      if (this.requests.some(({ container }) => !container)) this.#feed?.nudge();
    });
  }

  /** The port on which it takes a service's calls, if it does. */
  callPort(service: string): number | undefined {
    const { isAlive, startedAt } = this.process;
    return isAlive && this.table.get(service)?.calls ? 32768 + Math.floor(startedAt % 28_000) : undefined;
  }

  /** The kernel accepts the connection also for an edge that is frozen. */
  receiveCall(call: Call, onOpen: (request: Request) => void): void {
    this.process.after(0, () => {
      const request = Object.assign(this.#open(call.service, call.lastsMs), { call, hops: call.hops });
      onOpen(request);
      const isNewCaller = this.#noteCaller(request);
      this.#dispatch(request);
      if (isNewCaller || !request.container) this.#feed?.nudge();
    });
  }

  /** As the real one does, it goes by the source address, which may reach the table later than the call. */
  #callerOf({ call }: Request): string | undefined {
    const { host } = this.process;
    return call && [...this.table.values()].find(({ sources }) => sources?.[host]?.includes(call.source))?.service;
  }

  #noteCaller(request: Request): boolean {
    const caller = this.#callerOf(request);
    if (caller === undefined || this.#callers[request.service]?.includes(caller)) return false;
    (this.#callers[request.service] ??= []).push(caller);
    return true;
  }

  #unblock({ service, calls }: ServiceRoutes, before: ServiceRoutes | undefined): void {
    const unblock = calls?.unblock;
    if (!unblock || unblock.at <= (before?.calls?.unblock?.at ?? 0)) return;
    const [container] = this.#containersOf([unblock.backend]);
    for (const request of this.requests) {
      if (!container || request.container || request.service !== service) continue;
      if (!unblock.callers.includes(this.#callerOf(request) ?? "")) continue;
      this.#observer.unblocked(this, container);
      this.#send(request, container);
    }
  }

  async #apply(table: RouteTable): Promise<void> {
    const { world } = this.process;
    if (this.lagMs > 0) await this.process.call(world.random.span(1, this.lagMs), () => {});
    const before = this.table;
    this.table = table;
    this.#observer.applied(this, before);
    for (const [service, entry] of table) this.#unblock(entry, before.get(service));
    for (const [service, entry] of before) if (entry !== table.get(service)) this.#sendLastRequests(entry);
    for (const request of this.requests) if (!request.container) this.#dispatch(request);
  }

  /** The worst case: a request went to a task just before the task left the table, and another comes just after. */
  #sendLastRequests(before: ServiceRoutes): void {
    const { random } = this.process.world;
    for (const container of this.#containersOf(routedIn(before))) {
      if (this.routesTo(container) || !random.chance(before.loadWindowMs ? 0.2 : 0.5)) continue;
      this.#send(this.#open(before.service, random.chance(0.15) ? Infinity : random.span(5, 3000)), container);
      if (random.chance(0.5)) this.#open(before.service, 10);
    }
  }

  #containersOf(targets: Pick<Backend, "task">[]): Container[] {
    const all = this.process.world.containers();
    return all.filter((container) => container.isRunning && targets.some(({ task }) => task === taskOf(container)));
  }

  #open(service: string, lastsMs: number): Request {
    const { clock, random, callees } = this.process.world;
    const hops = callees.has(service) ? random.pick([0, 1, 2, 2, 2]) : 0;
    const request = { service, lastsMs, hops, arrivedAt: clock.now };
    this.requests = [...this.requests, request];
    this.#meters.get(service)?.add(1, this.#now());
    return request;
  }

  #dispatch(request: Request): void {
    const { clock, random } = this.process.world;
    const entry = this.table.get(request.service);
    const { networks = [], backends = [] } = entry?.calls ?? {};
    const reached = backends.filter((backend) => callAddress(networks, backend, backend.host === this.process.host));
    const containers = this.#containersOf(request.call ? reached : routedIn(entry));
    if (containers.length > 0) this.#send(request, random.pick(containers));
    else if (entry?.expected && (entry.calls || !request.call) && clock.now < request.arrivedAt + entry.holdTimeoutMs)
      this.heldAt.set(request.service, clock.now);
    else this.#close(request);
  }

  #send(request: Request, container: Container): void {
    request.container = container;
    if (request.lastsMs === Infinity) return;
    const answer = (): void =>
      void this.process.after(0, () => {
        this.#close(request);
        if (!this.routesTo(container)) this.#feed?.nudge();
      });
    this.process.world.clock.after(request.lastsMs, () =>
      callOnward(this.#observer.edges, container, request.hops, answer, (awaited) => (request.awaited = awaited)),
    );
  }

  /** Its callers' connections are cut. */
  kill(): void {
    this.process.kill();
    for (const request of this.requests) this.#close(request);
  }

  #close(request: Request): void {
    if (!this.requests.includes(request)) return;
    this.requests = this.requests.filter((other) => other !== request);
    this.#meters.get(request.service)?.add(-1, this.#now());
    request.call?.onEnd();
  }

  #report(): EdgeReport {
    for (const request of this.requests) {
      this.#noteCaller(request);
      if (!request.container) this.#dispatch(request);
      else if (!request.container.isRunning) this.#close(request);
    }
    const report = {
      inFlight: {},
      held: {},
      listeners: {},
      callPorts: {},
      callers: this.#callers,
      reached: this.#reached.splice(0),
    } as EdgeReport;
    for (const { service, container, lastsMs } of this.requests) {
      if (!container) report.held[service] = (report.held[service] ?? 0) + 1;
      else if (!this.routesTo(container)) {
        const count: InFlight = (report.inFlight[taskOf(container)] ??= { total: 0, streams: 0 });
        count.total++;
        if (lastsMs === Infinity) count.streams++;
      }
    }
    const isTallyDue = this.#now() - this.#talliedAt >= 900;
    if (isTallyDue) this.#talliedAt = this.#now();
    for (const [service, entry] of this.table) {
      for (const key of listenersNeeded(entry)) report.listeners[key] = this.#listen(key);
      if (entry.calls) report.callPorts![service] = this.callPort(service)!;
      if (entry.loadWindowMs)
        (report.load ??= {})[service] = this.#meter(service, entry.loadWindowMs).read(this.#now());
      if (entry.split && isTallyDue) this.#tally(entry, entry.split);
      if (entry.split && this.#trials[service]) (report.trials ??= {})[service] = this.#trials[service];
    }
    return report;
  }

  #listen(key: string): true | string {
    if (!this.cannotBind) this.#listeners.add(key);
    return this.#listeners.has(key) || "address already in use";
  }

  #meter(service: string, windowMs: number): LoadMeter {
    if (this.#meters.get(service)?.windowMs !== windowMs) {
      this.#meters.set(service, new LoadMeter(windowMs, this.#now()));
      this.#meters
        .get(service)!
        .add(this.requests.filter((request) => request.service === service).length, this.#now());
    }
    return this.#meters.get(service)!;
  }

  /** A service on trial gets a hundred quick requests a second. */
  #tally(entry: ServiceRoutes, { trial, percent }: NonNullable<ServiceRoutes["split"]>): void {
    if (this.#trials[entry.service]?.trial !== trial) {
      const none = { requests: 0, errors: 0, waitedMs: 0 };
      this.#trials[entry.service] = { trial, canary: { ...none }, stable: { ...none } };
    }
    for (const [side, requests] of [
      ["canary", percent],
      ["stable", 100 - percent],
    ] as const) {
      const [container] = this.#containersOf(routedIn(entry).filter(({ canary }) => !canary === (side === "stable")));
      const tally = this.#trials[entry.service]![side];
      if (container) tally.requests += requests;
      if (container?.app.answersBadly) tally.errors += requests;
    }
  }

  #probe(nodes: string[]): void {
    const doubted = [...this.table.values()].flatMap(backendsOf).filter(({ node }) => nodes.includes(node));
    for (const target of doubted) {
      if (this.#containersOf([target])[0]?.machine.isReachedBy(this.process)) this.#reached.push(target.node);
    }
  }

  #now(): number {
    return Math.floor(ORIGIN + this.process.world.clock.now);
  }
}

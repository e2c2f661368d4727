import type { Socket } from "node:net";
import {
  type EdgeReport,
  listenerKey,
  routeKey,
  type ServiceRoutes,
  type Target as TargetEntry,
  type TrafficCounts,
} from "@baton/core/edge";
import type { RouteFollower, RouteTable } from "@baton/store/edge";
import { Pool } from "./balancing/pool.ts";
import { Targets } from "./balancing/targets.ts";
import { Traffic } from "./balancing/traffic.ts";
import { WaitingRoom } from "./balancing/waiting-room.ts";
import { Clock } from "./clock.ts";
import type { Context } from "./context.ts";
import { type Door, Entrance } from "./entrance.ts";
import { NodeConnection } from "./fallback/client-connection.ts";
import { nodeTransport } from "./fallback/task-connection.ts";
import { AccessLog } from "./http/access-log.ts";
import type { Destination } from "./http/exchange.ts";
import type { Handler } from "./http/message.ts";
import { ClientConnection } from "./http1/client-connection.ts";
import { http1Transport } from "./http1/task-connection.ts";
import { h2cTransport } from "./http2/task-session.ts";
import { type Binding, Listeners, type SocketSource } from "./listeners.ts";
import { type Claim, winningClaims } from "./routing/claims.ts";
import { Guards } from "./routing/guards.ts";
import { portHandler, type Site, siteHandler } from "./routing/handlers.ts";
import { normalPath } from "./routing/paths.ts";
import { Route } from "./routing/route.ts";
import { Router, type Rule } from "./routing/router.ts";
import { Secrets } from "./routing/secrets.ts";
import type { EdgeSettings, Log } from "./settings.ts";
import { AutoCertificates, type CertificateStore } from "./tls/auto-certificates.ts";
import { Keyring } from "./tls/keyring.ts";

/** For idle connections to a port that is no longer published. */
const CLOSED_PORT_IDLE_MS = 0;

export interface ProxyOptions {
  settings: EdgeSettings;
  store: CertificateStore;
  sockets: SocketSource;
  hostId: string;
  log: Log;
  /** Whether Node's llhttp passed its check. */
  useLlhttp: boolean;
  /** Called when the report has changed in a way that someone may be waiting for. */
  nudge: () => void;
}

/** Turns route tables into open ports and pools of tasks, and says what is still in flight. */
export class Proxy implements RouteFollower, Site {
  router = new Router<Route>();
  guards = new Guards([]);
  readonly #context: Context;
  readonly #targets: Targets;
  readonly #secrets: Secrets;
  readonly #keyring: Keyring;
  readonly #certificates: AutoCertificates;
  readonly #entrance: Entrance;
  readonly #listeners: Listeners;
  readonly #siteHandler: Handler;
  readonly #storeTime: () => number;
  #pools = new Map<string, Pool>();
  #doors = new Map<string, Door>();
  #traffic = new Map<string, Traffic>();
  /** Kept connections go on using the one of their port, so it is changed in place. */
  readonly #destinations = new WeakMap<Pool, Destination>();
  #isAccepting = true;
  #isClosed = false;

  constructor({ settings, store, sockets, hostId, log, useLlhttp, nudge }: ProxyOptions) {
    const clock = new Clock();
    const waitingRoom = new WaitingRoom(settings.limits, nudge);
    const accessLog = settings.accessLog === undefined ? undefined : new AccessLog(settings.accessLog, log);
    const transports = { http: useLlhttp ? http1Transport : nodeTransport, h2c: h2cTransport };
    this.#context = { settings, clock, log, waitingRoom, accessLog, transports };
    this.#storeTime = () => store.now();
    clock.watch(waitingRoom);
    this.#targets = new Targets(hostId, clock, { onRecovered: () => waitingRoom.tick(), onDrained: nudge });
    this.#secrets = new Secrets((stack, content) => store.vault.read(stack, content), log);
    this.#keyring = new Keyring(log);
    this.#entrance = new Entrance(this.#context, useLlhttp ? ClientConnection : NodeConnection, this.#keyring);
    this.#listeners = new Listeners(sockets, { onConnection: this.#admit, onChange: nudge }, log);
    const canAnswer = (): boolean => this.#listeners.states().http === true;
    this.#certificates = new AutoCertificates(store, this.#keyring, settings.acme, log, canAnswer);
    this.#siteHandler = siteHandler(this.#context, this);
  }

  async apply(table: RouteTable): Promise<void> {
    const services = [...table.values()];
    const routes = services.flatMap((service) => service.routes);
    await this.#secrets.load(services);
    this.#keyring.update(services, this.#secrets);
    this.#entrance.useUnnamed(await this.#keyring.unnamed());
    await this.#certificates.want(
      routes.flatMap(({ host, tls }) => (tls === "auto" && host && !host.includes("*") ? [host] : [])),
    );
    this.#switchTo(services);
  }

  report(): EdgeReport {
    const measured = { load: {}, trials: {} };
    for (const [service, traffic] of this.#traffic) traffic.addTo(measured, service);
    return {
      ...measured,
      inFlight: this.#targets.inFlightToRetired(),
      held: this.#context.waitingRoom.counts(),
      listeners: this.#listeners.states(),
      reached: this.#targets.takeReachedNodes(),
    };
  }

  /** What was counted since the last call, for the services that had any request. */
  takeCounts(): Map<string, TrafficCounts> {
    const taken = new Map<string, TrafficCounts>();
    for (const [service, traffic] of this.#traffic) {
      const counts = traffic.takeCounts();
      if (counts) taken.set(service, counts);
    }
    return taken;
  }

  probe(nodeIds: string[]): void {
    this.#targets.probe(nodeIds);
  }

  challengeAnswer(host: string, token: string): Promise<string | undefined> | undefined {
    return this.#certificates.challengeAnswer(host, token);
  }

  /** Resolves when each port of the last table is open or has failed. */
  listening(): Promise<void> {
    return this.#listeners.allTried();
  }

  /** Takes no more connections, and resolves when the last has ended. Tables are followed meanwhile. */
  drain(idleMs: number): Promise<void> {
    this.#isAccepting = false;
    this.#listeners.want([]);
    this.#entrance.windDown(idleMs);
    return this.#entrance.whenEmpty();
  }

  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#isAccepting = false;
    this.#listeners.want([]);
    this.#entrance.destroyAll();
    this.#targets.close();
    this.#context.clock.stop();
    await this.#certificates.close();
    await this.#context.accessLog?.close();
  }

  readonly #admit = (key: string, port: number, socket: Socket): void => {
    const door = this.#doors.get(key);
    if (door) this.#entrance.admit(key, port, socket, door);
    else socket.destroy();
  };

  /** Synchronous, so that no request sees half of a table. */
  #switchTo(services: ServiceRoutes[]): void {
    const [oldPools, oldDoors] = [this.#pools, this.#doors];
    this.#pools = new Map();
    this.#doors = new Map();
    this.#traffic = new Map(
      services.map(({ service }) => [service, this.#traffic.get(service) ?? new Traffic(this.#storeTime)]),
    );
    for (const entry of services) this.#traffic.get(entry.service)!.follow(entry);
    for (const pool of oldPools.values()) pool.state = { ...pool.state, expected: false, targets: [] };
    const poolFor = (key: string, { owner, entry }: Claim<{ targets: TargetEntry[] }>): Pool => {
      const { service, expected, holdTimeoutMs } = owner;
      const targets = entry.targets.flatMap((target) => this.#targets.resolve(target) ?? []);
      const state = { service, traffic: this.#traffic.get(service)!, expected, holdTimeoutMs, targets };
      const pool = oldPools.get(key) ?? new Pool(state);
      pool.state = state;
      this.#pools.set(key, pool);
      return pool;
    };
    const bindings = [...this.#openRoutes(services, poolFor), ...this.#openPorts(services, poolFor)];
    this.#targets.retireAllBut(new Set([...this.#pools.values()].flatMap(({ state }) => state.targets)));
    if (this.#isAccepting) this.#listeners.want(bindings);
    const closed = [...oldDoors.keys()].filter((key) => !this.#doors.has(key));
    if (closed.length > 0) this.#entrance.windDown(CLOSED_PORT_IDLE_MS, (key) => closed.includes(key));
    this.#context.waitingRoom.tick();
  }

  #openPorts(services: ServiceRoutes[], poolFor: PoolFor): Binding[] {
    return [...winningClaims(services, ({ ports }: ServiceRoutes) => ports, listenerKey)].map(([key, claim]) => {
      const { protocol, hostIp, published } = claim.entry;
      const pool = poolFor(`port ${key}`, claim);
      const destination = this.#destinations.get(pool) ?? { pool, protocol: "http" };
      destination.protocol = protocol === "h2c" ? "h2c" : "http";
      this.#destinations.set(pool, destination);
      this.#doors.set(key, {
        handler: protocol === "tcp" ? undefined : portHandler(this.#context, destination),
        tcp: protocol === "tcp" || protocol === undefined ? pool : undefined,
        secure: false,
      });
      // 0.0.0.0 and :: together are one socket for both families.
      const isDual = claim.owner.ports.some((port) => listenerKey(port) === key && port.hostIp !== hostIp);
      return { key, host: isDual ? undefined : hostIp, port: published };
    });
  }

  #openRoutes(services: ServiceRoutes[], poolFor: PoolFor): Binding[] {
    const { httpPort, httpsPort } = this.#context.settings;
    const claims = winningClaims(services, ({ routes }: ServiceRoutes) => routes, routeKey);
    const rules = [...claims].map(([key, claim]): [Rule, Route] => [
      { ...claim.entry, path: normalPath(claim.entry.path) },
      new Route(claim.entry, poolFor(`route ${key}`, claim), this.#secrets, httpsPort),
    ]);
    this.router = new Router();
    for (const [rule, route] of rules) this.router.add(rule, route);
    this.guards = new Guards(rules);
    const bindings: Binding[] = claims.size > 0 ? [{ key: "http", host: undefined, port: httpPort }] : [];
    if (services.some(({ routes }) => routes.some(({ tls }) => tls)))
      bindings.push({ key: "https", host: undefined, port: httpsPort });
    for (const { key } of bindings)
      this.#doors.set(key, { handler: this.#siteHandler, tcp: undefined, secure: key === "https" });
    return bindings;
  }
}

type PoolFor = (key: string, claim: Claim<{ targets: TargetEntry[] }>) => Pool;

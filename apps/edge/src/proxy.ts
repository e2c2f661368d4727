import type { Socket } from "node:net";
import {
  type EdgeReport,
  listenerKey,
  routeKey,
  type ServiceRoutes,
  type Backend as BackendEntry,
  type TrafficCounts,
} from "@baton/core/edge";
import type { RouteFollower, RouteTable } from "@baton/store/edge";
import { Acceptor, type Frontend } from "./acceptor.ts";
import { HoldQueue } from "./balancing/hold-queue.ts";
import { Pool } from "./balancing/pool.ts";
import { Backends } from "./balancing/backends.ts";
import { Traffic } from "./balancing/traffic.ts";
import { Calls } from "./calls/calls.ts";
import { Clock } from "./clock.ts";
import type { Context } from "./context.ts";
import { AccessLog } from "./http/access-log.ts";

import type { Handler } from "./http/message.ts";
import { llhttpParsers } from "./http1/llhttp.ts";
import { nodeHttpParsers } from "./http1/node-http.ts";
import { http1Transport } from "./http1/task-connection.ts";
import { h2cTransport } from "./http2/task-session.ts";
import { type Binding, Listeners, type SocketSource } from "./listeners.ts";
import type { Credentials } from "./process/saved-table.ts";
import { Buckets } from "./middlewares/rate-limit.ts";
import { type PoolFor, StageBuilder } from "./middlewares/stages.ts";
import { type OwnedEntry, resolveConflicts } from "./routing/conflicts.ts";
import { BypassDetector } from "./routing/bypass-detector.ts";
import { type PortDestination, portHandler, type Routing, routeHandler } from "./routing/handlers.ts";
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
  /** Called when the report has changed in a way that a rollout or a wake-up may be waiting for. */
  reportNow: () => void;
  /** Those of an earlier process. They serve until Redis has others. */
  credentials?: Credentials | undefined;
  onCertificate?: () => void;
}

/** Turns route tables into open ports and pools of backends, and reports what is still in flight. */
export class Proxy implements RouteFollower, Routing {
  router = new Router<Route>();
  bypassDetector = new BypassDetector([]);
  readonly #context: Context;
  readonly #backends: Backends;
  readonly #secrets: Secrets;
  readonly #keyring: Keyring;
  readonly #certificates: AutoCertificates;
  readonly #acceptor: Acceptor;
  readonly #listeners: Listeners;
  readonly #calls: Calls;
  readonly #routeHandler: Handler;
  readonly #storeTime: () => number;
  readonly #log: Log;
  #pools = new Map<string, Pool>();
  #frontends = new Map<string, Frontend>();
  #traffic = new Map<string, Traffic>();
  /** Open connections keep a reference to their port's destination, so it is updated in place. */
  readonly #destinations = new WeakMap<Pool, PortDestination>();
  readonly #buckets = new Buckets();
  /** What is wrong with the table's middlewares. Each is logged once, when it first appears. */
  #problems = new Set<string>();
  #isAccepting = true;
  #isClosed = false;

  constructor({
    settings,
    store,
    sockets,
    hostId,
    log,
    useLlhttp,
    reportNow,
    credentials,
    onCertificate,
  }: ProxyOptions) {
    const clock = new Clock();
    const holdQueue = new HoldQueue(settings.limits, reportNow);
    const accessLog = settings.accessLog === undefined ? undefined : new AccessLog(settings.accessLog, log);
    const parsers = useLlhttp ? llhttpParsers : nodeHttpParsers;
    const transports = { http: http1Transport(parsers), h2c: h2cTransport };
    this.#context = { settings, log, clock, holdQueue, accessLog, parsers, transports };
    this.#log = log;
    this.#storeTime = () => store.now();
    clock.watch(holdQueue);
    this.#backends = new Backends(hostId, clock, { onRecovered: () => holdQueue.tick(), onDrained: reportNow });
    this.#secrets = new Secrets((stack, content) => store.vault.read(stack, content), log, credentials?.secrets);
    this.#keyring = new Keyring(log);
    this.#acceptor = new Acceptor(this.#context, this.#keyring);
    this.#listeners = new Listeners(sockets, { onConnection: this.#onConnection, onChange: reportNow }, log, useLlhttp);
    this.#calls = new Calls({
      context: this.#context,
      backends: this.#backends,
      sockets,
      keyring: this.#keyring,
      hostId,
      log,
      reportNow,
      onPoolsDropped: () => this.#retireUnusedBackends(),
    });
    const canAnswer = (): boolean => this.#listeners.states().http === true;
    this.#certificates = new AutoCertificates(store, this.#keyring, settings.acme, log, { canAnswer, onCertificate });
    for (const [host, issued] of credentials?.certificates ?? []) this.#certificates.load(host, issued);
    this.#routeHandler = routeHandler(this.#context, this);
  }

  async apply(table: RouteTable, withoutRedis = false): Promise<void> {
    const services = [...table.values()];
    const routes = services.flatMap((service) => service.routes);
    await this.#secrets.load(services, withoutRedis);
    this.#keyring.update(services, this.#secrets);
    this.#acceptor.setDefaultCertificate(await this.#keyring.defaultCertificate());
    await this.#certificates.want(
      routes.flatMap(({ host, tls }) => (tls === "auto" && host && !host.includes("*") ? [host] : [])),
    );
    this.#switchTo(services);
  }

  credentials(): Credentials {
    return { secrets: this.#secrets.all, certificates: this.#certificates.loaded };
  }

  report(): EdgeReport {
    const measured = { load: {}, trials: {} };
    for (const [service, traffic] of this.#traffic) traffic.addTo(measured, service);
    return {
      ...measured,
      inFlight: this.#backends.inFlightToRetired(),
      held: this.#context.holdQueue.counts(),
      listeners: this.#listeners.states(),
      callPorts: this.#isAccepting ? this.#calls.listeners.ports() : undefined,
      callers: this.#calls.callers.report(),
      hasMiddlewares: true,
      reached: this.#backends.takeReachedNodes(),
    };
  }

  /** What was counted since the last call, for the services and the pairs of services that had any request. */
  takeCounts(): Map<string, TrafficCounts> {
    const taken = this.#calls.callers.takeCounts(this.#context.clock.now);
    for (const [service, traffic] of this.#traffic) traffic.moveCounts(taken, service);
    return taken;
  }

  probe(nodeIds: string[]): void {
    this.#backends.probe(nodeIds);
  }

  challengeAnswer(host: string, token: string): Promise<string | undefined> | undefined {
    return this.#certificates.challengeAnswer(host, token);
  }

  /** Resolves when each port of the last table is open or has failed. */
  async listening(): Promise<void> {
    await Promise.all([this.#listeners.allTried(), this.#calls.listeners.allTried()]);
  }

  /** Stops accepting, and resolves when the last connection has ended. New route tables still apply meanwhile. */
  async drain(idleMs: number, callIdleMs: number = idleMs): Promise<void> {
    this.#stopAccepting();
    this.#acceptor.shutDown(idleMs);
    this.#calls.acceptor.shutDown(callIdleMs);
    await Promise.all([this.#acceptor.whenEmpty(), this.#calls.acceptor.whenEmpty()]);
  }

  /** Cuts the connections from outside, and leaves those between services. */
  cutClients(): void {
    this.#acceptor.destroyAll();
  }

  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#stopAccepting();
    this.#acceptor.destroyAll();
    this.#calls.acceptor.destroyAll();
    this.#backends.close();
    this.#context.clock.stop();
    await this.#certificates.close();
    await this.#context.accessLog?.close();
  }

  #stopAccepting(): void {
    this.#isAccepting = false;
    this.#listeners.want([]);
    this.#calls.listeners.want([]);
  }

  #retireUnusedBackends(): void {
    const pools = [...this.#pools.values(), ...this.#calls.pools];
    this.#backends.retireAllBut(new Set(pools.flatMap(({ state }) => state.backends)));
  }

  readonly #onConnection = (key: string, port: number, socket: Socket): void => {
    const frontend = this.#frontends.get(key);
    if (frontend) this.#acceptor.accept(key, port, socket, frontend);
    else socket.destroy();
  };

  /** Synchronous, so that no request sees half of a table. */
  #switchTo(services: ServiceRoutes[]): void {
    const [oldPools, oldFrontends] = [this.#pools, this.#frontends];
    this.#pools = new Map();
    this.#frontends = new Map();
    this.#traffic = new Map(
      services.map(({ service }) => [service, this.#traffic.get(service) ?? new Traffic(this.#storeTime)]),
    );
    for (const entry of services) this.#traffic.get(entry.service)!.configure(entry);
    for (const pool of oldPools.values()) pool.state = { ...pool.state, expected: false, backends: [] };
    const poolFor = (key: string, { owner, entry }: OwnedEntry<{ targets: BackendEntry[] }>): Pool => {
      const { service, expected, holdTimeoutMs } = owner;
      const backends = entry.targets.flatMap((backend) => this.#backends.resolve(backend) ?? []);
      const state = { service, traffic: this.#traffic.get(service)!, expected, holdTimeoutMs, backends };
      const pool = oldPools.get(key) ?? new Pool(state);
      pool.state = state;
      this.#pools.set(key, pool);
      return pool;
    };
    const builder = this.#stageBuilder(services, poolFor);
    const bindings = [...this.#openRoutes(services, poolFor, builder), ...this.#openPorts(services, poolFor, builder)];
    const callBindings = this.#calls.switchTo(services, this.#traffic);
    this.#retireUnusedBackends();
    if (this.#isAccepting) this.#listeners.want(bindings);
    if (this.#isAccepting) this.#calls.listeners.want(callBindings);
    const closed = [...oldFrontends.keys()].filter((key) => !this.#frontends.has(key));
    if (closed.length > 0) this.#acceptor.shutDown(CLOSED_PORT_IDLE_MS, (key) => closed.includes(key));
    this.#context.holdQueue.tick();
  }

  #stageBuilder(services: ServiceRoutes[], poolFor: PoolFor): StageBuilder {
    const logged = this.#problems;
    this.#problems = new Set();
    const onProblem = (message: string): void => {
      if (!logged.has(message) && !this.#problems.has(message)) this.#log.error(message);
      this.#problems.add(message);
    };
    return new StageBuilder({
      context: this.#context,
      services,
      secrets: this.#secrets,
      buckets: this.#buckets,
      poolFor,
      onProblem,
    });
  }

  #openPorts(services: ServiceRoutes[], poolFor: PoolFor, builder: StageBuilder): Binding[] {
    return [...resolveConflicts(services, ({ ports }: ServiceRoutes) => ports, listenerKey)].map(([key, owned]) => {
      const { protocol, hostIp, published } = owned.entry;
      const pool = poolFor(`port ${key}`, owned);
      const destination: PortDestination = this.#destinations.get(pool) ?? { pool, protocol: "http" };
      destination.protocol = protocol === "h2c" ? "h2c" : "http";
      destination.maintenance = builder.maintenanceOf(owned.owner);
      this.#destinations.set(pool, destination);
      this.#frontends.set(key, {
        handler: protocol === "tcp" ? undefined : portHandler(this.#context, destination),
        tcp: protocol === "tcp" || protocol === undefined ? pool : undefined,
        secure: false,
      });
      // 0.0.0.0 and :: together are one socket for both families.
      const isDual = owned.owner.ports.some((port) => listenerKey(port) === key && port.hostIp !== hostIp);
      return { key, host: isDual ? undefined : hostIp, port: published };
    });
  }

  #openRoutes(services: ServiceRoutes[], poolFor: PoolFor, builder: StageBuilder): Binding[] {
    const { httpPort, httpsPort } = this.#context.settings;
    const winners = resolveConflicts(services, ({ routes }: ServiceRoutes) => routes, routeKey);
    const rules = [...winners].map(([key, owned]): [Rule, Route] => [
      { ...owned.entry, path: normalPath(owned.entry.path) },
      new Route(owned, poolFor(`route ${key}`, owned), builder, httpsPort),
    ]);
    this.router = new Router();
    for (const [rule, route] of rules) this.router.add(rule, route);
    this.bypassDetector = new BypassDetector(rules);
    const bindings: Binding[] = winners.size > 0 ? [{ key: "http", host: undefined, port: httpPort }] : [];
    if (services.some(({ routes }) => routes.some(({ tls }) => tls)))
      bindings.push({ key: "https", host: undefined, port: httpsPort });
    for (const { key } of bindings)
      this.#frontends.set(key, { handler: this.#routeHandler, tcp: undefined, secure: key === "https" });
    return bindings;
  }
}

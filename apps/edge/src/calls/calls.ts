import type { Socket } from "node:net";
import type { ServiceRoutes } from "@baton/core";
import { calledPort, countRequest } from "@baton/core/edge";
import { Acceptor } from "../acceptor.ts";
import { Backends } from "../balancing/backends.ts";
import { Pool } from "../balancing/pool.ts";
import { Traffic } from "../balancing/traffic.ts";
import type { Context } from "../context.ts";
import { type Destination, Exchange } from "../http/exchange.ts";
import type { Handler } from "../http/message.ts";
import { type Binding, Listeners, type SocketSource } from "../listeners.ts";
import type { Log } from "../settings.ts";
import { Keyring } from "../tls/keyring.ts";
import { Callee } from "./callee.ts";
import { Callers, Link } from "./callers.ts";

const HOUR_MS = 3_600_000;

/** A direct call would have none of the edge's limits, so these only keep a lost connection from staying for ever. */
const callLimits = { headBytes: 256 * 1024, headMs: HOUR_MS, idleMs: HOUR_MS, stallMs: 24 * HOUR_MS };

export interface CallsOptions {
  context: Context;
  backends: Backends;
  sockets: SocketSource;
  keyring: Keyring;
  hostId: string;
  log: Log;

  reportNow: () => void;
  /** Some backends may no longer be in any pool. */
  onPoolsDropped: () => void;
}

/**
 * Guarantee 10: serves the calls between services. Each service has one listener, on a port that the kernel picks, to
 * which the host's rules redirect every TCP connection to its VIPs.
 */
export class Calls {
  readonly acceptor: Acceptor;
  readonly listeners: Listeners;
  readonly callers = new Callers();
  readonly #options: CallsOptions;
  readonly #context: Context;
  readonly #callees = new Map<string, Callee>();

  constructor(options: CallsOptions) {
    const { context, sockets, keyring, log, reportNow } = options;
    const settings = {
      ...context.settings,
      trustedProxies: undefined,
      limits: { ...context.settings.limits, ...callLimits },
    };
    this.#options = options;
    this.#context = { ...context, settings, accessLog: undefined };
    this.acceptor = new Acceptor(this.#context, keyring);
    this.listeners = new Listeners(
      sockets,
      { onConnection: this.#onConnection, onChange: reportNow },
      log,
      context.parsers.usesInternals,
    );
    context.clock.watch(this);
  }

  get pools(): Pool[] {
    return [...this.#callees.values()].flatMap(({ ports }) => [...ports.values()].map(({ pool }) => pool));
  }

  /** Returns the listeners that the table needs. */
  switchTo(table: ServiceRoutes[], traffic: Map<string, Traffic>): Binding[] {
    const { backends, hostId } = this.#options;
    const called = new Map(table.flatMap((entry) => (entry.calls ? [[entry.service, entry] as const] : [])));
    this.callers.update(table, hostId);
    for (const [service, { ports }] of this.#callees) {
      if (called.has(service)) continue;
      for (const { pool } of ports.values()) pool.state = { ...pool.state, expected: false, backends: [] };
      this.#callees.delete(service);
      this.acceptor.shutDown(0, (key) => key === service);
    }
    for (const [service, entry] of called) {
      const known = this.#callees.get(service);
      if (known) known.update(entry, traffic.get(service)!, this.#context.holdQueue);
      else this.#callees.set(service, new Callee(entry, traffic.get(service)!, backends, hostId));
    }
    return [...called.keys()].map((key) => ({ key, host: "0.0.0.0", port: 0 }));
  }

  tick(): void {
    const dropped = [...this.#callees.values()].filter((callee) => callee.dropUnusedPorts(this.#context.clock.now));
    if (dropped.length > 0) this.#options.onPoolsDropped();
  }

  /** The listener is open on every address, so anything that the rules did not redirect is closed at once. */
  readonly #onConnection = (service: string, _port: number, socket: Socket): void => {
    const callee = this.#callees.get(service);
    const number = callee && calledPort(callee.prefix, socket.localAddress ?? "");
    const port = number === undefined ? undefined : callee!.port(number);
    if (!port) return void socket.destroy();
    const { pool } = port;
    const source = socket.remoteAddress ?? "";
    let link: Link | undefined;
    const findLink = (): Link | undefined => {
      if (link || !(link = this.callers.link(source, service))) return link;
      if (link.connections++ === 0 && link.usedAt === 0) this.#options.reportNow();
      return link;
    };
    findLink();
    port.connections++;
    socket.once("close", () => {
      for (const counted of link ? [port, link] : [port]) {
        counted.connections--;
        counted.usedAt = this.#context.clock.now;
      }
    });
    const handlerFor = (protocol: "http" | "h2c"): Handler => callHandler(this.#context, { pool, protocol, findLink });
    const openedAt = performance.now();
    // A connection that is not HTTP is counted like an upgrade.
    const onTunnel = (isOpen: boolean): void => {
      const counts = findLink()?.counts;
      if (counts) countRequest(counts, isOpen ? 101 : 503, performance.now() - openedAt);
    };
    const frontend = {
      handler: handlerFor("http"),
      tcp: pool,
      secure: false,
      call: { h2c: handlerFor("h2c"), onTunnel },
    };
    this.acceptor.accept(service, number!, socket, frontend);
  };
}

/** Passes each request on with the headers that it came with. */
function callHandler(context: Context, destination: Destination): Handler {
  return (client, request, chunks, trailers) => {
    if (request.forwarded) request.fields.push(...request.forwarded);
    if (request.idFields) request.fields.push(...request.idFields);
    const exchange = new Exchange(context, client, request);
    exchange.onRequestBody(chunks, trailers);
    exchange.forward(destination);
    return exchange;
  };
}

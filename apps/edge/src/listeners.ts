import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Log } from "./settings.ts";
import { acceptDirectly } from "./tcp/handles.ts";

/** Another process of this edge may still be closing an overlapping address, so the first failures are not reported. */
const QUIET_ATTEMPTS = 4;
const QUICK_RETRY_MS = 150;
const RETRY_MS = 1000;
export const BACKLOG = 4096;

/** With no `host`, every address of both families. */
export interface Binding {
  key: string;
  host: string | undefined;
  port: number;
}

export interface SocketSource {
  listen(server: Server, binding: Binding): Promise<void>;
  release(binding: Binding): void;
}

export const bindingId = ({ key, host = "*", port }: Binding): string => `${key} ${host} ${port}`;

export const ownSockets: SocketSource = {
  async listen(server, { host, port }) {
    await once(server.listen({ host, port, backlog: BACKLOG, ipv6Only: host === "::" }), "listening");
  },
  release() {},
};

function explain({ code, message }: NodeJS.ErrnoException, { key, host, port }: Binding): string {
  const other = key === "http" || key === "https" ? `set BATON_${key.toUpperCase()}_PORT` : "publish another port";
  if (code === "EADDRINUSE") return `Port ${port} is already in use. Stop what listens on it, or ${other}.`;
  if (code === "EACCES") return `Port ${port} needs root or CAP_NET_BIND_SERVICE. Grant that, or ${other}.`;
  if (code === "EADDRNOTAVAIL")
    return `This host does not have the address ${host}. Publish the port on one that it has.`;
  return `Port ${port} cannot be opened (${message}).`;
}

interface Listener {
  binding: Binding;
  server?: Server;
  state?: true | string;
  /** Resolves once the port is open or its failure has been reported. */
  tried?: Promise<void>;
}

export interface ListenerEvents {
  onConnection(key: string, port: number, socket: Socket): void;
  onChange(): void;
}

/** Keeps the wanted ports open, trying again for as long as one is taken. */
export class Listeners {
  readonly #listeners = new Map<string, Listener>();
  readonly #source: SocketSource;
  readonly #events: ListenerEvents;
  readonly #log: Log;
  readonly #usesInternals: boolean;

  constructor(source: SocketSource, events: ListenerEvents, log: Log, usesInternals: boolean) {
    this.#source = source;
    this.#events = events;
    this.#log = log;
    this.#usesInternals = usesInternals;
  }

  want(bindings: Binding[]): void {
    const wanted = new Map(bindings.map((binding) => [bindingId(binding), binding]));
    for (const [id, { server, binding }] of this.#listeners) {
      if (wanted.has(id)) continue;
      this.#listeners.delete(id);
      server?.close();
      if (server) this.#source.release(binding);
    }
    for (const [id, binding] of wanted) {
      if (this.#listeners.has(id)) continue;
      const listener: Listener = { binding };
      this.#listeners.set(id, listener);
      listener.tried = new Promise((tried) => void this.#open(listener, tried).finally(tried));
    }
  }

  async allTried(): Promise<void> {
    for (const { tried } of this.#listeners.values()) await tried;
  }

  states(): Record<string, true | string> {
    return Object.fromEntries(
      [...this.#listeners.values()].flatMap(({ binding, state }) => (state ? [[binding.key, state]] : [])),
    );
  }

  /** By key: the port of each open listener, which the kernel picked if its binding has port 0. */
  ports(): Record<string, number> {
    return Object.fromEntries(
      [...this.#listeners.values()].flatMap(({ binding, server }) =>
        server?.listening ? [[binding.key, (server.address() as AddressInfo).port]] : [],
      ),
    );
  }

  async #open(listener: Listener, tried: () => void): Promise<void> {
    const { binding } = listener;
    const isWanted = (): boolean => this.#listeners.get(bindingId(binding)) === listener;
    const settle = (state: true | string): void => {
      if (state !== true && state !== listener.state) this.#log.error(state);
      listener.state = state;
      this.#events.onChange();
      tried();
    };
    for (let attempt = 1; isWanted(); attempt++) {
      const options = { allowHalfOpen: true, noDelay: true };
      const server = createServer(options, (socket) => this.#events.onConnection(binding.key, binding.port, socket));
      try {
        await this.#source.listen(server, binding);
      } catch (error) {
        if (attempt >= QUIET_ATTEMPTS) settle(explain(error as Error, binding));
        await sleep(attempt < QUIET_ATTEMPTS ? QUICK_RETRY_MS : RETRY_MS, undefined, { ref: false });
        continue;
      }
      server.on("error", ({ message }) => this.#log.error(`A connection to port ${binding.port} was lost: ${message}`));
      if (this.#usesInternals) acceptDirectly(server);
      listener.server = server;
      if (isWanted()) return settle(true);
      server.close();
      this.#source.release(binding);
    }
  }
}

import type { Socket } from "node:net";
import { createServer, type SecureContext, type Server, type TLSSocket } from "node:tls";
import type { Pool } from "./balancing/pool.ts";
import type { Context, Session } from "./context.ts";
import { type Peer, peerOf } from "./http/forwarding.ts";
import type { Handler } from "./http/message.ts";
import { ClientSession } from "./http2/client-session.ts";
import { Newcomer } from "./tcp/newcomer.ts";
import { ALPNProtocols, type Keyring, type KeyPair, TLS_OPTIONS } from "./tls/keyring.ts";

const FULL = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
const FULL_LINGER_MS = 1000;
const KEEP_ALIVE_MS = 60_000;
const ignore = (): void => {};

export type Http1Connection = new (
  context: Context,
  socket: Socket,
  peer: Peer,
  handler: Handler,
) => Session & { start(data: Buffer): void };

/** What a listener leads to: HTTP, plain TCP, or whichever is spoken. */
export interface Door {
  handler: Handler | undefined;
  tcp: Pool | undefined;
  secure: boolean;
}

interface Guest {
  key: string;
  port: number;
  socket: Socket;
  session: Session | undefined;
  idleMs: number | undefined;
}

/** Takes each new connection to the session that serves it, and keeps track of them all. */
export class Entrance {
  readonly #context: Context;
  readonly #Http1: Http1Connection;
  readonly #tls: Server;
  readonly #guests = new Set<Guest>();
  /** By the client's address and port, the one thing that a TLS socket shows of the socket under it. */
  readonly #handshakes = new Map<string, (socket: TLSSocket) => void>();
  readonly #recent = new Set<Socket>();
  #unnamed: KeyPair | undefined;
  #onEmpty: (() => void) | undefined;

  constructor(context: Context, Http1: Http1Connection, keyring: Keyring) {
    this.#context = context;
    this.#Http1 = Http1;
    context.clock.watch(this);
    const SNICallback = (name: string, done: (error: Error | null, context?: SecureContext) => void): void =>
      void keyring.choose(name).then((chosen) => done(null, chosen), done);
    const handshakeTimeout = context.settings.limits.headMs;
    this.#tls = createServer({ ...TLS_OPTIONS, SNICallback, ALPNProtocols, handshakeTimeout })
      .on("secureConnection", (socket) => (this.#handshakes.get(endsOf(socket)) ?? (() => socket.destroy()))(socket))
      .on("tlsClientError", (_error, socket) => socket.destroy());
  }

  /** The certificate for clients that name no host. */
  useUnnamed(pair: KeyPair | undefined): void {
    if (pair !== this.#unnamed) this.#tls.setSecureContext({ ...TLS_OPTIONS, ...pair });
    this.#unnamed = pair;
  }

  admit(key: string, port: number, socket: Socket, door: Door): void {
    socket.on("error", ignore);
    if (this.#guests.size >= this.#context.settings.limits.connections) return turnAway(socket, door);
    const guest: Guest = { key, port, socket, session: undefined, idleMs: undefined };
    this.#guests.add(guest);
    this.#recent.add(socket);
    socket.on("close", () => {
      this.#guests.delete(guest);
      this.#recent.delete(socket);
      if (this.#guests.size === 0) this.#onEmpty?.();
    });
    if (door.secure) this.#shakeHands(guest, door);
    else this.#listenTo(guest, socket, door);
  }

  /** Keep-alive probes find clients that have vanished. Setting them up is wasted on the many that stay a moment. */
  tick(): void {
    for (const socket of this.#recent) if (!socket.destroyed) socket.setKeepAlive(true, KEEP_ALIVE_MS);
    this.#recent.clear();
  }

  windDown(idleMs: number, isAffected: (key: string) => boolean = () => true): void {
    for (const guest of this.#guests) {
      if (!isAffected(guest.key)) continue;
      guest.idleMs = idleMs;
      guest.session?.windDown(idleMs);
    }
  }

  whenEmpty(): Promise<void> {
    return this.#guests.size === 0 ? Promise.resolve() : new Promise((resolve) => (this.#onEmpty = resolve));
  }

  destroyAll(): void {
    for (const { session, socket } of this.#guests) {
      session?.destroy();
      socket.destroy();
    }
  }

  #shakeHands(guest: Guest, door: Door): void {
    const ends = endsOf(guest.socket);
    const deadline = setTimeout(() => guest.socket.destroy(), this.#context.settings.limits.headMs);
    const forget = (): void => {
      clearTimeout(deadline);
      this.#handshakes.delete(ends);
    };
    guest.socket.once("close", forget);
    this.#handshakes.set(ends, (socket) => {
      guest.socket.off("close", forget);
      forget();
      socket.on("error", () => socket.destroy());
      if (socket.alpnProtocol === "h2") this.#serveHttp(guest, socket, door, undefined, true);
      else this.#listenTo(guest, socket, door);
    });
    this.#tls.emit("connection", guest.socket);
  }

  #listenTo(guest: Guest, socket: Socket, door: Door): void {
    const onHttp =
      door.handler && ((data: Buffer, isHttp2: boolean) => this.#serveHttp(guest, socket, door, data, isHttp2));
    seat(guest, new Newcomer(this.#context, socket, { pool: door.tcp, onHttp }));
  }

  #serveHttp(guest: Guest, socket: Socket, door: Door, data: Buffer | undefined, isHttp2: boolean): void {
    const peer = peerOf(socket, guest.port, door.secure, this.#context.settings.trustedProxies);
    if (isHttp2) {
      if (data) socket.pause().unshift(data);
      seat(guest, new ClientSession(this.#context, socket, peer, door.handler!));
    } else {
      const connection = new this.#Http1(this.#context, socket, peer, door.handler!);
      seat(guest, connection);
      connection.start(data!);
    }
  }
}

const endsOf = (socket: Socket): string => `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}`;

function seat(guest: Guest, session: Session): void {
  guest.session = session;
  if (guest.idleMs !== undefined) session.windDown(guest.idleMs);
}

function turnAway(socket: Socket, { handler, tcp, secure }: Door): void {
  const isHttp = handler && !secure && (!tcp || tcp.state.targets.some(({ manner }) => manner === "http"));
  if (!isHttp) return void socket.destroy();
  socket.resume().end(FULL);
  setTimeout(() => socket.destroy(), FULL_LINGER_MS).unref();
}

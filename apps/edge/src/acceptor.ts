import type { Socket } from "node:net";
import { createServer, type SecureContext, type Server, type TLSSocket } from "node:tls";
import type { Pool } from "./balancing/pool.ts";
import type { Context, Session } from "./context.ts";
import { answerTo } from "./http/answers.ts";
import { peerOf } from "./http/forwarding.ts";
import type { Handler } from "./http/message.ts";
import { ClientConnection } from "./http1/client-connection.ts";
import { noteAccepted } from "./http1/writer.ts";
import { ClientSession } from "./http2/client-session.ts";
import { MemoryBudget } from "./http2/memory-budget.ts";
import { type CallHooks, ProtocolDetector } from "./tcp/protocol-detector.ts";
import { ALPNProtocols, type Keyring, type KeyPair, TLS_OPTIONS } from "./tls/keyring.ts";

const OVER_LIMIT_TEXT = answerTo("too-many-connections").text.toString();
const OVER_LIMIT_ANSWER =
  "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Type: text/plain\r\nConnection: close\r\n" +
  `Content-Length: ${OVER_LIMIT_TEXT.length}\r\n\r\n${OVER_LIMIT_TEXT}`;
const OVER_LIMIT_LINGER_MS = 1000;
const KEEP_ALIVE_MS = 60_000;
const ignore = (): void => {};
const destroy = (socket: Socket): void => void socket.destroy();

/** How a listener's connections are served. With both `handler` and `tcp`, the protocol is detected. */
export interface Frontend {
  handler: Handler | undefined;
  tcp: Pool | undefined;
  secure: boolean;
  /** Set for a call from another service. `handler` then serves only HTTP/1. */
  call?: CallHooks & { h2c: Handler };
}

interface Accepted {
  key: string;
  port: number;
  socket: Socket;
  frontend: Frontend;
  session: Session | undefined;
  idleMs: number | undefined;
}

/** Accepts client connections, terminates TLS, starts a session for each, and tracks them for shutdown. */
export class Acceptor {
  readonly #context: Context;
  readonly #tls: Server;
  readonly #http2Budget: MemoryBudget;
  readonly #accepted = new Set<Accepted>();
  /** Keyed by addresses and port, because a TLS socket does not expose the TCP socket that it wraps. */
  readonly #handshakes = new Map<string, (socket: TLSSocket) => void>();
  readonly #recent = new Set<Socket>();
  #defaultCertificate: KeyPair | undefined;
  #onEmpty: (() => void) | undefined;

  constructor(context: Context, keyring: Keyring) {
    this.#context = context;
    this.#http2Budget = new MemoryBudget(context.settings.limits.http2Bytes, context.log);
    context.clock.watch(this);
    const SNICallback = (name: string, done: (error: Error | null, context?: SecureContext) => void): void =>
      void keyring.choose(name).then((chosen) => done(null, chosen), done);
    const handshakeTimeout = context.settings.limits.headMs;
    this.#tls = createServer({ ...TLS_OPTIONS, SNICallback, ALPNProtocols, handshakeTimeout })
      .on("secureConnection", (socket) => (this.#handshakes.get(handshakeKey(socket)) ?? destroy)(socket))
      .on("tlsClientError", (_error, socket) => destroy(socket));
  }

  /** The certificate for clients that send no server name (SNI). */
  setDefaultCertificate(pair: KeyPair | undefined): void {
    if (pair !== this.#defaultCertificate) this.#tls.setSecureContext({ ...TLS_OPTIONS, ...pair });
    this.#defaultCertificate = pair;
  }

  accept(key: string, port: number, socket: Socket, frontend: Frontend): void {
    noteAccepted();
    socket.on("error", ignore);
    if (this.#accepted.size >= this.#context.settings.limits.connections)
      return this.#rejectOverLimit(port, socket, frontend);
    const accepted: Accepted = { key, port, socket, frontend, session: undefined, idleMs: undefined };
    this.#accepted.add(accepted);
    this.#recent.add(socket);
    socket.on("close", () => {
      this.#accepted.delete(accepted);
      this.#recent.delete(socket);
      if (this.#accepted.size === 0) this.#onEmpty?.();
    });
    if (frontend.secure) this.#handshake(accepted);
    else this.#detectProtocol(accepted, socket);
  }

  /** TCP keep-alive detects vanished clients. It is enabled a tick late, so short connections skip its cost. */
  tick(): void {
    for (const socket of this.#recent) if (!socket.destroyed) socket.setKeepAlive(true, KEEP_ALIVE_MS);
    this.#recent.clear();
  }

  shutDown(idleMs: number, isAffected: (key: string) => boolean = () => true): void {
    for (const accepted of this.#accepted) {
      if (!isAffected(accepted.key)) continue;
      accepted.idleMs = idleMs;
      accepted.session?.shutDown(idleMs);
    }
  }

  whenEmpty(): Promise<void> {
    return this.#accepted.size === 0 ? Promise.resolve() : new Promise((resolve) => (this.#onEmpty = resolve));
  }

  destroyAll(): void {
    for (const { session, socket } of this.#accepted) {
      session?.destroy();
      socket.destroy();
    }
  }

  #rejectOverLimit(port: number, socket: Socket, { handler, tcp, secure }: Frontend): void {
    const isHttp = handler && !secure && (!tcp || tcp.servesHttp);
    if (!isHttp) return void socket.destroy();
    this.#context.accessLog?.writeRejection(undefined, peerOf(socket, port, false, undefined), "too-many-connections");
    socket.resume().end(OVER_LIMIT_ANSWER);
    setTimeout(() => socket.destroy(), OVER_LIMIT_LINGER_MS).unref();
  }

  #handshake(accepted: Accepted): void {
    const key = handshakeKey(accepted.socket);
    const deadline = setTimeout(() => accepted.socket.destroy(), this.#context.settings.limits.headMs);
    const forget = (): void => {
      clearTimeout(deadline);
      this.#handshakes.delete(key);
    };
    accepted.socket.once("close", forget);
    this.#handshakes.set(key, (socket) => {
      accepted.socket.off("close", forget);
      forget();
      socket.on("error", () => socket.destroy());
      if (socket.alpnProtocol === "h2") this.#serveHttp(accepted, socket, undefined, true);
      else this.#detectProtocol(accepted, socket);
    });
    this.#tls.emit("connection", accepted.socket);
  }

  #detectProtocol(accepted: Accepted, socket: Socket): void {
    const { handler, tcp, call } = accepted.frontend;
    const onHttp = handler && ((data: Buffer, isHttp2: boolean) => this.#serveHttp(accepted, socket, data, isHttp2));
    setSession(accepted, new ProtocolDetector(this.#context, socket, tcp, onHttp, call));
  }

  #serveHttp(accepted: Accepted, socket: Socket, data: Buffer | undefined, isHttp2: boolean): void {
    const { frontend } = accepted;
    const peer = peerOf(socket, accepted.port, frontend.secure, this.#context.settings.trustedProxies);
    if (isHttp2) {
      if (data) socket.pause().unshift(data);
      const handler = frontend.call?.h2c ?? frontend.handler!;
      setSession(accepted, new ClientSession(this.#context, socket, peer, handler, this.#http2Budget));
    } else {
      const connection = new ClientConnection(this.#context, socket, peer, frontend.handler!);
      setSession(accepted, connection);
      connection.start(data!);
    }
  }
}

const handshakeKey = (socket: Socket): string => `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}`;

function setSession(accepted: Accepted, session: Session): void {
  accepted.session = session;
  if (accepted.idleMs !== undefined) session.shutDown(accepted.idleMs);
}

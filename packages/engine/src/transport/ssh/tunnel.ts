import { connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Login, SshConnection } from "./connection.ts";
import { lastLine, SshError } from "./program.ts";

/** How long a command waits for one of the ten sessions that sshd allows a connection by default. */
const sessionWaitMs = 25_000;
const answerTimeoutMs = 30_000;

export interface RemoteServer {
  /** HOST:PORT or a socket's path, as the host sees it. */
  address: string;
  /** Joins its input and output to the server. It is used where sshd forbids forwarding. */
  command: string;
  /** A path at which the server answers a HEAD request at no cost. */
  pingPath: string;
  /** Starts TLS on a new socket, if the server wants that. */
  secure?: (socket: Socket) => Socket;
}

/**
 * Opens connections to an HTTP server on the far side of an ssh connection. ssh accepts a local connection before it
 * knows whether the server does, so each is tried with a ping first. No real request is lost to a refusal.
 */
export class HttpTunnel {
  readonly #connection: SshConnection;
  readonly #server: RemoteServer;

  constructor(connection: SshConnection, server: RemoteServer) {
    this.#connection = connection;
    this.#server = server;
  }

  async dial(): Promise<Socket> {
    const login = await this.#connection.open();
    // Forwarding costs no process, and is not capped by sshd's MaxSessions.
    const forwarded = await this.#ping(connect(await login.forward(this.#server.address)));
    return forwarded ?? this.#throughCommand(login);
  }

  async #throughCommand(login: Login): Promise<Socket> {
    for (const giveUpAt = Date.now() + sessionWaitMs; ; await sleep(200)) {
      const { socket, ended } = login.runOnSocket(this.#server.command);
      const answered = await this.#ping(socket);
      if (answered) return answered;
      const output = await ended;
      if (login.isOver) throw new SshError("network", "the connection was lost");
      if (!output.includes("Session open refused")) {
        throw new SshError("no-server", lastLine(output) || "it closed the connection");
      }
      if (Date.now() > giveUpAt) throw new SshError("no-server", "sshd's MaxSessions allows no further session");
    }
  }

  /** Gives the socket back once the ping is answered, or nothing if it closes first. */
  #ping(plain: Socket): Promise<Socket | undefined> {
    plain.on("error", () => {});
    const socket = this.#server.secure?.(plain).on("error", () => {}) ?? plain;
    return new Promise((resolve, reject) => {
      let head = "";
      const timer = setTimeout(() => {
        reject(new SshError("no-server", "it did not answer in time"));
        socket.destroy();
      }, answerTimeoutMs);
      const finish = (result?: Socket): void => {
        clearTimeout(timer);
        socket.off("data", read).off("close", fail);
        resolve(result);
      };
      const fail = (): void => finish();
      const read = (chunk: Buffer): void => {
        head = (head + chunk.toString("latin1")).slice(-8192);
        if (head.endsWith("\r\n\r\n")) finish(socket);
      };
      socket.on("data", read).on("close", fail);
      socket.write(`HEAD ${this.#server.pingPath} HTTP/1.1\r\nHost: localhost\r\n\r\n`);
    });
  }
}

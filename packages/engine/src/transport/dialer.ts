import { connect, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { connect as connectTls, createSecureContext, type SecureContext } from "node:tls";
import { describeNetworkError, type EngineCredentials } from "@baton/core";
import { EngineError } from "../engine.ts";
import { codeOf, messageOf, refused, unreachable } from "../errors.ts";

/** Opens byte streams to one engine. */
export interface Dialer {
  dial(): Promise<Duplex>;
  close(): void;
}

/** The kernel accepts a connection at once even on a busy host, but a TLS handshake waits for the engine. */
const connectTimeoutMs = 5000;
const handshakeTimeoutMs = 30_000;

function opened(socket: Socket, event: "connect" | "secureConnect"): Promise<Socket> {
  const checkConnected = (): void => {
    if (socket.connecting) socket.destroy(Object.assign(new Error("timed out"), { code: "ETIMEDOUT" }));
  };
  const timers = [
    // `setImmediate` lets a connection that succeeded while this process was busy be noticed first.
    setTimeout(() => setImmediate(checkConnected), connectTimeoutMs),
    setTimeout(() => socket.destroy(new Error("the TLS handshake timed out")), handshakeTimeoutMs),
  ];
  return new Promise<Socket>((resolve, reject) => {
    socket.on("error", reject);
    // The event stream has no heartbeat, so only TCP's own probes notice a host that has vanished.
    socket.once(event, () => resolve(socket.setNoDelay(true).setKeepAlive(true, 5000)));
  }).finally(() => timers.forEach((timer) => clearTimeout(timer)));
}

export const unixDialer = (path: string): Dialer => ({ dial: () => opened(connect(path), "connect"), close() {} });

export function tcpDialer(host: string, port: number | undefined, credentials: EngineCredentials): Dialer {
  if (!credentials.tlsCa && !credentials.tlsCertificate && !credentials.tlsKey) {
    return { dial: () => opened(connect(port ?? 2375, host), "connect"), close() {} };
  }
  let secureContext: SecureContext | undefined;
  return {
    async dial() {
      secureContext ??= tlsContext(credentials);
      return opened(connectTls({ host, port: port ?? 2376, secureContext, rejectUnauthorized: true }), "secureConnect");
    },
    close() {},
  };
}

function tlsContext({ tlsCa, tlsCertificate, tlsKey }: EngineCredentials): SecureContext {
  try {
    return createSecureContext({ ca: tlsCa, cert: tlsCertificate, key: tlsKey });
  } catch (error) {
    throw refused(
      `The TLS certificate and key cannot be used (${messageOf(error)}).`,
      "Give a matching pair of unencrypted PEM files.",
    );
  }
}

const hostGoneCodes = new Set(["ETIMEDOUT", "EHOSTUNREACH", "ENETUNREACH"]);

export const isHostGone = (error: unknown): boolean => hostGoneCodes.has(codeOf(error));

export const tlsFlags = "--tls-ca, --tls-cert and --tls-key";

/** Turns a failure below HTTP into what the user should do about it. */
export function connectionError(error: unknown, endpoint: string): EngineError {
  if (error instanceof EngineError) return error;
  const code = codeOf(error);
  if (endpoint.startsWith("unix:") && (code === "ENOENT" || code === "ECONNREFUSED")) {
    return unreachable(
      `Docker is not running at ${endpoint}.`,
      "Install and start it, or correct DOCKER_HOST or the node's endpoint.",
    );
  }
  if (endpoint.startsWith("unix:") && (code === "EACCES" || code === "EPERM")) {
    return unreachable(`No permission to use ${endpoint}.`, "Add this user to the docker group, then log in again.");
  }
  return unreachable(...explain(code, messageOf(error), endpoint));
}

function explain(code: string, message: string, endpoint: string): [what: string, fix: string] {
  if (code === "ENOTFOUND" || code === "EAI_AGAIN") return [`The host of ${endpoint} is unknown.`, "Check its name."];
  if (code === "ECONNREFUSED") return [`Nothing listens at ${endpoint}.`, "Check the port, and that the server runs."];
  if (hostGoneCodes.has(code)) {
    return [
      `${endpoint} cannot be reached (${describeNetworkError({ code })}).`,
      "Check that the host is up and that no firewall is in the way.",
    ];
  }
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") {
    return [`The certificate of ${endpoint} is for another host.`, `Use a name or address that it lists (${message}).`];
  }
  if (/wrong version number|packet length too long/.test(message)) {
    return [`${endpoint} does not speak TLS.`, "Check the port, or start the engine with --tlsverify."];
  }
  if (/alert (bad certificate|unknown ca|certificate|handshake failure)/.test(message)) {
    return [
      `${endpoint} refused the client certificate.`,
      "Give --tls-cert and --tls-key, current and signed by its CA.",
    ];
  }
  if (code === "CERT_HAS_EXPIRED" || code === "CERT_NOT_YET_VALID") {
    return [`The certificate of ${endpoint} is not valid now (${message}).`, "Renew it, or check the clocks."];
  }
  if (/CERT|SIGNATURE/.test(code)) {
    return [`The certificate of ${endpoint} is not trusted (${message}).`, "Give the CA that signed it with --tls-ca."];
  }
  if (code.startsWith("HPE_")) return [`What listens at ${endpoint} is not a Docker engine.`, "Check the address."];
  return [
    `The connection to Docker at ${endpoint} was lost (${describeNetworkError({ code, message }) ?? message}).`,
    "Check that the engine runs.",
  ];
}

import { X509Certificate } from "node:crypto";
import { PassThrough } from "node:stream";
import { createSecureContext, type SecureContext, type SecureContextOptions, TLSSocket } from "node:tls";
import type { ServiceRoutes } from "@baton/core";
import { wildcardOf } from "../routing/paths.ts";
import type { Secrets } from "../routing/secrets.ts";
import type { Log } from "../settings.ts";

export interface KeyPair {
  cert: Buffer | string;
  key: Buffer | string;
}

/** Forward secrecy and authenticated encryption only. */
export const TLS_OPTIONS: SecureContextOptions = {
  minVersion: "TLSv1.2",
  honorCipherOrder: true,
  ciphers: "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256:ECDHE+AESGCM:ECDHE+CHACHA20",
};

export const ALPNProtocols = ["h2", "http/1.1"];

export function contextOf(pair: KeyPair): SecureContext {
  const secureContext = createSecureContext({ ...TLS_OPTIONS, ...pair });
  // Node 24 forgets ALPN in a handshake with a second hello, unless a socket has been made with this context.
  new TLSSocket(new PassThrough(), { isServer: true, secureContext, ALPNProtocols }).destroy();
  return secureContext;
}

interface LoadedCertificate {
  pair: KeyPair;
  context: SecureContext;
}

const ANY_HOST = "";

/** Chooses a certificate by the name that a client asks for: the user's own, one from ACME, or a self-signed one. */
export class Keyring {
  readonly issued = new Map<string, SecureContext>();
  readonly #log: Log;
  readonly #loaded = new WeakMap<Buffer, LoadedCertificate>();
  #provided = new Map<string, LoadedCertificate>();
  #selfSignedHosts = new Set<string>();
  #selfSignedCertificate: Promise<LoadedCertificate> | undefined;

  constructor(log: Log) {
    this.#log = log;
  }

  update(services: ServiceRoutes[], secrets: Secrets): void {
    this.#provided = new Map();
    this.#selfSignedHosts = new Set();
    for (const { service, routes } of services.toSorted((a, b) => a.release - b.release)) {
      for (const { host = ANY_HOST, tls } of routes) {
        if (typeof tls === "string") this.#selfSignedHosts.add(host);
        if (typeof tls !== "object") continue;
        const provided = this.#load(service, secrets.get(tls.certificate), secrets.get(tls.key));
        if (provided) this.#provided.set(host, provided);
      }
    }
  }

  async choose(serverName: string): Promise<SecureContext | undefined> {
    const name = serverName.toLowerCase().replace(/\.$/, "");
    const names = [name, wildcardOf(name), ANY_HOST];
    const provided = names.map((candidate) => this.#provided.get(candidate)?.context);
    const real = provided[0] ?? this.issued.get(name) ?? provided[1] ?? provided[2];
    if (real || !names.some((candidate) => this.#selfSignedHosts.has(candidate))) return real;
    return (await this.#selfSigned()).context;
  }

  /** For clients that send no server name, as when they connect to an IP address. */
  async defaultCertificate(): Promise<KeyPair | undefined> {
    const byAddress = [...this.#provided].find(([host]) => /^[\d.]*$/.test(host))?.[1];
    const wantsSelfSigned = [...this.#selfSignedHosts].some((host) => /^[\d.]*$/.test(host));
    return (byAddress ?? (wantsSelfSigned ? await this.#selfSigned() : undefined))?.pair;
  }

  #selfSigned(): Promise<LoadedCertificate> {
    return (this.#selfSignedCertificate ??= import("./self-signed.ts")
      .then(({ selfSigned }) => selfSigned())
      .then((pair) => ({ pair, context: contextOf(pair) })));
  }

  #load(service: string, cert: Buffer | undefined, key: Buffer | undefined): LoadedCertificate | undefined {
    if (!cert || !key) return undefined;
    const known = this.#loaded.get(cert);
    if (known?.pair.key === key) return known;
    try {
      const provided = { pair: { cert, key }, context: contextOf({ cert, key }) };
      const { validTo } = new X509Certificate(cert);
      if (Date.parse(validTo) < Date.now()) this.#log.warn(`A certificate of ${service} expired on ${validTo}.`);
      this.#loaded.set(cert, provided);
      return provided;
    } catch (error) {
      this.#log.error(
        `A certificate of ${service} cannot be used (${(error as Error).message}). Deploy it with a matching certificate and key, both in PEM.`,
      );
      return undefined;
    }
  }
}

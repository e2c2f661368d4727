import { FixableError } from "@baton/core";
import { isLoopback } from "./addresses.ts";
import type { TlsFiles } from "./tls.ts";
import { ensureTokenFile, isWellFormedToken, tokenPath } from "./token-file.ts";

export const DEFAULT_LISTEN = "127.0.0.1:7700";
const LEAST_SAFE_TOKEN_LENGTH = 16;

export interface Settings {
  host: string;
  port: number;
  token: string;
  tls?: TlsFiles;
  /** The ports on which Baton itself listens. */
  reservedPorts: number[];
  warnings: string[];
}

export function parseListen(text: string): { host: string; port: number } {
  const [, bracketed, plain, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]*)):(\d{1,5})$/i.exec(text) ?? [];
  if (port === undefined || Number(port) > 65535) {
    throw new FixableError(
      `BATON_LISTEN is ${JSON.stringify(text)}.`,
      `Set it to HOST:PORT, such as ${DEFAULT_LISTEN}.`,
    );
  }
  return { host: bracketed ?? (plain || "0.0.0.0"), port: Number(port) };
}

function tlsFiles({ BATON_API_TLS_CERT: cert, BATON_API_TLS_KEY: key }: NodeJS.ProcessEnv): TlsFiles | undefined {
  if (cert && key) return { cert, key };
  if (cert || key) throw new Error("BATON_API_TLS_CERT and BATON_API_TLS_KEY go together. Set both, or neither.");
  return undefined;
}

export function readSettings(env: NodeJS.ProcessEnv, dataDir: string): Settings {
  const { host, port } = parseListen(env.BATON_LISTEN || DEFAULT_LISTEN);
  const token = env.BATON_TOKEN ? env.BATON_TOKEN.trim() : ensureTokenFile(dataDir);
  const source = env.BATON_TOKEN ? "BATON_TOKEN" : `The token in ${tokenPath(dataDir)}`;
  if (!isWellFormedToken(token)) {
    throw new Error(
      `${source} is empty, or has a space or a character beyond ASCII. Make one with: openssl rand -hex 32`,
    );
  }
  const warnings: string[] = [];
  if (token.length < LEAST_SAFE_TOKEN_LENGTH) {
    warnings.push(`${source} is short enough to guess. Make one with: openssl rand -hex 32`);
  }
  const tls = tlsFiles(env);
  if (!isLoopback(host) && !tls) {
    warnings.push(
      `The API is on plain HTTP at ${host}, so its token and your secrets cross the network unencrypted. Set BATON_API_TLS_CERT and BATON_API_TLS_KEY, or keep it behind a TLS proxy or an SSH tunnel.`,
    );
  }
  const reservedPorts = [port, Number(env.BATON_HTTP_PORT), Number(env.BATON_HTTPS_PORT)].filter(Boolean);
  return { host, port, token, tls, reservedPorts, warnings };
}

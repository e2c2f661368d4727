import { isLoopback } from "./addresses.ts";
import { ensureTokenFile, isWellFormedToken, tokenPath } from "./token-file.ts";

const DEFAULT_LISTEN = "127.0.0.1:7700";
const LEAST_SAFE_TOKEN_LENGTH = 16;

export interface Settings {
  host: string;
  port: number;
  token: string;
  warnings: string[];
}

function parseListen(text: string): { host: string; port: number } {
  const [, bracketed, plain, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]*)):(\d{1,5})$/i.exec(text) ?? [];
  if (port === undefined || Number(port) > 65535) {
    throw new Error(`BATON_LISTEN is ${JSON.stringify(text)}. Set it to HOST:PORT, such as ${DEFAULT_LISTEN}.`);
  }
  return { host: bracketed ?? (plain || "0.0.0.0"), port: Number(port) };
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
  if (!isLoopback(host)) {
    warnings.push(
      `The API is on plain HTTP at ${host}, so its token and your secrets cross the network unencrypted. Keep it on a private network, or behind a TLS proxy or an SSH tunnel.`,
    );
  }
  return { host, port, token, warnings };
}

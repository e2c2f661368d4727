import { readFileSync } from "node:fs";
import type { ConnectionOptions } from "node:tls";
import { FixableError } from "@baton/core/edge";
import type { RedisOptions } from "ioredis";

export interface StoreSettings {
  redisUrl: string;
  dataDir: string;
  secretKey?: string;
}

/** The part of a pino logger that the store uses. */
export interface Log {
  info(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

const forms =
  "redis://[USER:PASSWORD@]HOST[:PORT][/DB], rediss:// for TLS, redis+sentinel://[:PASSWORD@]HOST:PORT,HOST:PORT/MASTER[/DB] or unix:///PATH";
const parameters = ["ca", "cert", "key", "sentinelPassword"];

/** The URL is never repeated in an error, since it may hold a password. */
const invalid = (what: string): Error => new FixableError(`BATON_REDIS_URL ${what}.`, `Use ${forms}.`);

function hostAndPort(text: string, defaultPort: number): { host: string; port: number } {
  const [, bracketed, plain, port = `${defaultPort}`] = /^(?:\[([^\]]+)\]|([^:]+))(?::(\d+))?$/.exec(text) ?? [];
  const host = bracketed ?? plain;
  if (!host || Number(port) < 1 || Number(port) > 65535) throw invalid("has a bad host or port");
  return { host, port: Number(port) };
}

function tlsOptions(query: URLSearchParams): ConnectionOptions {
  const read = (name: string): Buffer | undefined => {
    const path = query.get(name);
    try {
      return path === null ? undefined : readFileSync(path);
    } catch {
      throw new FixableError(
        `BATON_REDIS_URL names the ${name} file ${path}, which cannot be read.`,
        "Check the path and its mode.",
      );
    }
  };
  return { ca: read("ca"), cert: read("cert"), key: read("key") };
}

function decode(text: string | undefined): string | undefined {
  try {
    return text ? decodeURIComponent(text) : undefined;
  } catch {
    throw invalid("has a % that starts no escape (write it as %25)");
  }
}

export function parseRedisUrl(url: string): RedisOptions {
  if (url.startsWith("unix:///")) return { path: decode(url.slice("unix://".length)) };
  // A list of sentinels is no valid URL authority, so `new URL` cannot be used.
  const match = /^(rediss?)(\+sentinel)?:\/\/(?:([^:/]*)(?::([^/]*))?@)?([^/?@]+)(?:\/([^?]*))?(?:\?(.*))?$/.exec(url);
  if (!match) throw invalid("is not a Redis URL (a / in a password is written %2F)");
  const [, scheme, sentinel, username, password, hosts = "", path = "", search] = match;
  const query = new URLSearchParams(search);
  const unknown = [...query.keys()].find((name) => !parameters.includes(name));
  if (unknown)
    throw new FixableError(`BATON_REDIS_URL has the unknown parameter ${unknown}.`, `Use ${parameters.join(", ")}.`);

  const parts = path.split("/").filter(Boolean);
  const name = sentinel ? parts.shift() : undefined;
  if (parts.length > 1 || !/^\d+$/.test(parts[0] ?? "0")) throw invalid("has a database that is not a number");
  const tls = scheme === "rediss" ? tlsOptions(query) : undefined;
  const common = { username: decode(username), password: decode(password), db: Number(parts[0] ?? 0), tls };
  if (!sentinel) return { ...common, ...hostAndPort(hosts, 6379) };
  if (!name) throw invalid("names no Sentinel master");
  return {
    ...common,
    name,
    sentinels: hosts.split(",").map((host) => hostAndPort(host, 26379)),
    sentinelPassword: query.get("sentinelPassword") ?? undefined,
    sentinelTLS: tls,
    enableTLSForSentinelMode: tls !== undefined,
    failoverDetector: true,
    sentinelCommandTimeout: 1000,
  };
}

export function describeRedis({ path, name, host, port }: RedisOptions): string {
  return path ?? (name ? `the Sentinel master ${name}` : `${host}:${port}`);
}

const MIN_KEY_LENGTH = 16;

export function checkSecretKey(secretKey: string | undefined): void {
  if (secretKey && secretKey.trim().length < MIN_KEY_LENGTH) {
    throw new FixableError(
      `BATON_SECRET_KEY is shorter than ${MIN_KEY_LENGTH} characters.`,
      "Make one with: openssl rand -hex 32",
    );
  }
}

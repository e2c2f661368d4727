import { BlockList, isIP } from "node:net";
import { availableParallelism } from "node:os";
import { defaultLimits, type Limits, MB } from "./limits.ts";

export interface Log {
  info(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

export interface EdgeSettings {
  httpPort: number;
  httpsPort: number;
  processes: number;
  /** What speaks HTTP/1: Node's parser used directly, or the slower `node:http`. */
  http1: "llhttp" | "node";
  trustedProxies: BlockList | undefined;
  /** A file, or `stdout`. */
  accessLog: string | undefined;
  acme: { directory: string; email: string | undefined };
  limits: Limits;
}

const MAX_PROCESSES = 64;
const MAX_HTTP2_MB = 65_536;
const LETS_ENCRYPT = "https://acme-v02.api.letsencrypt.org/directory";

const invalid = (name: string, value: string, expected: string): Error =>
  new Error(`${name} has ${JSON.stringify(value)}: set it to ${expected}.`);

function wholeNumber(env: NodeJS.ProcessEnv, name: string, fallback: number, max: number, also = ""): number {
  const text = env[name];
  if (!text) return fallback;
  if (!/^[1-9]\d*$/.test(text) || Number(text) > max) throw invalid(name, text, `a number from 1 to ${max}${also}`);
  return Number(text);
}

function trustedProxies(text: string | undefined): BlockList | undefined {
  if (!text) return undefined;
  const list = new BlockList();
  for (const item of text.split(/[\s,]+/).filter(Boolean)) {
    const [, address = "", bits] = /^([^/]+)(?:\/(\d+))?$/.exec(item) ?? [];
    const width = isIP(address) === 4 ? 32 : 128;
    if (!isIP(address) || Number(bits ?? 0) > width) {
      throw invalid("BATON_TRUSTED_PROXIES", item, "addresses or ranges, such as 10.0.0.0/8,192.0.2.7");
    }
    list.addSubnet(address, Number(bits ?? width), width === 32 ? "ipv4" : "ipv6");
  }
  return list;
}

function acmeDirectory(text: string | undefined): string {
  if (!text) return LETS_ENCRYPT;
  if (URL.canParse(text) && text.startsWith("https://")) return text;
  throw invalid("BATON_ACME_DIRECTORY", text, "the https:// address of a certificate authority's ACME directory");
}

function http1(text: string | undefined): EdgeSettings["http1"] {
  if (!text) return "llhttp";
  if (text === "llhttp" || text === "node") return text;
  throw invalid("BATON_EDGE_HTTP1", text, "llhttp, or to node for the slower node:http");
}

export function readSettings(env: NodeJS.ProcessEnv): EdgeSettings {
  const httpPort = wholeNumber(env, "BATON_HTTP_PORT", 80, 65_535);
  const httpsPort = wholeNumber(env, "BATON_HTTPS_PORT", 443, 65_535);
  if (httpPort === httpsPort) throw invalid("BATON_HTTPS_PORT", `${httpsPort}`, "another port than BATON_HTTP_PORT");
  return {
    httpPort,
    httpsPort,
    processes:
      env.BATON_EDGE_PROCESSES === "auto"
        ? Math.min(availableParallelism(), MAX_PROCESSES)
        : wholeNumber(env, "BATON_EDGE_PROCESSES", 1, MAX_PROCESSES, ", or to auto for one on each core"),
    http1: http1(env.BATON_EDGE_HTTP1),
    trustedProxies: trustedProxies(env.BATON_TRUSTED_PROXIES),
    accessLog: env.BATON_ACCESS_LOG || undefined,
    acme: { directory: acmeDirectory(env.BATON_ACME_DIRECTORY), email: env.BATON_ACME_EMAIL || undefined },
    limits: {
      ...defaultLimits,
      http2Bytes: wholeNumber(env, "BATON_EDGE_HTTP2_MB", defaultLimits.http2Bytes / MB, MAX_HTTP2_MB) * MB,
    },
  };
}

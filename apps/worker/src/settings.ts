import { isIPv4 } from "node:net";
import { NodeName, parseBlock, parseBytes, parseDuration } from "@baton/core";
import type { LogLimits } from "./logs/limits.ts";

const DEFAULT_ADDRESS_POOL = "10.208.0.0/12";

const LEAST_LOG_BYTES = 2 ** 20;
const LEAST_SECRET_BYTES = 16;

export interface WebhookSettings {
  url: string;
  key: Buffer;
}

export interface WorkerSettings {
  webhook?: WebhookSettings;
  nodeName?: string;
  nodeAddress?: string;
  addressPool: string;
  logLimits: LogLimits;
}

/** Neither value is repeated in an error: such a URL is often a secret itself. */
function readWebhook({
  BATON_WEBHOOK_URL: url,
  BATON_WEBHOOK_SECRET: secret = "",
}: NodeJS.ProcessEnv): WebhookSettings | undefined {
  if (!url) return undefined;
  const parsed = URL.parse(url);
  if (!parsed || !/^https?:$/.test(parsed.protocol) || parsed.username || parsed.password) {
    throw new Error("BATON_WEBHOOK_URL is not an address of the form https://HOST/PATH. Correct it, or unset it.");
  }
  const key = secret.startsWith("whsec_") ? Buffer.from(secret.slice("whsec_".length), "base64") : Buffer.from(secret);
  if (key.length >= LEAST_SECRET_BYTES) return { url, key };
  throw new Error(
    `BATON_WEBHOOK_SECRET is unset or shorter than ${LEAST_SECRET_BYTES} bytes. Make one with: echo whsec_$(openssl rand -base64 32)`,
  );
}

function readLogLimits(env: NodeJS.ProcessEnv): LogLimits {
  const maxAgeMs = parseDuration(env.BATON_LOG_MAX_AGE || "7d");
  const maxBytes = parseBytes(env.BATON_LOG_MAX_SIZE || "1g");
  if (!maxAgeMs) throw new Error("BATON_LOG_MAX_AGE is not a duration above 0. Give one such as 12h or 7d.");
  if (maxBytes === undefined || (maxBytes !== 0 && maxBytes < LEAST_LOG_BYTES))
    throw new Error(
      "BATON_LOG_MAX_SIZE is not a size of at least 1m. Give one such as 500m or 2g, or 0 to keep no logs.",
    );
  return { maxAgeMs, maxBytes };
}

export function readSettings(env: NodeJS.ProcessEnv): WorkerSettings {
  const nodeName = env.BATON_NODE_NAME || undefined;
  const nodeAddress = env.BATON_NODE_ADDRESS || undefined;
  const addressPool = env.BATON_ADDRESS_POOL || DEFAULT_ADDRESS_POOL;
  const nameProblem = nodeName && NodeName.safeParse(nodeName).error?.issues[0]?.message;
  if (nameProblem) throw new Error(`BATON_NODE_NAME is not a node's name: ${nameProblem}.`);
  if (nodeAddress && (!isIPv4(nodeAddress) || nodeAddress === "0.0.0.0")) {
    throw new Error("BATON_NODE_ADDRESS is not one IPv4 address. Give this host's address on the private network.");
  }
  const bits = 32 - Math.log2(parseBlock(addressPool)?.count ?? 1);
  if (bits < 8 || bits > 21) {
    throw new Error(`BATON_ADDRESS_POOL is not a block between /8 and /21. Give one such as ${DEFAULT_ADDRESS_POOL}.`);
  }
  return { nodeName, nodeAddress, addressPool, webhook: readWebhook(env), logLimits: readLogLimits(env) };
}

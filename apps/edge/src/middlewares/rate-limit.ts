import { createHash } from "node:crypto";
import { isIPv6 } from "node:net";
import type { MiddlewareOf } from "@baton/core";
import ipaddr from "ipaddr.js";
import { answerTo } from "../http/answers.ts";
import { fieldValue } from "../http/message.ts";
import { hostName } from "../routing/paths.ts";
import { addressOf } from "./addresses.ts";
import type { Pipeline, Stage } from "./pipeline.ts";

const MAX_CLIENTS = 100_000;
/** Traefik lets a request through if it is early by half an interval, and at most by this. */
const MAX_EARLY_MS = 500;

/**
 * The token buckets of all routes, which outlive route tables. Each is one number: the time at which it is full again.
 * To bound the memory, the half that has gone unused for longest is forgotten whenever the other half is full.
 */
export class Buckets {
  readonly #half: number;
  #recent = new Map<string, number>();
  #older = new Map<string, number>();

  constructor(max: number = MAX_CLIENTS) {
    this.#half = max / 2;
  }

  /** Returns 0 if there was a token, or else the time until there is one. */
  take(key: string, intervalMs: number, burst: number, now: number): number {
    const fullAt = Math.max(now, this.#recent.get(key) ?? this.#older.get(key) ?? now);
    const waitMs = fullAt - now - (burst - 1) * intervalMs;
    const isAllowed = waitMs <= Math.min(intervalMs / 2, MAX_EARLY_MS);
    if (this.#recent.size >= this.#half) [this.#older, this.#recent] = [this.#recent, new Map()];
    this.#recent.set(key, isAllowed ? fullAt + intervalMs : fullAt);
    return isAllowed ? 0 : waitMs;
  }
}

/** One subscriber has a whole /64 of IPv6 addresses. */
function networkOf(address: string): string {
  if (!isIPv6(address) || !ipaddr.isValid(address)) return address;
  const parsed = ipaddr.process(address);
  return parsed instanceof ipaddr.IPv6 ? parsed.parts.slice(0, 4).join(":") : parsed.toString();
}

function sourceOf(pipeline: Pipeline, { header, client }: MiddlewareOf<"rate-limit">): string {
  const { host, fields } = pipeline.request;
  const name = header?.toLowerCase();
  const value = name && (name === "host" ? hostName(host) : fieldValue(fields, name));
  return value ? `header ${value}` : `address ${networkOf(addressOf(pipeline, client))}`;
}

/** `id` is the same for this limit in every route table. */
export function rateLimitStage(spec: MiddlewareOf<"rate-limit">, id: string, buckets: Buckets): Stage {
  const { requests, periodMs, burst } = spec;
  const prefix = `${id} ${requests} ${periodMs} ${burst} `;
  return (pipeline) => {
    // A digest, since the client chooses how long a header is.
    const key = createHash("sha256")
      .update(prefix + sourceOf(pipeline, spec))
      .digest()
      .toString("latin1", 0, 16);
    const waitMs = buckets.take(key, periodMs / requests, burst, performance.now());
    if (waitMs === 0) return pipeline.next();
    const fields = ["Retry-After", `${Math.ceil(waitMs / 1000)}`];
    pipeline.exchange.answer({ ...answerTo("rate-limited"), fields }, "rate-limited");
  };
}

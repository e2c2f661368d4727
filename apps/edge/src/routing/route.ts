import type { BasicAuth, HttpRoute } from "@baton/core";
import type { Pool } from "../balancing/pool.ts";
import { type Answer, answerTo } from "../http/answers.ts";
import type { Destination, Exchange } from "../http/exchange.ts";
import { isHttps } from "../http/forwarding.ts";
import { fieldValue, type Peer, type Request, withoutFields } from "../http/message.ts";
import { Passwords } from "./passwords.ts";
import { hostName, normalPath } from "./paths.ts";
import type { Secrets } from "./secrets.ts";

/** 307 and 308 keep the method. The older two are kept for GET, since every client knows them. */
function redirect({ method }: Request, location: string, permanent: boolean): Answer {
  const isRead = method === "GET" || method === "HEAD";
  const status = permanent ? (isRead ? 301 : 308) : isRead ? 302 : 307;
  return { status, text: "", fields: ["Location", location.replace(/[^!-~]/gu, encodeURIComponent)] };
}

/** Normalizes the rest, so that stripping /app from /app../x cannot give a path above the task's root. */
function stripped(url: string, prefix: string): string {
  const rest = url.slice(prefix.length);
  const [path = "", query = ""] = (rest.startsWith("/") ? rest : `/${rest}`).split(/(\?.*)/s);
  return normalPath(path) + query;
}

/** Handles a matched request: applies redirects, checks the password, strips the prefix, and forwards it. */
export class Route implements Destination {
  readonly pool: Pool;
  readonly protocol: "http" | "h2c";
  readonly stickyCookie: string | undefined;
  /** What restricts access. Routes with the same password file share one value, so it can be compared by identity. */
  readonly protection: Passwords | "closed" | undefined;
  readonly isClosed: boolean;
  readonly #basicAuth: BasicAuth | undefined;
  readonly #passwords: Passwords | undefined;
  readonly #httpsPort: number | undefined;
  readonly #redirects: { pattern: RegExp; replacement: string; permanent: boolean }[];
  readonly #prefixes: string[];

  constructor(spec: HttpRoute, pool: Pool, secrets: Secrets, httpsPort: number) {
    const users = spec.basicAuth && secrets.get(spec.basicAuth.users);
    this.pool = pool;
    this.protocol = spec.protocol;
    this.stickyCookie = spec.stickyCookie;
    this.isClosed = spec.closed === true;
    this.#basicAuth = spec.basicAuth;
    this.#passwords = users && Passwords.of(users);
    this.protection = this.isClosed ? "closed" : spec.basicAuth && (this.#passwords ?? "closed");
    this.#httpsPort = (spec.plainHttp ?? (spec.tls ? "redirect" : "serve")) === "redirect" ? httpsPort : undefined;
    this.#redirects = (spec.redirects ?? []).map((rule) => ({ ...rule, pattern: new RegExp(rule.pattern) }));
    this.#prefixes = (spec.stripPrefixes ?? []).map(normalPath);
  }

  serve(exchange: Exchange, request: Request, peer: Peer): void {
    const moved = this.#redirection(request, peer);
    if (moved) exchange.answer(moved);
    else if (this.isClosed) exchange.onRefused("no-route");
    else if (this.#basicAuth) this.#authenticate(exchange, request, this.#basicAuth);
    else this.#forward(exchange, request);
  }

  /** With the prefix /app stripped, the task gets /x for both /appx and /app/x. This returns /app/x for both. */
  canonicalPath(path: string): string {
    const prefix = this.#prefixOf(path);
    return prefix === undefined || prefix === path ? path : prefix.replace(/\/$/, "") + stripped(path, prefix);
  }

  #prefixOf(url: string): string | undefined {
    return this.#prefixes.find((prefix) => url.startsWith(prefix));
  }

  #redirection(request: Request, peer: Peer): Answer | undefined {
    if (this.#httpsPort !== undefined && !isHttps(request, peer)) {
      if (request.host === "") return answerTo("bad-host");
      const port = this.#httpsPort === 443 ? "" : `:${this.#httpsPort}`;
      return redirect(request, `https://${hostName(request.host)}${port}${request.url}`, true);
    }
    for (const { pattern, replacement, permanent } of this.#redirects) {
      const url = `${isHttps(request, peer) ? "https" : "http"}://${request.host}${request.url}`;
      const location = url.replace(pattern, replacement);
      if (location !== url) return redirect(request, location, permanent);
    }
    return undefined;
  }

  #authenticate(exchange: Exchange, request: Request, { realm, removeHeader, userHeader }: BasicAuth): void {
    if (!this.#passwords) return exchange.onRefused("not-ready");
    const check = this.#passwords.check(fieldValue(request.fields, "authorization"));
    if (check === "busy") return exchange.onRefused("too-many-logins");
    void check.then((user) => {
      if (user === undefined) {
        return exchange.answer(answerTo("unauthorized", ["WWW-Authenticate", `Basic realm=${JSON.stringify(realm)}`]));
      }
      const forged = userHeader?.toLowerCase().replaceAll("_", "-");
      request.fields = withoutFields(
        request.fields,
        (name) => name.replaceAll("_", "-") === forged || (name === "authorization" && removeHeader === true),
      );
      if (userHeader) request.fields.push(userHeader, Buffer.from(user).toString("latin1"));
      return this.#forward(exchange, request);
    });
  }

  #forward(exchange: Exchange, request: Request): void {
    const prefix = this.#prefixOf(request.url);
    if (prefix !== undefined) {
      request.url = stripped(request.url, prefix);
      request.fields.push("X-Forwarded-Prefix", prefix);
    }
    exchange.forward(this);
  }
}

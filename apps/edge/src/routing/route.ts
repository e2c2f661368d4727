import type { HttpRoute, HttpsRedirect } from "@baton/core";
import { isUnsafeToSkip, restrictsAccess } from "@baton/core/edge";
import type { Pool } from "../balancing/pool.ts";
import type { Destination, Exchange } from "../http/exchange.ts";
import type { Peer, Request } from "../http/message.ts";
import type { Pipeline, Stage } from "../middlewares/pipeline.ts";
import { redirectionToHttps } from "../middlewares/redirects.ts";
import type { Defined, StageBuilder } from "../middlewares/stages.ts";
import { stripped } from "../middlewares/strip-prefix.ts";
import type { OwnedEntry } from "./conflicts.ts";
import { normalPath } from "./paths.ts";

/** A rate limit counts too, or /LOGIN would get past the limit of /login. */
function protectionOf(middlewares: Defined[]): string | undefined {
  const checks = middlewares.flatMap(({ owner, middleware }): unknown[] => {
    if (middleware.kind === "basic-auth") return [middleware.users];
    return restrictsAccess(middleware) || middleware.kind === "rate-limit" ? [owner.stack, middleware] : [];
  });
  return checks.length > 0 ? JSON.stringify(checks) : undefined;
}

/** Handles a matched request: redirects it to HTTPS, or takes it through the middlewares and forwards it. */
export class Route implements Destination {
  readonly pool: Pool;
  readonly protocol: "http" | "h2c";
  readonly stickyCookie: string | undefined;
  /** What restricts access. Routes that let the same clients in have the same value. */
  readonly protection: string | undefined;
  readonly isClosed: boolean;
  /** Undefined if the route only forwards, so that its requests need no pipeline. */
  readonly stages: Stage[] | undefined;
  readonly #httpsRedirect: Required<HttpsRedirect> | undefined;
  readonly #prefixes: string[];

  constructor(owned: OwnedEntry<HttpRoute>, pool: Pool, builder: StageBuilder, httpsPort: number) {
    const { entry: spec, owner } = owned;
    const middlewares = builder.resolve(owned);
    this.pool = pool;
    this.protocol = spec.protocol;
    this.stickyCookie = spec.stickyCookie;
    this.isClosed = spec.closed === true && !spec.middlewares?.some(isUnsafeToSkip);
    this.protection = this.isClosed ? "closed" : protectionOf(middlewares);
    const { permanent = true, port = httpsPort } = spec.httpsRedirect ?? {};
    const redirects = (spec.plainHttp ?? (spec.tls ? "redirect" : "serve")) === "redirect";
    this.#httpsRedirect = redirects ? { permanent, port } : undefined;
    this.#prefixes = middlewares.flatMap(({ middleware }) =>
      middleware.kind === "strip-prefix" ? middleware.prefixes.map(normalPath) : [],
    );

    const stages = builder.stagesOf(owned, this.isClosed ? [] : middlewares);
    const maintenance = builder.maintenanceOf(owner);
    if (this.isClosed) stages.push(({ exchange }) => exchange.onRefused("no-route"));
    else if (maintenance) stages.push(({ exchange }) => exchange.answer(maintenance, "maintenance"));
    else if (stages.length > 0) stages.push(({ exchange }) => exchange.forward(this));
    this.stages = stages.length > 0 ? stages : undefined;
  }

  serve(exchange: Exchange, request: Request, peer: Peer, pipeline: Pipeline | undefined): void {
    const moved = this.#httpsRedirect && redirectionToHttps(request, peer, this.#httpsRedirect);
    if (moved) exchange.answer(moved);
    else if (pipeline) pipeline.next();
    else exchange.forward(this);
  }

  /** With the prefix /app stripped, the task gets /x for both /appx and /app/x. This returns /app/x for both. */
  canonicalPath(path: string): string {
    const prefix = this.#prefixes.find((candidate) => path.startsWith(candidate));
    return prefix === undefined || prefix === path ? path : prefix.replace(/\/$/, "") + stripped(path, prefix);
  }
}

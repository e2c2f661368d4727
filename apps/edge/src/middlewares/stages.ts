import type { Backend, HttpRoute, Middleware, ServiceAddress, ServiceRoutes } from "@baton/core";
import { routeKey } from "@baton/core/edge";
import type { Pool } from "../balancing/pool.ts";
import type { Context } from "../context.ts";
import type { Answer } from "../http/answers.ts";
import type { OwnedEntry } from "../routing/conflicts.ts";
import type { Secrets } from "../routing/secrets.ts";
import { allowStage } from "./addresses.ts";
import { basicAuthStage } from "./basic-auth.ts";
import { compressStage } from "./compress.ts";
import { errorFileStage, errorServiceStage } from "./error-pages.ts";
import { forwardAuthStage } from "./forward-auth.ts";
import { corsStage, headersStage } from "./headers.ts";
import { maintenanceAnswer } from "./maintenance.ts";
import type { Stage } from "./pipeline.ts";
import { type Buckets, rateLimitStage } from "./rate-limit.ts";
import { httpsStage, redirectStage, scriptRedirectStage } from "./redirects.ts";
import { stripPrefixStage } from "./strip-prefix.ts";
import { type Call, callTo } from "./subrequest.ts";

export type PoolFor = (key: string, owned: OwnedEntry<{ targets: Backend[] }>) => Pool;

/** A middleware, and the service in whose stack it is defined. */
export interface Defined {
  owner: ServiceRoutes;
  middleware: Middleware;
}

export interface StageSources {
  context: Context;
  services: ServiceRoutes[];
  secrets: Secrets;
  buckets: Buckets;
  poolFor: PoolFor;
  /** Called with what keeps a route from being served. */
  onProblem(message: string): void;
}

/** Makes the stages of one table's routes. */
export class StageBuilder {
  readonly #sources: StageSources;
  readonly #byName: Map<string, ServiceRoutes>;
  readonly #shared = new Map<string, Defined[]>();
  readonly #calls = new Map<string, Call>();
  readonly #maintenanceAnswers = new Map<ServiceRoutes, Answer>();

  constructor(sources: StageSources) {
    this.#sources = sources;
    this.#byName = new Map(sources.services.map((entry) => [entry.service, entry]));
    // While a definition moves between two services, the newer release has it.
    for (const owner of sources.services
      .filter((one) => one.sharedMiddlewares)
      .toSorted((a, b) => a.release - b.release))
      for (const { name, middlewares } of owner.sharedMiddlewares!)
        this.#shared.set(
          `${owner.stack}/${name}`,
          middlewares.map((middleware) => ({ owner, middleware })),
        );
  }

  /** All of a route's middlewares in order. A shared one is replaced by its definition, unless it has none. */
  resolve({ owner, entry }: OwnedEntry<HttpRoute>): Defined[] {
    const { middlewares = [], basicAuth, stripPrefixes } = entry;
    const all = [...middlewares];
    if (basicAuth) all.push({ kind: "basic-auth", ...basicAuth });
    if (stripPrefixes) all.push({ kind: "strip-prefix", prefixes: stripPrefixes });
    return all.flatMap(
      (middleware) =>
        (middleware.kind === "shared" && this.#shared.get(`${middleware.stack}/${middleware.name}`)) || {
          owner,
          middleware,
        },
    );
  }

  /** A middleware that cannot be built, such as one of a newer Baton, answers 503 in its place. */
  stagesOf({ owner, entry }: OwnedEntry<HttpRoute>, middlewares: Defined[]): Stage[] {
    const stages = middlewares.map((defined, index): Stage => {
      try {
        return this.#stageOf(defined, `${owner.service} ${routeKey(entry)} ${index}`);
      } catch (error) {
        this.#sources.onProblem(`A route of ${owner.service} answers 503: ${(error as Error).message}`);
        return ({ exchange }) => exchange.onRefused("middleware-missing");
      }
    });
    return [...(entry.redirects ?? []).map(scriptRedirectStage), ...stages];
  }

  /** Returns undefined unless the service is in maintenance. */
  maintenanceOf(owner: ServiceRoutes): Answer | undefined {
    if (!owner.maintenance) return undefined;
    const { services, secrets } = this.#sources;
    if (!this.#maintenanceAnswers.has(owner))
      this.#maintenanceAnswers.set(owner, maintenanceAnswer(owner, services, secrets));
    return this.#maintenanceAnswers.get(owner);
  }

  #stageOf({ owner, middleware }: Defined, id: string): Stage {
    const { context, secrets, buckets } = this.#sources;
    switch (middleware.kind) {
      case "https":
        return httpsStage(middleware, context.settings.httpsPort);
      case "redirect":
        return redirectStage(middleware);
      case "allow":
        return allowStage(middleware);
      case "rate-limit":
        return rateLimitStage(middleware, id, buckets);
      case "body-limit":
        return (pipeline) => {
          pipeline.limitBody(middleware.bytes);
          pipeline.next();
        };
      case "basic-auth":
        return basicAuthStage(middleware, secrets.get(middleware.users));
      case "forward-auth":
        return forwardAuthStage(middleware, this.#callTo(owner, middleware.address));
      case "headers":
        return headersStage(middleware);
      case "cors":
        return corsStage(middleware);
      case "compress":
        return compressStage(middleware);
      case "error-file":
        return errorFileStage(middleware, secrets.get(middleware.page));
      case "error-service":
        return errorServiceStage(middleware, this.#callTo(owner, middleware.address));
      case "strip-prefix":
        return stripPrefixStage(middleware.prefixes);
      case "shared":
        throw new Error(`the stack ${middleware.stack} no longer defines the middleware ${middleware.name}.`);
      default:
        throw new Error("one of its middlewares needs a newer Baton. Upgrade this edge.");
    }
  }

  /** A release may reach the called service after its caller, so calls are held until the table has that port. */
  #callTo(caller: ServiceRoutes, { service, port }: ServiceAddress): Call {
    const key = `middleware ${caller.stack} ${service} ${port}`;
    const known = this.#calls.get(key);
    if (known) return known;
    const found = this.#byName.get(`${caller.stack}_${service}`);
    // The name is not enough: `a_b_auth` may belong to the stack `a` or to `a_b`.
    const called = found?.stack === caller.stack ? found : undefined;
    const entries = called ? [...(called.middlewarePorts ?? []), ...called.routes, ...called.ports] : [];
    const entry = entries.find(({ target }) => target === port);
    const owned = entry ? { owner: called!, entry } : { owner: { ...caller, expected: true }, entry: { targets: [] } };
    const call = callTo(this.#sources.context, { pool: this.#sources.poolFor(key, owned), protocol: "http" });
    this.#calls.set(key, call);
    return call;
  }
}

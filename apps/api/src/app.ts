import type { Store } from "@baton/store";
import { OpenAPIHono } from "@hono/zod-openapi";
import type { Context } from "hono";
import { bodyLimit } from "hono/body-limit";
import { etag } from "hono/etag";
import type { Logger } from "pino";
import { requireAccess } from "./http/access.ts";
import { type Caller, requireToken } from "./http/auth.ts";
import { expectedProblem, invalidRequest, ProblemError, problemResponse } from "./http/problem.ts";
import type { Watcher } from "./http/watcher.ts";
import { addChangeRoutes } from "./routes/changes.ts";
import { addDashboardRoutes } from "./routes/dashboard.ts";
import { addEventRoutes } from "./routes/events.ts";
import { addHealthRoutes } from "./routes/health.ts";
import { addInsightRoutes } from "./routes/insights.ts";
import { addNetworkRoutes } from "./routes/network.ts";
import { addNodeRoutes } from "./routes/nodes.ts";
import { addSecretRoutes } from "./routes/secrets.ts";
import { addServiceRoutes } from "./routes/services.ts";
import { addStackRoutes } from "./routes/stacks.ts";
import { addTokenRoutes } from "./routes/tokens.ts";

const MAX_BODY_MIB = 32;

export interface AppOptions {
  store: Store;
  watcher: Watcher;
  token: string;
  reservedPorts: number[];
  log: Logger;
}

function refuseLargeBody(): never {
  throw new ProblemError("too-large", `A request may have up to ${MAX_BODY_MIB} MiB. Put large files in the image.`);
}

function noSuchRoute(app: OpenAPIHono, { req }: Context): Response {
  const allowed = ["GET", "POST", "PUT", "PATCH", "DELETE"].filter((method) =>
    app.router.match(method, req.path)[0].some(([[, route]]) => route.method === method && !route.path.endsWith("*")),
  );
  if (allowed.length === 0) {
    return problemResponse(new ProblemError("not-found", "There is no such route. /v1/openapi.json lists them."));
  }
  const allow = allowed.join(", ");
  return problemResponse(new ProblemError("method-not-allowed", `This route takes ${allow}.`), { allow });
}

export function createApp({ token, log, ...shared }: AppOptions): OpenAPIHono {
  const { store } = shared;
  const app = new OpenAPIHono({
    defaultHook: (result): void => {
      if (!result.success) throw invalidRequest(result.error);
    },
  });

  app.use(async (context, next) => {
    await next();
    context.header("cache-control", "no-store");
    context.header("x-content-type-options", "nosniff");
    const { method, path } = context.req;
    const token = (context.get("caller") as Caller | undefined)?.name;
    log[method === "GET" ? "debug" : "info"]({ method, path, status: context.res.status, token }, "request");
  });
  const guards = [requireToken(store, token, log), requireAccess(store)] as const;
  app.use("/v1/*", ...guards, bodyLimit({ maxSize: MAX_BODY_MIB * 2 ** 20, onError: refuseLargeBody }));
  app.get("/v1/*", etag());

  const routing = { app, ...shared };
  addHealthRoutes(routing);
  addStackRoutes(routing);
  addChangeRoutes(routing);
  addServiceRoutes(routing);
  addEventRoutes(routing);
  addInsightRoutes(routing);
  addDashboardRoutes(routing);
  addNodeRoutes(routing);
  addNetworkRoutes(routing);
  addSecretRoutes(routing);
  addTokenRoutes(routing);

  app.openAPIRegistry.registerComponent("securitySchemes", "token", { type: "http", scheme: "bearer" });
  app.get("/v1/openapi.json", (context) =>
    context.json(
      app.getOpenAPI31Document({ openapi: "3.1.0", info: { title: "Baton", version: "1" }, security: [{ token: [] }] }),
    ),
  );

  app.notFound((context) => noSuchRoute(app, context));
  app.onError((error, { req }) => {
    const expected = expectedProblem(error);
    if (!expected && !req.raw.signal.aborted) {
      // Not the error itself: a failed Redis command carries its arguments, and so a stack's environment.
      log.error({ method: req.method, path: req.path, stack: error.stack }, "a request failed");
    }
    return problemResponse(expected ?? new ProblemError("internal", "Baton failed. The API's log has the cause."));
  });
  return app;
}

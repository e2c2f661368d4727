import { OpenAPIHono } from "@hono/zod-openapi";
import type { Context } from "hono";
import { except } from "hono/combine";
import { etag } from "hono/etag";
import { requireAccess } from "./http/access.ts";
import { type Caller, requireToken } from "./http/auth.ts";
import { limitBackupBody, limitJsonBody } from "./http/body-limits.ts";
import { expectedProblem, invalidRequest, ProblemError, problemResponse } from "./http/problem.ts";
import type { Routing } from "./http/routing.ts";
import { addBackupRoutes } from "./routes/backup.ts";
import { addCertificateRoutes } from "./routes/certificates.ts";
import { addChangeRoutes } from "./routes/changes.ts";
import { addDashboardRoutes } from "./routes/dashboard.ts";
import { addEventRoutes } from "./routes/events.ts";
import { addExecRoutes } from "./routes/exec.ts";
import { addHealthRoutes } from "./routes/health.ts";
import { addInsightRoutes } from "./routes/insights.ts";
import { addLogRoutes } from "./routes/logs.ts";
import { addMaintenanceRoutes } from "./routes/maintenance.ts";
import { addNodeRoutes } from "./routes/nodes.ts";
import { addSecretRoutes } from "./routes/secrets.ts";
import { addServiceRoutes } from "./routes/services.ts";
import { addShippingRoutes } from "./routes/shipping.ts";
import { addStatsRoutes } from "./routes/stats.ts";
import { addStackRoutes } from "./routes/stacks.ts";
import { addTokenRoutes } from "./routes/tokens.ts";
import { addVolumeRoutes } from "./routes/volumes.ts";
import { addRunRoutes } from "./routes/runs.ts";

export interface AppOptions extends Omit<Routing, "app"> {
  token: string;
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

export function createApp({ token, ...shared }: AppOptions): OpenAPIHono {
  const { store, log } = shared;
  const app = new OpenAPIHono({
    defaultHook: (result): void => {
      if (!result.success) throw invalidRequest(result.error.issues);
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
  for (const path of ["/v1/*", "/metrics"]) app.use(path, ...guards);
  app.use("/v1/*", except("/v1/restore", limitJsonBody));
  app.use("/v1/restore", limitBackupBody);
  // An ETag needs the whole body, so streams and backups get none.
  app.get("/v1/*", except(["/v1/logs", "/v1/backup"], etag()));

  const routing = { app, ...shared };
  addHealthRoutes(routing);
  addStackRoutes(routing);
  addChangeRoutes(routing);
  addShippingRoutes(routing);
  addServiceRoutes(routing);
  addMaintenanceRoutes(routing);
  addStatsRoutes(routing);
  addEventRoutes(routing);
  addLogRoutes(routing);
  addExecRoutes(routing);
  addRunRoutes(routing);
  addInsightRoutes(routing);
  addDashboardRoutes(routing);
  addNodeRoutes(routing);
  addSecretRoutes(routing);
  addCertificateRoutes(routing);
  addTokenRoutes(routing);
  addBackupRoutes(routing);
  addVolumeRoutes(routing);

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

import { z } from "zod";
import { ProblemError } from "../http/problem.ts";
import { json, problems, type Routing } from "../http/routing.ts";

const Ok = z.object({ status: z.literal("ok") });

export function addHealthRoutes({ app, store }: Routing): void {
  app.openapi(
    {
      method: "get",
      path: "/healthz",
      operationId: "getHealth",
      summary: "Whether this process runs",
      security: [],
      responses: { 200: json(Ok, "It runs.") },
    },
    (context) => context.json({ status: "ok" as const }, 200),
  );

  app.openapi(
    {
      method: "get",
      path: "/readyz",
      operationId: "getReadiness",
      summary: "Whether deploys are accepted",
      security: [],
      responses: { 200: json(Ok, "Redis answers and a worker is alive."), ...problems },
    },
    async (context) => {
      // This route needs no token, so it does not say where Redis is.
      const workers = await store.presence.workerCount().catch(() => undefined);
      if (workers === undefined) throw new ProblemError("not-ready", "Redis is not available. The API's log says why.");
      if (workers === 0)
        throw new ProblemError("not-ready", "No worker is running. Start one with: baton serve worker");
      return context.json({ status: "ok" as const }, 200);
    },
  );
}

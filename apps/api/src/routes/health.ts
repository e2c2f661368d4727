import { VERSION } from "@baton/store";
import { z } from "zod";
import { ProblemError } from "../http/problem.ts";
import { addRoute, json, problems, type Routing } from "../http/routing.ts";
import { collectMetrics } from "../metrics/collect.ts";
import { Checkup } from "../schemas/operations.ts";
import { timeOf } from "../views/basics.ts";
import { checkUp } from "../views/checkup.ts";

const Ok = z.object({ status: z.literal("ok") });

export function addHealthRoutes(routing: Routing): void {
  const { app, store } = routing;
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

  addRoute(routing, {
    path: "/v1/checkup",
    operationId: "getCheckup",
    summary: "Check Redis, the nodes, ports, clocks and versions",
    answer: json(Checkup, "Each finding that is not `ok` has its fix."),
    handle: async () => ({ findings: await checkUp(store), version: VERSION, time: timeOf(Date.now()) }),
  });

  app.openapi(
    {
      method: "get",
      path: "/metrics",
      operationId: "getMetrics",
      summary: "Give Prometheus the cluster's figures",
      responses: {
        200: { description: "In Prometheus's text format.", content: { "text/plain": { schema: z.string() } } },
        ...problems,
      },
    },
    async (context) =>
      context.text(await collectMetrics(store), 200, { "content-type": "text/plain; version=0.0.4; charset=utf-8" }),
  );
}

import { z } from "zod";
import { problems, type Routing } from "../http/routing.ts";
import { collectMetrics } from "../metrics/collect.ts";

export function addMetricsRoutes({ app, store }: Routing): void {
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

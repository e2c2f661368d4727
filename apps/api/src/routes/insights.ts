import { TRAFFIC_SPAN_MS } from "@baton/store";
import { z } from "zod";
import { json, problems, type Routing } from "../http/routing.ts";
import { Differences, Traffic } from "../schemas/insights.ts";
import { ServicePath, StackPath } from "../schemas/parameters.ts";
import { viewDifferences } from "../views/differences.ts";
import { findService } from "../views/services.ts";
import { storedStack } from "../views/stacks.ts";
import { viewTraffic } from "../views/traffic.ts";

const ReleaseNumber = z.coerce.number().int().positive();
const Minutes = z.coerce
  .number()
  .int()
  .min(1)
  .max(TRAFFIC_SPAN_MS / 60_000);

export function addInsightRoutes({ app, store }: Routing): void {
  app.openapi(
    {
      method: "get",
      path: "/v1/services/{service}/traffic",
      operationId: "getTraffic",
      summary: "Show a service's recent requests, errors, latency and replicas",
      request: { params: ServicePath, query: z.object({ minutes: Minutes.default(15).describe("How far back.") }) },
      responses: { 200: json(Traffic, "The HTTP requests through all edges."), ...problems },
    },
    async (context) => {
      const { name } = await findService(store, context.req.valid("param").service);
      return context.json(await viewTraffic(store, name, context.req.valid("query").minutes), 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/stacks/{stack}/releases/{release}/differences",
      operationId: "getDifferences",
      summary: "Say what a release changed",
      request: {
        params: StackPath.extend({ release: ReleaseNumber }),
        query: z.object({ from: ReleaseNumber.optional().describe("Unset is the release that it replaced.") }),
      },
      responses: { 200: json(Differences, "The services that differ."), ...problems },
    },
    async (context) => {
      const { stack, release } = context.req.valid("param");
      await storedStack(store, stack);
      return context.json(await viewDifferences(store, stack, release, context.req.valid("query").from), 200);
    },
  );
}

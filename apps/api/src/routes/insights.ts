import { TRAFFIC_SPAN_MS } from "@baton/store";
import { z } from "zod";
import { maySee } from "../http/access.ts";
import { addRoute, json, type Routing } from "../http/routing.ts";
import { Differences, StackCalls, Traffic } from "../schemas/insights.ts";
import { ReleaseNumber, ReleasePath, ServicePath, StackPath } from "../schemas/parameters.ts";
import { DEFAULT_CALL_MINUTES, viewStackCalls } from "../views/calls.ts";
import { viewDifferences } from "../views/differences.ts";
import { findService } from "../views/services.ts";
import { storedStack } from "../views/stacks.ts";
import { viewTraffic } from "../views/traffic.ts";

const Minutes = z.coerce
  .number()
  .int()
  .min(1)
  .max(TRAFFIC_SPAN_MS / 60_000);

export function addInsightRoutes(routing: Routing): void {
  const { store } = routing;
  addRoute(routing, {
    path: "/v1/services/{service}/traffic",
    operationId: "getTraffic",
    summary: "Show a service's recent requests, errors, latency and replicas",
    params: ServicePath,
    query: z.object({ minutes: Minutes.default(15).describe("How far back.") }),
    answer: json(Traffic, "The HTTP requests through all edges."),
    handle: async ({ service, minutes }) => viewTraffic(store, (await findService(store, service)).name, minutes),
  });

  addRoute(routing, {
    path: "/v1/stacks/{stack}/calls",
    operationId: "getCalls",
    summary: "Show which services call which, with rate, errors and latency",
    params: StackPath,
    query: z.object({ minutes: Minutes.default(DEFAULT_CALL_MINUTES).describe("How far back.") }),
    answer: json(StackCalls, "The calls from and to the stack's services, through all edges."),
    handle: async ({ stack, minutes }, context) =>
      viewStackCalls(store, (await storedStack(store, stack)).name, minutes, (one) =>
        maySee(context.get("caller"), one),
      ),
  });

  addRoute(routing, {
    path: "/v1/stacks/{stack}/releases/{release}/differences",
    operationId: "getDifferences",
    summary: "Say what a release changed",
    params: ReleasePath,
    query: z.object({ from: ReleaseNumber.optional().describe("Unset is the release that it replaced.") }),
    answer: json(Differences, "The services that differ."),
    handle: async ({ stack, release, from }) =>
      viewDifferences(store, (await storedStack(store, stack)).name, release, from),
  });
}

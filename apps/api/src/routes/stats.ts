import { StackName } from "@baton/core";
import { z } from "zod";
import { requireOwnService, visible } from "../http/access.ts";
import { addRoute, json, type Routing } from "../http/routing.ts";
import { ServicePath } from "../schemas/parameters.ts";
import { Stats } from "../schemas/stats.ts";
import { storedServices } from "../views/service.ts";
import { storedStack } from "../views/stacks.ts";
import { viewStats } from "../views/stats.ts";

export function addStatsRoutes(routing: Routing): void {
  const { store } = routing;
  addRoute(routing, {
    path: "/v1/stats",
    operationId: "getStats",
    summary: "Measure the CPU and memory of tasks and nodes",
    query: z.object({ stack: StackName.optional(), service: ServicePath.shape.service.optional() }),
    answer: json(Stats, "Measured for this request, which takes a second or two."),
    async handle({ stack, service }, context) {
      const caller = context.get("caller");
      if (stack !== undefined) await storedStack(store, stack);
      if (service !== undefined) await requireOwnService(store, caller, service);
      const all = visible(context, await storedServices(store, stack));
      const named = all.filter(({ name }) => service === undefined || name === service);
      return viewStats(store, named, { withNodes: caller.role !== "deploy" && (stack ?? service) === undefined });
    },
  });
}

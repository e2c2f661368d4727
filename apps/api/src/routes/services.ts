import { StackName } from "@baton/core";
import type { Context } from "hono";
import { z } from "zod";
import { maySee, visible } from "../http/access.ts";
import { addRoute, json, type Routing } from "../http/routing.ts";
import { Flag, ServicePath } from "../schemas/parameters.ts";
import { Explanation, Service, Task } from "../schemas/resources.ts";
import { explain } from "../views/explanation.ts";
import { findService, listServices } from "../views/services.ts";
import { storedStack } from "../views/stacks.ts";
import { listTasks } from "../views/tasks.ts";

const stackFilter = { stack: StackName.optional() };
const TaskQuery = z.object({ history: Flag.optional().describe("Add each service's last removed tasks.") });
const taskList = json(z.array(Task), "By service, slot and age.");

export function addServiceRoutes(routing: Routing): void {
  const { store } = routing;
  const servicesOf = async (context: Context, stack: string | undefined): Promise<Service[]> => {
    if (stack !== undefined) await storedStack(store, stack);
    return visible(context, await listServices(store, stack));
  };

  addRoute(routing, {
    path: "/v1/services",
    operationId: "listServices",
    summary: "List the services",
    query: z.object(stackFilter),
    answer: json(z.array(Service), "By name."),
    watch: true,
    handle: ({ stack }, context) => servicesOf(context, stack),
  });

  addRoute(routing, {
    path: "/v1/services/{service}",
    operationId: "getService",
    summary: "Show a service",
    params: ServicePath,
    answer: json(Service, "The service."),
    handle: ({ service }) => findService(store, service),
  });

  addRoute(routing, {
    path: "/v1/services/{service}/why",
    operationId: "explainService",
    summary: "Say what a service waits for, or why it failed",
    params: ServicePath,
    answer: json(Explanation, "The explanation."),
    handle: async ({ service }, context) =>
      explain(store, await findService(store, service), (stack) => maySee(context.get("caller"), stack)),
  });

  addRoute(routing, {
    path: "/v1/services/{service}/tasks",
    operationId: "listServiceTasks",
    summary: "List a service's tasks",
    params: ServicePath,
    query: TaskQuery,
    answer: taskList,
    watch: true,
    handle: async ({ service, history }) => listTasks(store, [await findService(store, service)], { history }),
  });

  addRoute(routing, {
    path: "/v1/tasks",
    operationId: "listTasks",
    summary: "List the tasks of every service",
    query: TaskQuery.extend(stackFilter),
    answer: taskList,
    watch: true,
    handle: async ({ stack, history }, context) => listTasks(store, await servicesOf(context, stack), { history }),
  });
}

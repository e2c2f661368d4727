import { StackName } from "@baton/core";
import type { Context } from "hono";
import { z } from "zod";
import { visible } from "../http/access.ts";
import { json, problems, type Routing, unmodified } from "../http/routing.ts";
import { Flag, ServicePath, WatchQuery } from "../schemas/parameters.ts";
import { Explanation, Service, Task } from "../schemas/resources.ts";
import { explain } from "../views/explanation.ts";
import { findService, listServices } from "../views/services.ts";
import { storedStack } from "../views/stacks.ts";
import { listTasks } from "../views/tasks.ts";

const stackFilter = { stack: StackName.optional() };
const TaskQuery = WatchQuery.extend({ history: Flag.optional().describe("Add each service's last removed tasks.") });
const taskList = { 200: json(z.array(Task), "By service, slot and age."), ...unmodified, ...problems };

export function addServiceRoutes({ app, store, watcher }: Routing): void {
  const servicesOf = async (context: Context, stack: string | undefined): Promise<Service[]> => {
    if (stack !== undefined) await storedStack(store, stack);
    return visible(context, await listServices(store, stack));
  };

  app.openapi(
    {
      method: "get",
      path: "/v1/services",
      operationId: "listServices",
      summary: "List the services",
      request: { query: WatchQuery.extend(stackFilter) },
      responses: { 200: json(z.array(Service), "By name."), ...unmodified, ...problems },
    },
    async (context) => {
      const { stack, wait } = context.req.valid("query");

      return context.json(await watcher.fresh(context, wait, () => servicesOf(context, stack)), 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/services/{service}",
      operationId: "getService",
      summary: "Show a service",
      request: { params: ServicePath },
      responses: { 200: json(Service, "The service."), ...problems },
    },
    async (context) => context.json(await findService(store, context.req.valid("param").service), 200),
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/services/{service}/why",
      operationId: "explainService",
      summary: "Say what a service waits for, or why it failed",
      request: { params: ServicePath },
      responses: { 200: json(Explanation, "The explanation."), ...problems },
    },
    async (context) =>
      context.json(await explain(store, await findService(store, context.req.valid("param").service)), 200),
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/services/{service}/tasks",
      operationId: "listServiceTasks",
      summary: "List a service's tasks",
      request: { params: ServicePath, query: TaskQuery },
      responses: taskList,
    },
    async (context) => {
      const { history, wait } = context.req.valid("query");
      const read = async (): Promise<Task[]> =>
        listTasks(store, [await findService(store, context.req.valid("param").service)], { history });
      return context.json(await watcher.fresh(context, wait, read), 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/tasks",
      operationId: "listTasks",
      summary: "List the tasks of every service",
      request: { query: TaskQuery.extend(stackFilter) },
      responses: taskList,
    },
    async (context) => {
      const { stack, history, wait } = context.req.valid("query");
      const read = async (): Promise<Task[]> => listTasks(store, await servicesOf(context, stack), { history });
      return context.json(await watcher.fresh(context, wait, read), 200);
    },
  );
}

import { authorizeExec, hasReached, isReady, RefusedError, shortNameOf, type Task } from "@baton/core";
import { ownedNames, nodes, services, type Store } from "@baton/store";
import { z } from "zod";
import { runExec, runForward } from "../exec-session.ts";
import { authorOf, problems, type Routing } from "../http/routing.ts";
import { streamLifetime } from "../http/streaming.ts";
import { acceptWebSocket } from "../http/web-sockets.ts";
import { ServicePath, TaskChoice } from "../schemas/parameters.ts";
import { naturally } from "../views/basics.ts";
import { findService } from "../views/services.ts";
import { storedRelease } from "../views/stacks.ts";
import { isChosen, nodeNamer, storedTasks } from "../views/tasks.ts";
import type { Context } from "hono";
import { SocketSession } from "../http/socket-session.ts";

/** A task on a node that answers, a ready one before others, the lowest slot first. A run must be named. */
async function chooseTask(store: Store, service: string, choice: string | undefined): Promise<Task> {
  const { documents } = await store.documents.listVersioned(nodes);
  const nameOf = await nodeNamer(store);
  const stateOf = (task: Task): string => documents.get(task.node)?.state ?? "removed";
  const rank = (task: Task): number => 2 * Number(stateOf(task) !== "ready") + Number(!isReady(task));
  const [task] = (await storedTasks(store, service, false))
    .filter((one) => isChosen(one, choice, nameOf) && hasReached(one, "running") && !one.ending && !one.asleep)
    .filter(({ run }) => !run || choice !== undefined)
    .toSorted((a, b) => rank(a) - rank(b) || naturally(a.slot, b.slot));
  if (!task) throw new RefusedError("no-running-task", { service, task: choice });
  if (stateOf(task) === "ready") return task;
  throw new RefusedError("task-node-away", { node: nameOf(task.node), state: stateOf(task) });
}

/** Reaching into a task takes a token that could have deployed its container. */
export async function authorizeAccess(routing: Routing, context: Context, task: Task): Promise<void> {
  const { store } = routing;
  const { token, confinement } = authorOf(routing, context.get("caller"));
  if (!confinement) return;
  const { target } = (await store.documents.get(services, task.service)) ?? {};
  const origin = (await storedRelease(store, task.stack, task.release))?.services[shortNameOf(task)];
  const spec = origin ?? (target?.revision === task.revision ? target.spec : undefined);
  // A run has less than its service, but the same secrets and data.
  const template = (task.run && spec?.template) || task.template;
  authorizeExec({ token, confinement }, { ...task, template }, spec, await store.documents.list(ownedNames));
}

const sessions = [
  { operationId: "exec", summary: "Run a command in one of a service's tasks", serve: runExec },
  { operationId: "forward", summary: "Connect to a port of one of a service's tasks", serve: runForward },
];

export function addExecRoutes(routing: Routing): void {
  const { app, store, log } = routing;
  for (const { operationId, summary, serve } of sessions) {
    app.openapi(
      {
        method: "get",
        path: `/v1/services/{service}/${operationId}`,
        operationId,
        summary,
        request: { params: ServicePath, query: z.object({ task: TaskChoice.optional() }) },
        responses: { 101: { description: "A WebSocket, whose messages the manual describes." }, ...problems },
      },
      async (context) => {
        const { name } = await findService(store, context.req.valid("param").service);
        const task = await chooseTask(store, name, context.req.valid("query").task);
        await authorizeAccess(routing, context, task);
        const node = (await nodeNamer(store))(task.node);
        return acceptWebSocket(context, (socket) => {
          log.info({ token: context.get("caller").name, service: name, task: task.id }, operationId);
          void serve(store, new SocketSession(socket, streamLifetime(routing, context)), task, node);
        }) as never;
      },
    );
  }
}

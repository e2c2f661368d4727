import { authorizeExec, hasReached, isReady, RefusedError, shortNameOf, type Task } from "@baton/core";
import { ownedNames, nodes, services, type Store } from "@baton/store";
import { z } from "zod";
import { runExec } from "../exec-session.ts";
import { authorOf, problems, type Routing } from "../http/routing.ts";
import { streamLifetime } from "../http/streaming.ts";
import { acceptWebSocket } from "../http/web-sockets.ts";
import { ServicePath, TaskChoice } from "../schemas/parameters.ts";
import { naturally } from "../views/basics.ts";
import { findService } from "../views/services.ts";
import { storedRelease } from "../views/stacks.ts";
import { isChosen, nodeNamer, storedTasks } from "../views/tasks.ts";

/** A task on a node that answers, a ready one before others, the lowest slot first. */
async function chooseTask(store: Store, service: string, choice: string | undefined): Promise<Task> {
  const { documents } = await store.documents.listVersioned(nodes);
  const nameOf = await nodeNamer(store);
  const stateOf = (task: Task): string => documents.get(task.node)?.state ?? "removed";
  const rank = (task: Task): number => 2 * Number(stateOf(task) !== "ready") + Number(!isReady(task));
  const [task] = (await storedTasks(store, service, false))
    .filter((one) => isChosen(one, choice, nameOf) && hasReached(one, "running") && !one.ending && !one.asleep)
    .toSorted((a, b) => rank(a) - rank(b) || naturally(a.slot, b.slot));
  if (!task) throw new RefusedError("no-running-task", { service, task: choice });
  if (stateOf(task) === "ready") return task;
  throw new RefusedError("task-node-away", { node: nameOf(task.node), state: stateOf(task) });
}

export function addExecRoutes(routing: Routing): void {
  const { app, store, log } = routing;
  app.openapi(
    {
      method: "get",
      path: "/v1/services/{service}/exec",
      operationId: "exec",
      summary: "Run a command in one of a service's tasks",
      request: { params: ServicePath, query: z.object({ task: TaskChoice.optional() }) },
      responses: { 101: { description: "A WebSocket, whose messages the manual describes." }, ...problems },
    },
    async (context) => {
      const { name, stack } = await findService(store, context.req.valid("param").service);
      const task = await chooseTask(store, name, context.req.valid("query").task);
      const { token, confinement } = authorOf(routing, context.get("caller"));
      if (confinement) {
        const { target } = (await store.documents.get(services, name)) ?? {};
        const origin = (await storedRelease(store, stack, task.release))?.services[shortNameOf(task)];
        const spec = origin ?? (target?.revision === task.revision ? target.spec : undefined);
        authorizeExec({ token, confinement }, task, spec, await store.documents.list(ownedNames));
      }
      const node = (await nodeNamer(store))(task.node);
      return acceptWebSocket(context, (socket) => {
        log.info({ token, service: name, task: task.id }, "exec");
        void runExec(store, socket, task, node, streamLifetime(routing, context));
      }) as never;
    },
  );
}

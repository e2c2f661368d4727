import { RefusedError, StackName, type Task } from "@baton/core";
import { z } from "zod";
import { requireOwnService } from "../http/access.ts";
import { problems, type Routing } from "../http/routing.ts";
import { jsonLines, streamLifetime } from "../http/streaming.ts";
import { LogReader } from "../logs/reader.ts";
import { Flag, ServiceName, TaskChoice } from "../schemas/parameters.ts";
import { LogEntry } from "../schemas/streams.ts";
import { storedServices } from "../views/service.ts";
import { storedStack } from "../views/stacks.ts";
import { isChosen, nodeNamer, storedTasks } from "../views/tasks.ts";

const RELIST_AFTER_MS = 5000;
const LAST_TIME = Date.UTC(9999, 0);

const LogQuery = z.object({
  stack: StackName.optional(),
  service: ServiceName.optional(),
  task: TaskChoice.optional(),
  tail: z.coerce.number().int().min(0).max(1e9).optional().describe("Only the last lines of each task."),
  since: z.coerce.number().int().min(0).max(LAST_TIME).optional().describe("Milliseconds since 1970."),
  follow: Flag.default(false),
});

export function addLogRoutes(routing: Routing): void {
  const { app, store, watcher } = routing;
  app.openapi(
    {
      method: "get",
      path: "/v1/logs",
      operationId: "getLogs",
      summary: "Read or follow the logs of a stack or a service",
      request: { query: LogQuery },
      responses: {
        200: {
          description: "One entry to a line, oldest first.",
          content: { "application/x-ndjson": { schema: LogEntry } },
        },
        ...problems,
      },
    },
    async (context) => {
      const { stack, service, task, ...options } = context.req.valid("query");
      if ((stack === undefined) === (service === undefined)) throw new RefusedError("logs-need-scope");
      if (service === undefined) await storedStack(store, stack!);
      else await requireOwnService(store, context.get("caller"), service);

      const listTasks = watcher.cached(RELIST_AFTER_MS, async (): Promise<Task[]> => {
        const names = service === undefined ? (await storedServices(store, stack)).map(({ name }) => name) : [service];
        const nameOf = await nodeNamer(store);
        const lists = await Promise.all(names.map((name) => storedTasks(store, name, true)));
        return lists.flat().filter((one) => isChosen(one, task, nameOf));
      });
      if (task !== undefined && !options.follow && (await listTasks()).length === 0)
        throw new RefusedError("no-such-task", { scope: service ?? stack!, task });
      const lifetime = streamLifetime(routing, context);
      const entries = await new LogReader(store, listTasks, options, lifetime.signal).open().catch((error: unknown) => {
        lifetime.abort();
        throw error;
      });
      return jsonLines(entries, lifetime) as never;
    },
  );
}

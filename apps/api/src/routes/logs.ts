import { RefusedError, StackName } from "@baton/core";
import { loggedServices, type Store } from "@baton/store";
import { z } from "zod";
import { maySee } from "../http/access.ts";
import type { Caller } from "../http/auth.ts";
import { problems, type Routing } from "../http/routing.ts";
import { jsonLines, streamLifetime } from "../http/streaming.ts";
import { MAX_CURSOR_TASKS } from "../log-cursor.ts";
import { LogReader } from "../logs/reader.ts";
import { Flag, ServiceName, TaskChoice } from "../schemas/parameters.ts";
import { LogEntry } from "../schemas/streams.ts";
import { listServices } from "../views/services.ts";
import { storedStack } from "../views/stacks.ts";

const LAST_TIME = Date.UTC(9999, 0);
const Time = z.coerce.number().int().min(0).max(LAST_TIME).optional().describe("Milliseconds since 1970.");

const position = String.raw`[\w.-]{1,128}@\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z`;
const Positions = z
  .string()
  .regex(
    new RegExp(`^${position}(,${position}){0,${MAX_CURSOR_TASKS - 1}}$`),
    `expected up to ${MAX_CURSOR_TASKS} of TASK@TIME with commas between them, each from a line's task and at`,
  )
  .transform((text) => new Map(text.split(",").map((one) => one.split("@") as [string, string])));

const LogQuery = z.object({
  stack: StackName.optional(),
  service: ServiceName.optional(),
  task: TaskChoice.optional(),
  tail: z.coerce.number().int().min(0).max(1e9).optional().describe("Only the last lines of each task."),
  since: Time,
  until: Time,
  after: Positions.optional().describe("`TASK@TIME,…`: for these tasks, only later lines, whatever `since` says."),
  follow: Flag.default(false),
});

/** A pruned service is found for as long as its stack exists. */
async function stackOfService(store: Store, caller: Caller, name: string): Promise<string> {
  const [present, past] = await Promise.all([listServices(store), store.documents.list(loggedServices)]);
  const all = [...present.filter((one) => one.name === name), ...past.filter(({ service }) => service === name)];
  const found = all.find(({ stack }) => maySee(caller, stack));
  if (!found) throw new RefusedError("no-such-service", { name });
  return found.stack;
}

export function addLogRoutes(routing: Routing): void {
  const { app, store } = routing;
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
      const { stack: named, service, task, ...options } = context.req.valid("query");
      if ((named === undefined) === (service === undefined)) throw new RefusedError("logs-need-scope");
      if ((options.since ?? 0) > (options.until ?? Infinity)) throw new RefusedError("logs-range-empty");
      const stack =
        service === undefined
          ? (await storedStack(store, named!)).name
          : await stackOfService(store, context.get("caller"), service);

      const lifetime = streamLifetime(routing, context);
      const reader = new LogReader(routing, { stack, service, task }, options, lifetime.signal);
      const entries = await reader.open().catch((error: unknown) => {
        lifetime.abort();
        throw error;
      });
      return jsonLines(entries, lifetime) as never;
    },
  );
}

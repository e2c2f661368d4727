import type { Author } from "@baton/core";
import type { Store } from "@baton/store";
import type { OpenAPIHono, RouteConfig } from "@hono/zod-openapi";
import type { Context } from "hono";
import type { Logger } from "pino";
import type { z } from "zod";
import { WatchQuery } from "../schemas/parameters.ts";
import { Problem } from "../schemas/resources.ts";
import type { Caller } from "./auth.ts";
import type { Watcher } from "./watcher.ts";

/** What each file of routes is given. */
export interface Routing {
  app: OpenAPIHono;
  store: Store;
  watcher: Watcher;
  /** The ports on which Baton itself listens. */
  reservedPorts: number[];
  /** Aborts when the API begins to stop. */
  stopping: AbortSignal;
  log: Logger;
}

export const authorOf = ({ reservedPorts }: Routing, { name, role, grants, stacks }: Caller): Author => ({
  token: name,
  stacks: role === "admin" ? undefined : stacks,
  confinement: role === "admin" ? undefined : { grants, reservedPorts },
});

export interface Json<Schema> {
  content: { "application/json": { schema: Schema } };
}

export const json = <Schema extends z.ZodType>(
  schema: Schema,
  description: string,
): Json<Schema> & { description: string } => ({ description, content: { "application/json": { schema } } });

export const body = <Schema extends z.ZodType>(schema: Schema): Json<Schema> & { required: true } => ({
  required: true,
  content: { "application/json": { schema } },
});

export const problems = {
  default: { description: "What went wrong.", content: { "application/problem+json": { schema: Problem } } },
};

interface JsonRoute<Params, Query, Body, Answer> extends Pick<RouteConfig, "path" | "operationId" | "summary"> {
  method?: RouteConfig["method"];
  params?: z.ZodType<Params>;
  query?: z.ZodType<Query>;
  body?: z.ZodType<Body>;
  status?: 201 | 202 | 204;
  answer: Partial<Json<z.ZodType<Answer>>> & { description: string };
  /** Lets a client wait for the answer to change. A function picks the part of the answer that counts as a change. */
  watch?: true | ((answer: Answer) => unknown);
  handle: (input: Params & Query & { body: Body }, context: Context) => NoInfer<Answer> | Promise<NoInfer<Answer>>;
}

const unmodified = { 304: { description: "The answer is still the one named by `If-None-Match`." } };

/** Adds a route that takes and gives JSON. By default it is a GET that answers 200. */
export function addRoute<Params, Query, Body, Answer>(
  routing: Routing,
  route: JsonRoute<Params, Query, Body, Answer>,
): void {
  const { method = "get", params, query, body: schema, status = 200, answer, watch, handle, ...operation } = route;
  const fullQuery = watch ? WatchQuery.extend((query as z.ZodObject | undefined)?.shape ?? {}) : query;
  const request = { params: params as z.ZodObject, query: fullQuery as z.ZodObject, body: schema && body(schema) };
  const responses = { [status]: answer, ...(watch && unmodified), ...problems };
  routing.app.openapi({ method, ...operation, request, responses }, async (context) => {
    const valid = (part: string): object => context.req.valid(part as never) as object;
    const input = { wait: 0, ...valid("param"), ...valid("query"), body: valid("json") };
    const run = async (): Promise<Answer> => handle(input as never, context);
    const partOf = watch === true ? undefined : watch;
    const value = await (watch ? routing.watcher.whenChanged(context, input.wait, run, partOf) : run());
    return (status === 204 ? context.body(null, status) : context.json(value, status)) as never;
  });
}

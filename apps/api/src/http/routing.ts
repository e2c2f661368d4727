import type { Author } from "@baton/core";
import type { Store } from "@baton/store";
import type { OpenAPIHono } from "@hono/zod-openapi";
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

interface ReadRoute<Params, Query, Answer> {
  path: string;
  operationId: string;
  summary: string;
  params?: z.ZodType<Params>;
  query?: z.ZodType<Query>;
  answer: Json<z.ZodType<Answer>> & { description: string };
  /** Lets a client wait for the answer to change. A function picks the part of the answer that counts as a change. */
  watch?: true | ((answer: Answer) => unknown);
  read: (input: Params & Query, context: Context) => NoInfer<Answer> | Promise<NoInfer<Answer>>;
}

const unmodified = { 304: { description: "The answer is still the one named by `If-None-Match`." } };

/** Adds a GET route that answers with JSON. */
export function addReadRoute<Params, Query, Answer>(
  { app, watcher }: Routing,
  { params, query, answer, watch, read, ...operation }: ReadRoute<Params, Query, Answer>,
): void {
  const own = query as z.ZodObject | undefined;
  const request = { params: params as z.ZodObject, query: watch ? WatchQuery.extend(own?.shape ?? {}) : own! };
  const responses = { 200: answer, ...(watch && unmodified), ...problems };
  app.openapi({ method: "get", ...operation, request, responses }, async (context) => {
    const input = { ...context.req.valid("param"), ...context.req.valid("query") } as Params & Query & { wait: number };
    const readOnce = async (): Promise<Answer> => read(input, context);
    const partOf = watch === true ? undefined : watch;
    return context.json(
      await (watch ? watcher.whenChanged(context, input.wait, readOnce, partOf) : readOnce()),
    ) as never;
  });
}

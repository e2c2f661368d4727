import type { Author } from "@baton/core";
import type { Store } from "@baton/store";
import type { OpenAPIHono } from "@hono/zod-openapi";
import type { Logger } from "pino";
import type { z } from "zod";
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

interface Json<Schema> {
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

export const unmodified = { 304: { description: "The answer is still the one named by `If-None-Match`." } };

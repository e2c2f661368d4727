import { randomBytes } from "node:crypto";
import { canonical, refuseOversizedStack, shortNameOf, type StackSpec } from "@baton/core";
import { type Submission, submitChange } from "@baton/store";
import type { Context, MiddlewareHandler } from "hono";
import { z } from "zod";
import { limitDeployProblems } from "../http/body-limits.ts";
import { ProblemError } from "../http/problem.ts";
import { authorOf, body, json, problems, type Routing, unmodified } from "../http/routing.ts";
import { Cursor, Seconds, ServicePath, StackPath, WatchQuery } from "../schemas/parameters.ts";
import { DeployRequest, PromoteRequest, RollbackRequest, ScaleRequest, UpdateRequest } from "../schemas/requests.ts";
import { Change } from "../schemas/resources.ts";
import { viewChange } from "../views/changes.ts";
import { findService } from "../views/services.ts";

const ID_BYTES = 12;

const submitting = {
  query: z.object({
    wait: Seconds.default(30).describe("Wait up to this many seconds for the change to be accepted or refused."),
  }),
  headers: z.object({
    "idempotency-key": z
      .string()
      .min(1)
      .max(255)
      .optional()
      .describe("For a day, the same request with the same key gets the same change back."),
  }),
};

const responses = { 202: json(Change, "It is stored. Follow it at `Location`."), ...problems };

/** Clients mark every request as JSON, also one that has no body. */
const allowNoBody: MiddlewareHandler = ({ req }, next) => {
  if (!Number(req.header("content-length")) && !req.header("transfer-encoding")) req.raw.headers.delete("content-type");
  return next();
};

/** As in a Compose file, a service that says nothing of networks joins its stack's default one. */
function withDefaultNetwork(stack: string, { services }: StackSpec): StackSpec {
  const networks = [{ name: `${stack}_default`, aliases: [] }];
  const entries = Object.entries(services).map(([name, service]) => {
    const { template } = service;
    const hasChosen = template.networks.length > 0 || template.options.networkMode !== undefined;
    return [name, hasChosen ? service : { ...service, template: { ...template, networks } }] as const;
  });
  return { services: Object.fromEntries(entries) };
}

async function submit(
  routing: Routing,
  context: Context,
  wait: number,
  submission: Omit<Submission, "id">,
): Promise<Change> {
  const { store, watcher } = routing;
  const { stack, request } = submission;
  const author = authorOf(routing, context.get("caller"));
  const { token, confinement } = author;
  const key = context.req.header("idempotency-key");
  // The request is part of the id, so a key that is used again by mistake cannot swallow a different change.
  const id = key
    ? store.vault.digest(canonical([key, stack, request, { token, confinement }])).slice(0, ID_BYTES * 2)
    : randomBytes(ID_BYTES).toString("hex");
  await submitChange(store, { ...submission, id, author });
  const read = (): Promise<Change> => viewChange(store, stack, id);
  const change = await watcher.until(context, wait, read, ({ state }) => state !== "pending");
  const { refusal, message, refusalDetails } = change;
  if (refusal) throw new ProblemError(refusal, message, { refusalDetails });
  context.header("location", `/v1/stacks/${stack}/changes/${id}`);
  return change;
}

export function addChangeRoutes(routing: Routing): void {
  const { app, store, watcher } = routing;

  const deploys = [
    { method: "put", path: "/v1/stacks/{stack}", operationId: "deploy", summary: "Deploy a stack" },
    { method: "post", path: "/v1/stacks/{stack}/plan", operationId: "plan", summary: "Say what a deploy would do" },
  ] as const;
  for (const route of deploys) {
    app.openapi(
      {
        ...route,
        middleware: limitDeployProblems,
        request: { ...submitting, params: StackPath, body: body(DeployRequest) },
        responses,
      },
      async (context) => {
        const { spec, prune, credentials } = context.req.valid("json");
        const { stack } = context.req.valid("param");
        // The planner checks again, with the nodes and the current counts. This keeps such a spec out of Redis.
        refuseOversizedStack(spec, 1);
        const dryRun = route.operationId === "plan";
        const request = { kind: "deploy", spec: withDefaultNetwork(stack, spec), prune, dryRun } as const;
        const submission = { stack, request, credentials };
        return context.json(await submit(routing, context, context.req.valid("query").wait, submission), 202);
      },
    );
  }

  app.openapi(
    {
      method: "post",
      path: "/v1/stacks/{stack}/scale",
      operationId: "scale",
      summary: "Set the counts of a stack's services",
      request: { ...submitting, params: StackPath, body: body(ScaleRequest) },
      responses,
    },
    async (context) => {
      const request = { kind: "scale", ...context.req.valid("json") } as const;
      const submission = { stack: context.req.valid("param").stack, request };
      return context.json(await submit(routing, context, context.req.valid("query").wait, submission), 202);
    },
  );

  app.openapi(
    {
      method: "post",
      path: "/v1/stacks/{stack}/rollback",
      operationId: "rollback",
      summary: "Bring an earlier release back",
      middleware: allowNoBody,
      request: { ...submitting, params: StackPath, body: { ...body(RollbackRequest), required: false } },
      responses,
    },
    async (context) => {
      const request = { kind: "rollback", ...context.req.valid("json") } as const;
      const submission = { stack: context.req.valid("param").stack, request };
      return context.json(await submit(routing, context, context.req.valid("query").wait, submission), 202);
    },
  );

  app.openapi(
    {
      method: "post",
      path: "/v1/stacks/{stack}/promote",
      operationId: "promote",
      summary: "Move a canary on to its next step",
      middleware: allowNoBody,
      request: { ...submitting, params: StackPath, body: { ...body(PromoteRequest), required: false } },
      responses,
    },
    async (context) => {
      const request = { kind: "promote", ...context.req.valid("json") } as const;
      const submission = { stack: context.req.valid("param").stack, request };
      return context.json(await submit(routing, context, context.req.valid("query").wait, submission), 202);
    },
  );

  app.openapi(
    {
      method: "post",
      path: "/v1/stacks/{stack}/abort",
      operationId: "abort",
      summary: "Take back the release that is under way",
      request: { ...submitting, params: StackPath },
      responses,
    },
    async (context) => {
      const submission = { stack: context.req.valid("param").stack, request: { kind: "abort" } } as const;
      return context.json(await submit(routing, context, context.req.valid("query").wait, submission), 202);
    },
  );

  app.openapi(
    {
      method: "delete",
      path: "/v1/stacks/{stack}",
      operationId: "removeStack",
      summary: "Remove a stack, keeping its volumes",
      request: { ...submitting, params: StackPath },
      responses,
    },
    async (context) => {
      const submission = { stack: context.req.valid("param").stack, request: { kind: "remove" } } as const;
      return context.json(await submit(routing, context, context.req.valid("query").wait, submission), 202);
    },
  );

  app.openapi(
    {
      method: "post",
      path: "/v1/services/{service}/update",
      operationId: "updateService",
      summary: "Give a service another image, or restart it",
      request: { ...submitting, params: ServicePath, body: body(UpdateRequest) },
      responses,
    },
    async (context) => {
      const { name, stack } = await findService(store, context.req.valid("param").service);
      const { image, force, credentials } = context.req.valid("json");
      const request = { kind: "update", service: shortNameOf({ stack, service: name }), image, force } as const;
      const submission = { stack, request, credentials };
      return context.json(await submit(routing, context, context.req.valid("query").wait, submission), 202);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/stacks/{stack}/changes/{change}",
      operationId: "getChange",
      summary: "Show or follow a change",
      request: {
        params: StackPath.extend({ change: z.string().regex(/^[\w.-]{1,128}$/, "expected a change's id") }),
        query: WatchQuery.extend({ after: Cursor.optional() }),
      },
      responses: { 200: json(Change, "Where it stands."), ...unmodified, ...problems },
    },
    async (context) => {
      const { stack, change: id } = context.req.valid("param");
      const { wait, after } = context.req.valid("query");
      const read = (): Promise<Change> => viewChange(store, stack, id, after);
      // The cursor stands for the events, so that having read them is no change.
      return context.json(await watcher.fresh(context, wait, read, (change) => ({ ...change, events: [] })), 200);
    },
  );
}

import { randomBytes } from "node:crypto";
import { type Action, canonical, refuseOversizedStack, shortNameOf, type StackSpec } from "@baton/core";
import { type Submission, submitChange } from "@baton/store";
import type { RouteConfig } from "@hono/zod-openapi";
import type { Context, MiddlewareHandler } from "hono";
import { z } from "zod";
import { limitDeployProblems } from "../http/body-limits.ts";
import { refuseBadPatterns } from "../http/patterns.ts";
import { ProblemError } from "../http/problem.ts";
import { addRoute, authorOf, body, json, type Json, problems, type Routing } from "../http/routing.ts";
import { newFeatureOf, requireCurrentWorkers } from "../outdated-workers.ts";
import { Cursor, Seconds, ServicePath, StackPath } from "../schemas/parameters.ts";
import {
  AbortRequest,
  DeployRequest,
  LifecycleRequest,
  PromoteRequest,
  RestartRequest,
  RollbackRequest,
  ScaleRequest,
  UpdateRequest,
} from "../schemas/requests.ts";
import { Change, Preview } from "../schemas/resources.ts";
import { viewChange } from "../views/changes.ts";
import { viewPreview } from "../views/preview.ts";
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

const DeployQuery = submitting.query.extend({
  canShip: z
    .enum(["true", "false"])
    .optional()
    .describe("Refuse with `images-wanted` rather than keep a shipped image."),
});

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

type Submitted = Omit<Submission, "id">;

async function submit(routing: Routing, context: Context, wait: number, submission: Submitted): Promise<Change> {
  const { store, watcher } = routing;
  const { stack, request } = submission;
  const author = authorOf(routing, context.get("caller"));
  const { token, confinement } = author;
  const key = context.req.header("idempotency-key");
  // The request is part of the id, so a key that is reused by mistake does not hide a different change.
  const id = key
    ? store.vault.digest(canonical([key, stack, request, { token, confinement }])).slice(0, ID_BYTES * 2)
    : randomBytes(ID_BYTES).toString("hex");
  await requireCurrentWorkers(store, newFeatureOf(request));
  await submitChange(store, { ...submission, id, author });
  const read = (): Promise<Change> => viewChange(store, stack, id);
  const change = await watcher.until(context, wait, read, ({ state }) => state !== "pending");
  const { refusal, message, refusalDetails } = change;
  if (refusal) throw new ProblemError(refusal, message, { refusalDetails });
  context.header("location", `/v1/stacks/${stack}/changes/${id}`);
  return change;
}

interface ChangeRoute<Body> extends Pick<RouteConfig, "method" | "path" | "operationId" | "summary" | "middleware"> {
  params?: typeof ServicePath;
  query?: typeof submitting.query;
  body?: Json<z.ZodType<Body>> & { required: boolean };
  /** `name` is the stack in the path, or with `params` the service. */
  toSubmission: (name: string, body: Body, context: Context) => Submitted | Promise<Submitted>;
}

function addChangeRoute<Body>(
  routing: Routing,
  { params, query = submitting.query, body, toSubmission, ...route }: ChangeRoute<Body>,
): void {
  const request = { ...submitting, query, params: params ?? StackPath, body: body! };
  routing.app.openapi({ ...route, request, responses }, async (context) => {
    const name = context.req.param(params ? "service" : "stack")!;
    const submission = await toSubmission(name, context.req.valid("json" as never) as Body, context);
    return context.json(await submit(routing, context, context.req.valid("query").wait, submission), 202);
  });
}

/** Adds an action, and its preview. */
function addActionRoutes(routing: Routing, kind: Action["kind"], summary: string, schema: z.ZodType<object>): void {
  const { app, store } = routing;
  const path = `/v1/stacks/{stack}/${kind}`;
  const required = kind === "scale";
  const given = { ...body(schema), required };
  const shared = { method: "post" as const, middleware: required ? [] : [allowNoBody] };
  const toAction = (fields: object): Action => ({ kind, ...fields }) as Action;
  addChangeRoute(routing, {
    ...shared,
    path,
    operationId: kind,
    summary,
    body: given,
    toSubmission: (stack, fields) => ({ stack, request: toAction(fields) }),
  });

  const preview = {
    ...shared,
    path: `${path}/plan`,
    operationId: `${kind}Plan`,
    summary: `Say what ${kind} would do to what runs now`,
    request: { params: StackPath, body: given },
    responses: { 200: json(Preview, "Nothing is changed."), ...problems },
  };
  app.openapi(preview, async (context) => {
    const { stack } = context.req.valid("param");
    // A client passes the preview's `expected` on to the action. With no preview, `baton rollback` still works.
    if (kind !== "scale") await requireCurrentWorkers(store, `a previewed ${kind}`);
    const action = toAction(context.req.valid("json" as never) as object);
    return context.json(await viewPreview(store, stack, action, authorOf(routing, context.get("caller"))), 200);
  });
}

export function addChangeRoutes(routing: Routing): void {
  const { store } = routing;

  const deploys = [
    { method: "put", path: "/v1/stacks/{stack}", operationId: "deploy", summary: "Deploy a stack" },
    { method: "post", path: "/v1/stacks/{stack}/plan", operationId: "plan", summary: "Say what a deploy would do" },
  ] as const;
  for (const route of deploys) {
    addChangeRoute(routing, {
      ...route,
      middleware: limitDeployProblems,
      query: DeployQuery,
      body: body(DeployRequest),
      toSubmission: async (stack, { spec, prune, credentials, expiresInSeconds }, context) => {
        // The planner checks again, with the nodes and the current counts. This keeps such a spec out of Redis.
        refuseOversizedStack(spec, 1);
        await refuseBadPatterns(spec);
        const dryRun = route.operationId === "plan";
        const canShip = context.req.query("canShip") === "true" || undefined;
        return {
          stack,
          request: { kind: "deploy", spec: withDefaultNetwork(stack, spec), prune, dryRun, canShip, expiresInSeconds },
          credentials,
        };
      },
    });
  }

  addActionRoutes(routing, "scale", "Set the counts of a stack's services", ScaleRequest);
  addActionRoutes(routing, "rollback", "Bring an earlier release back", RollbackRequest);
  addActionRoutes(routing, "promote", "Move a canary on to its next step", PromoteRequest);
  addActionRoutes(routing, "abort", "Take back the release that is under way", AbortRequest);

  const lifecycle = [
    ["stop", "Drain and stop a stack or a service, keeping its releases and counts", LifecycleRequest],
    ["start", "Start what was stopped, and what it depends on", LifecycleRequest],
    ["restart", "Replace the tasks of a stack or a service, with no new release", RestartRequest],
  ] as const;
  for (const [kind, summary, schema] of lifecycle) {
    addChangeRoute<RestartRequest>(routing, {
      method: "post",
      path: `/v1/stacks/{stack}/${kind}`,
      operationId: kind,
      summary,
      middleware: allowNoBody,
      body: { ...body(schema), required: false },
      toSubmission: (stack, given) => ({ stack, request: { kind, ...given } }),
    });
  }

  addChangeRoute(routing, {
    method: "delete",
    path: "/v1/stacks/{stack}",
    operationId: "removeStack",
    summary: "Remove a stack, keeping its volumes",
    toSubmission: (stack) => ({ stack, request: { kind: "remove" } }),
  });

  addChangeRoute(routing, {
    method: "post",
    path: "/v1/services/{service}/update",
    operationId: "updateService",
    summary: "Give a service another image, or restart it",
    params: ServicePath,
    body: body(UpdateRequest),
    toSubmission: async (service, { image, force, credentials }) => {
      const { stack } = await findService(store, service);
      return {
        stack,
        request: { kind: "update", service: shortNameOf({ stack, service }), image, force },
        credentials,
      };
    },
  });

  addRoute(routing, {
    path: "/v1/stacks/{stack}/changes/{change}",
    operationId: "getChange",
    summary: "Show or follow a change",
    params: StackPath.extend({ change: z.string().regex(/^[\w.-]{1,128}$/, "expected a change's id") }),
    query: z.object({ after: Cursor.optional() }),
    answer: json(Change, "Where it stands."),
    // The cursor already shows whether there are new events.
    watch: (change) => ({ ...change, events: [] }),
    handle: ({ stack, change, after }) => viewChange(store, stack, change, after),
  });
}

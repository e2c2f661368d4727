import { randomBytes } from "node:crypto";
import { isRun, RefusedError, type RunTask } from "@baton/core";
import { amendRun, requestRun, tasksOf } from "@baton/store";
import { z } from "zod";
import { addRoute, json, problems, type Routing } from "../http/routing.ts";
import { SocketSession } from "../http/socket-session.ts";
import { streamLifetime } from "../http/streaming.ts";
import { acceptWebSocket } from "../http/web-sockets.ts";
import { requireCurrentWorkers } from "../outdated-workers.ts";
import { Attachment, LEASE_MS } from "../runs/attachment.ts";
import { ServicePath } from "../schemas/parameters.ts";
import { Run, RunId, RunRequest } from "../schemas/runs.ts";
import { listRuns, viewRunTask } from "../views/runs.ts";
import { findService } from "../views/services.ts";
import { nodeNamer } from "../views/tasks.ts";
import { authorizeAccess } from "./exec.ts";

/** A schedule that runs every few seconds would otherwise refuse `baton run` by chance. */
const OVERLAP_WAIT_SECONDS = 10;

function keepOverlap(error: unknown): RefusedError {
  if (error instanceof RefusedError && error.refusal.details?.code === "run-overlaps") return error;
  throw error;
}

const RunPath = ServicePath.extend({ run: RunId });

export function addRunRoutes(routing: Routing): void {
  const { app, store, log, watcher } = routing;

  addRoute(routing, {
    path: "/v1/services/{service}/runs",
    operationId: "listRuns",
    summary: "List a service's runs that are going, and its last ones",
    params: ServicePath,
    answer: json(z.array(Run), "The newest first."),
    watch: true,
    handle: async ({ service }) => listRuns(store, (await findService(store, service)).name),
  });

  addRoute(routing, {
    method: "post",
    path: "/v1/services/{service}/runs",
    operationId: "startRun",
    summary: "Run a command in a new task of a service",
    params: ServicePath,
    body: RunRequest,
    status: 202,
    answer: json(Run, "The run."),
    async handle({ service, body: { attach, ...overrides } }, context) {
      const { name } = await findService(store, service);
      await requireCurrentWorkers(store, "baton run");
      const client = attach && { ...attach, leaseEnd: store.now() + LEASE_MS };
      const request = { ...overrides, id: randomBytes(6).toString("hex"), token: context.get("caller").name, client };
      const ask = (): Promise<RunTask | RefusedError> =>
        requestRun(store, name, request, (one) => authorizeAccess(routing, context, one)).catch(keepOverlap);
      const task = await watcher.until(context, OVERLAP_WAIT_SECONDS, ask, (one) => !(one instanceof RefusedError));
      if (task instanceof RefusedError) throw task;
      log.info({ token: request.token, service: name, task: task.id }, "run");
      return viewRunTask(task, await nodeNamer(store));
    },
  });

  addRoute(routing, {
    method: "delete",
    path: "/v1/services/{service}/runs/{run}",
    operationId: "cancelRun",
    summary: "Stop a run",
    params: RunPath,
    status: 204,
    answer: { description: "It is being stopped, or has ended." },
    async handle({ service, run }, context) {
      const { name } = await findService(store, service);
      const cancelled = `${context.get("caller").name} asked for that`;
      if (await amendRun(store, { service: name, id: run }, (asked) => ({ cancelled, ...asked }))) return;
      if (!(await listRuns(store, name)).some(({ id }) => id === run))
        throw new RefusedError("no-such-run", { service: name, run });
    },
  });

  app.openapi(
    {
      method: "get",
      path: "/v1/services/{service}/runs/{run}/attach",
      operationId: "attachToRun",
      summary: "Stream a run that you have just asked for",
      request: { params: RunPath },
      responses: { 101: { description: "A WebSocket, whose messages the manual describes." }, ...problems },
    },
    async (context) => {
      const { service, run } = context.req.valid("param");
      const { name } = await findService(store, service);
      const task = await store.documents.get(tasksOf(name), run);
      if (!task || !isRun(task)) {
        const ended = (await listRuns(store, name)).find(({ id }) => id === run);
        if (!ended) throw new RefusedError("no-such-run", { service: name, run });
        throw new RefusedError("run-over", { run, message: ended.message });
      }
      const { client, token } = task.run;
      if (!client || client.isAttached || token !== context.get("caller").name)
        throw new RefusedError("run-not-attachable", { service: name, run });
      return acceptWebSocket(context, (socket) => {
        const session = new SocketSession(socket, streamLifetime(routing, context));
        void session.endWith(new Attachment(routing, session, task).follow());
      }) as never;
    },
  );
}

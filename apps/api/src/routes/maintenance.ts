// Maintenance is not a change in a stack's queue, so it never waits behind a deploy that is being decided.
import type * as model from "@baton/core";
import { describeReason, isOnHold, RefusedError } from "@baton/core";
import { eventsOf, routes, services, type Store } from "@baton/store";
import type { Context } from "hono";
import { z } from "zod";
import { addRoute, json, type Routing } from "../http/routing.ts";
import { Maintenance, MaintenanceRequest } from "../schemas/maintenance.ts";
import { Seconds, ServicePath, StackPath } from "../schemas/parameters.ts";
import { isPublished, outdatedEdges } from "../views/edge-reasons.ts";
import { storedServices } from "../views/service.ts";
import { findService } from "../views/services.ts";
import { storedStack } from "../views/stacks.ts";

interface Switch {
  stack: string;
  /** Unset for the whole stack. */
  service?: string;
  enabled: boolean;
  wait: number;
}

/** Returns the services that it concerns. */
function write(store: Store, { stack, service, enabled }: Switch, token: string): Promise<model.Service[]> {
  const name = service ?? stack;
  return store.documents.transact(async (transaction) => {
    const names = service ? [service] : (await storedServices(store, stack)).map((one) => one.name);
    const found = (await Promise.all(names.map((one) => transaction.get(services, one)))).filter(
      (one) => one !== undefined,
    );
    if (found.some((one) => isOnHold(one, store.connection.generation))) throw new RefusedError("on-hold", { name });
    if (enabled && !found.some(isPublished)) throw new RefusedError("nothing-published", { name });

    const changed = found.filter(({ maintenance }) =>
      enabled ? !maintenance || (!service && maintenance.scope !== "stack") : maintenance,
    );
    for (const one of changed) {
      const since = one.maintenance?.since ?? store.now();
      transaction.put(services, one.name, {
        ...one,
        maintenance: enabled ? { since, scope: service ? "service" : "stack" } : undefined,
      });
      transaction.wake({ kind: "service", service: one.name });
    }
    const message = `Maintenance was turned ${enabled ? "on" : "off"} by the token ${token}.`;
    if (changed.length > 0)
      transaction.append(eventsOf(stack), { at: store.now(), kind: service ? "service" : "release", service, message });
    return found;
  });
}

/** What is still awaited before every edge acts on it. */
async function awaited(store: Store, names: string[], enabled: boolean): Promise<string | undefined> {
  const tables = await Promise.all(names.map((name) => store.documents.getVersioned(routes, name)));
  if (tables.some(({ document }) => (document?.maintenance === true) !== enabled))
    return "no worker has passed it on to the edges. Check that one is running, and is up to date: baton doctor";
  const version = Math.max(0, ...tables.map((table) => table.version));
  const behind = (await store.presence.edges()).find(({ applied }) => applied < version);
  return behind && `the edge ${behind.id} has not confirmed it`;
}

async function setMaintenance({ store, watcher }: Routing, context: Context, given: Switch): Promise<Maintenance> {
  const { enabled, wait } = given;
  const concerned = await write(store, given, context.get("caller").name);
  const names = concerned.filter(isPublished).map(({ name }) => name);
  const waiting = await watcher.until(
    context,
    wait,
    () => awaited(store, names, enabled),
    (reason) => reason === undefined,
  );
  const [outdated] = enabled ? outdatedEdges(await store.presence.edges()) : [];
  return { enabled, services: names, unconfirmed: waiting ?? (outdated && describeReason(outdated)) };
}

export function addMaintenanceRoutes(routing: Routing): void {
  const { store } = routing;
  const shared = {
    method: "put",
    query: z.object({
      wait: Seconds.default(30).describe("Wait up to this many seconds for every edge to confirm it."),
    }),
    body: MaintenanceRequest,
    answer: json(Maintenance, "It is stored, and in force unless `unconfirmed` is set."),
  } as const;

  addRoute(routing, {
    ...shared,
    path: "/v1/stacks/{stack}/maintenance",
    operationId: "setStackMaintenance",
    summary: "Turn a stack's maintenance page on or off",
    params: StackPath,
    handle: async ({ stack, wait, body }, context) => {
      await storedStack(store, stack);
      return setMaintenance(routing, context, { stack, wait, ...body });
    },
  });

  addRoute(routing, {
    ...shared,
    path: "/v1/services/{service}/maintenance",
    operationId: "setServiceMaintenance",
    summary: "Turn a service's maintenance page on or off",
    params: ServicePath,
    handle: async ({ service, wait, body }, context) => {
      const { stack } = await findService(store, service);
      return setMaintenance(routing, context, { stack, service, wait, ...body });
    },
  });
}

// What the edges do with a service's requests, other than pass them on.
import type * as model from "@baton/core";
import { listenersNeeded, missingMiddlewares } from "@baton/core";
import type { Store } from "@baton/store";

export const isPublished = ({ target }: model.Service): boolean => listenersNeeded(target.spec.ingress).length > 0;

export const isInMaintenance = (service: model.Service): boolean =>
  service.maintenance !== undefined && isPublished(service);

/** `all` are the services of every stack. */
export function edgeReasons(service: model.Service, all: model.Service[]): model.Reason[] {
  const names = missingMiddlewares(service.target.spec, all);
  const name = service.maintenance?.scope === "stack" ? service.stack : service.name;
  return [
    ...(names.length > 0 ? [{ code: "middleware-missing" as const, names }] : []),
    ...(isInMaintenance(service) ? [{ code: "maintenance" as const, name }] : []),
  ];
}

/** One that has no open port is only finishing its connections after an upgrade. */
export const outdatedEdges = (edges: model.LiveEdge[]): model.Reason[] =>
  edges
    .filter(({ hasMiddlewares, listeners }) => !hasMiddlewares && Object.values(listeners).includes(true))
    .map(({ id }) => ({ code: "edge-outdated", edge: id }));

export async function outdatedEdgesFor(store: Store, service: model.Service): Promise<model.Reason[]> {
  const needsCurrent =
    isInMaintenance(service) || service.target.spec.ingress.routes.some(({ middlewares }) => middlewares);
  return needsCurrent ? outdatedEdges(await store.presence.edges()) : [];
}

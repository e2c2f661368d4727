import { routeKey } from "../model/ingress-keys.ts";
import type { RouteTable, ServiceRoutes } from "../model/routes.ts";
import { backendsOf } from "./provisional-routes.ts";

/**
 * The table that an edge routes by. After lost writes the edge knows more than Redis, so it keeps each service's routes
 * until the service has resumed, or until a resync finds that they lead to tasks which are gone.
 */
export function mergeTables(current: RouteTable, stored: RouteTable, generation: string, isFirst: boolean): RouteTable {
  const table = new Map([...current].filter(([, entry]) => entry.generation !== generation));
  for (const [service, entry] of stored) {
    const own = current.get(service);
    if (isFirst || entry.generation === generation) table.set(service, entry);
    else if (replacesOwnRoutes(entry, own))
      table.set(service, { ...withOwnSettings(entry, own), calls: own?.calls, sources: own?.sources });
  }
  return table;
}

/**
 * For an edge that has started since writes were lost. The addresses that it saved may be out of date, but the settings
 * are newer than those of a service that has not resumed.
 */
export function withSavedSettings(stored: RouteTable, saved: RouteTable | undefined, generation: string): RouteTable {
  return new Map(
    [...stored].map(([service, entry]) => {
      const own = entry.generation === generation ? undefined : saved?.get(service);
      return [service, own && own.release >= entry.release ? withOwnSettings(entry, own) : entry];
    }),
  );
}

/** A resync corrects only where ports and routes lead. Its routes may be older, and lack an access check that the edge has. */
function withOwnSettings(entry: ServiceRoutes, own: ServiceRoutes | undefined): ServiceRoutes {
  const known = new Map(own?.routes.map((route) => [routeKey(route), route]));
  const routes = entry.routes.map((route) => ({ ...(known.get(routeKey(route)) ?? route), targets: route.targets }));
  const { sharedMiddlewares, maintenance } = own ?? entry;
  return { ...entry, routes, sharedMiddlewares, maintenance };
}

export function replacesOwnRoutes(stored: ServiceRoutes, own: ServiceRoutes | undefined): boolean {
  const { provisional } = stored;
  if (!provisional) return false;
  if (own?.provisional) return true;
  const targets = backendsOf(own);
  return targets.length > 0
    ? targets.some(({ task }) => provisional.gone.includes(task))
    : backendsOf(stored).length > 0;
}

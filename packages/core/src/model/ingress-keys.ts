// Kept out of ingress.ts, so that an edge need not load zod.
import type { HttpRoute, Ingress, IngressPort } from "./ingress.ts";

export const isWildcardAddress = (hostIp: string | undefined): boolean =>
  hostIp === undefined || hostIp === "0.0.0.0" || hostIp === "::";

/** Names a listening socket in edges' reports and in messages. */
export const listenerKey = ({ hostIp, published }: IngressPort): string =>
  isWildcardAddress(hostIp) ? `${published}` : `${hostIp}:${published}`;

/** Two routes with one key claim the same requests. */
export const routeKey = ({ host, path, match }: HttpRoute): string =>
  `${host ?? "*"}${path}${match === "exact" ? " (exact)" : ""}`;

export const portsOverlap = (a: IngressPort, b: IngressPort): boolean =>
  a.published === b.published && (isWildcardAddress(a.hostIp) || isWildcardAddress(b.hostIp) || a.hostIp === b.hostIp);

/** The listeners that must be open for this ingress. The shared ports go by `http` and `https`. */
export function listenersNeeded({ ports, routes }: Pick<Ingress, "ports" | "routes">): string[] {
  const shared = routes.length === 0 ? [] : routes.some(({ tls }) => tls) ? ["http", "https"] : ["http"];
  return [...ports.map(listenerKey), ...shared];
}

export const middlewareTargets = ({ middlewarePorts = [] }: Ingress): { target: number }[] =>
  middlewarePorts.map((target) => ({ target }));

export const isSameTarget = (a: { target: number }, b: { target: number }): boolean => a.target === b.target;

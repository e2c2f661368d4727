import { z } from "zod";
import { Content, Port } from "./basics.ts";

/** A TCP port that every edge opens. With no `protocol`, whoever speaks first decides. */
export const IngressPort = z.strictObject({
  hostIp: z.union([z.ipv4(), z.ipv6()]).optional(),
  published: Port,
  target: Port,
  protocol: z.enum(["http", "h2c", "tcp"]).optional(),
});
export type IngressPort = z.infer<typeof IngressPort>;

/** A host and path on the shared HTTP and HTTPS ports. With no `host` it matches any. */
export const HttpRoute = z.strictObject({
  host: z.string().optional(),
  path: z.string().startsWith("/").default("/"),
  match: z.enum(["prefix", "exact"]).default("prefix"),
  target: Port,
  protocol: z.enum(["http", "h2c"]).default("http"),
  tls: z.union([z.literal("auto"), z.strictObject({ certificate: Content, key: Content })]).optional(),
});
export type HttpRoute = z.infer<typeof HttpRoute>;

/** How traffic enters a service. It can change without replacing tasks, but for new container ports. */
export const Ingress = z.strictObject({
  ports: z.array(IngressPort).default([]),
  routes: z.array(HttpRoute).default([]),
});
export type Ingress = z.infer<typeof Ingress>;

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
export function listenersNeeded({ ports, routes }: Ingress): string[] {
  const shared = routes.length === 0 ? [] : routes.some(({ tls }) => tls) ? ["http", "https"] : ["http"];
  return [...ports.map(listenerKey), ...shared];
}

import { z } from "zod";
import { Content, Port } from "./basics.ts";
import { isUnsafeToSkip } from "./middleware-rules.ts";
import {
  BasicAuth,
  HttpsRedirect,
  HttpToken,
  Middlewares,
  RoutePath,
  SharedMiddleware,
} from "./ingress-middlewares.ts";

export * from "./ingress-middlewares.ts";
export * from "./middleware-rules.ts";

/** A TCP port that every edge opens. With no `protocol`, it is detected from a connection's first bytes. */
export const IngressPort = z.strictObject({
  hostIp: z.union([z.ipv4(), z.ipv6()]).optional(),
  published: Port,
  target: Port,
  protocol: z.enum(["http", "h2c", "tcp"]).optional(),
});
export type IngressPort = z.infer<typeof IngressPort>;

/** In lower case and punycode. A leading `*.` stands for one label. */
export const RouteHost = z
  .string()
  .max(253)
  .regex(/^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$/, "expected a host name such as shop.example.com or *.example.com");

function isPattern(text: string): boolean {
  try {
    return new RegExp(text).source !== "";
  } catch {
    return false;
  }
}

/** `pattern` is in JavaScript's syntax, and its first match in the URL is replaced. Compose files no longer make these. */
export const Redirect = z.strictObject({
  pattern: z.string().max(2048).refine(isPattern, "expected a regular expression"),
  replacement: z.string().max(2048),
  permanent: z.boolean(),
});
export type Redirect = z.infer<typeof Redirect>;

/** A host and path on the shared HTTP and HTTPS ports. With no `host` it matches any. */
export const HttpRoute = z
  .strictObject({
    host: RouteHost.optional(),
    path: RoutePath.default("/"),
    /** `prefix` ends at a slash, so /api is not /apiary. `starts-with` compares plain text, as Traefik does. */
    match: z.enum(["prefix", "starts-with", "exact"]).default("prefix"),
    target: Port,
    protocol: z.enum(["http", "h2c"]).default("http"),
    tls: z.union([z.enum(["auto", "self-signed"]), z.strictObject({ certificate: Content, key: Content })]).optional(),
    /** What a request without TLS gets. Unset, it is redirected if the route has `tls`. */
    plainHttp: z.enum(["serve", "redirect"]).optional(),
    /** How it is redirected. Unset is permanently. */
    httpsRedirect: HttpsRedirect.optional(),
    redirects: z.array(Redirect).optional(),
    /**
     * Serves nothing. It stands for a route whose access check Baton lacks, so that no wider route serves its pages. Beside a
     * middleware that is unsafe to skip, it closes the route only on earlier edges, which know no `middlewares`.
     */
    closed: z.boolean().optional(),
    /** They come after `redirects`, and before `basicAuth` and `stripPrefixes`, which earlier edges know too. */
    middlewares: Middlewares.optional(),
    basicAuth: BasicAuth.optional(),
    /** The first of these that the path starts with is taken off. */
    stripPrefixes: z.array(RoutePath).optional(),
    stickyCookie: HttpToken.optional(),
  })
  .overwrite((route) => (route.middlewares?.some(isUnsafeToSkip) ? { ...route, closed: true } : route));
export type HttpRoute = z.infer<typeof HttpRoute>;

/** How traffic enters a service. A change replaces no task, unless it changes the container ports. */
export const Ingress = z.strictObject({
  ports: z.array(IngressPort).default([]),
  routes: z.array(HttpRoute).default([]),
  sharedMiddlewares: z.array(SharedMiddleware).max(1000).optional(),
  /** The container's ports that its stack's middlewares call, set by Baton. */
  middlewarePorts: z.array(Port).max(1000).optional(),
});
export type Ingress = z.infer<typeof Ingress>;

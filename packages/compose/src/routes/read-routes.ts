import { createPrivateKey, X509Certificate } from "node:crypto";

import { type Content, type HttpRoute, HttpToken, type Ingress, routeKey } from "@baton/core";
import { z } from "zod";
import type { ServiceContext } from "../convert/context.ts";

import type { Report } from "../problems.ts";
import { filled, sortedBy } from "../records.ts";
import { asText, flag, mappingOr, oneOf, readAs, scalar, section, text } from "../schema/fields.ts";
import { portNumber } from "../schema/ports.ts";
import { hostOf, onlyPortOf, pathOf } from "./addresses.ts";
import { labelGroupsOf, traefikLabelsOf } from "./labels.ts";
import { middlewareFieldsOf } from "./middleware-values.ts";
import { declaredMiddlewares, middlewareKeys, routeFile, secretName } from "./route-middlewares.ts";
import { traefikMiddlewares, traefikRoutes } from "./traefik-routes.ts";

const STICKY_COOKIE = "baton_task";
const MAX_ROUTES = 1000;

const Pem = mappingOr(section({ secret: secretName }, { required: ["secret"] }), text);

const Route = section({
  host: scalar("a host name such as shop.example.com or *.example.com, with no port", (value) =>
    hostOf(asText(value) ?? ""),
  ),
  path: scalar('a path that starts with "/", with no query', (value) => pathOf(asText(value) ?? "")),
  port: portNumber,
  app_protocol: oneOf("http", "h2c", "grpc"),
  tls: mappingOr(
    section({ certificate: Pem, key: Pem }, { required: ["certificate", "key"] }),
    oneOf("auto", "self-signed", "off"),
  ),
  sticky: scalar(
    "true, false or the name of a cookie",
    (value) => flag.safeParse(value).data ?? HttpToken.safeParse(value).data,
  ),
  ...middlewareKeys,
});
type Route = z.output<typeof Route>;

function checkPair(certificate: Content, key: Content, host: string | undefined, report: Report): void {
  if (!("data" in certificate && "data" in key) || !certificate.data || !key.data) return;
  try {
    const parsed = new X509Certificate(Buffer.from(certificate.data, "base64").toString());
    if (!parsed.checkPrivateKey(createPrivateKey(Buffer.from(key.data, "base64"))))
      report.error("the key is not the certificate's");
    if (host && !parsed.checkHost(host.replace("*", "any")) && !/^[\d.]+$/.test(host))
      report.warn(`the certificate is not for ${host}`);
    if (Date.parse(parsed.validTo) < Date.now()) report.warn(`the certificate expired on ${parsed.validTo}`);
  } catch {
    report.error("expected a certificate and its key, both in PEM, the key with no passphrase");
  }
}

function tlsOf({ tls, host }: Route, context: ServiceContext, report: Report): HttpRoute["tls"] {
  if (tls === "auto" && (host === undefined || /^\*|^[\d.]+$/.test(host)))
    report.error('"auto" needs a "host" that is one name; for a wildcard or an address, give a certificate and a key');
  if (typeof tls !== "object") return tls === "off" ? undefined : tls;
  const read = (part: "certificate" | "key"): Content => {
    const source = tls[part];
    if (typeof source !== "string") return { secret: source.secret };
    const content = routeFile(context, source, report.at(part));
    context.project.budget.spendOnCopy(content, report.at(part));
    return content;
  };
  const pair = { certificate: read("certificate"), key: read("key") };
  checkPair(pair.certificate, pair.key, host, report);
  return pair;
}

/** A route that redirects every request needs no port, so it takes `otherPort`, which is another route's. */
function routeOf(route: Route, otherPort: number | undefined, context: ServiceContext, report: Report): HttpRoute {
  const onlyRedirects = route.redirect?.some(({ regex }) => regex === undefined);
  const target = route.port ?? onlyPortOf(context.service) ?? (onlyRedirects ? otherPort : undefined);
  if (target === undefined) report.at("port").error("this key is required, unless the service names exactly one port");
  const protocol = route.app_protocol ?? context.service.ports?.find((port) => port.target === target)?.app_protocol;
  const place = { host: route.host, path: route.path?.replace(/(.)\/$/, "$1") ?? "/" };
  return {
    ...place,
    match: "prefix",
    target: target ?? 80,
    protocol: /^(h2c|http\/?2|grpc)$/i.test(protocol ?? "") ? "h2c" : "http",
    tls: tlsOf(route, context, report.at("tls")),
    stickyCookie: route.sticky === true ? STICKY_COOKIE : route.sticky || undefined,
    ...middlewareFieldsOf(declaredMiddlewares(route, place, context, report)),
  };
}

function declaredRoutes(context: ServiceContext, declared: unknown): HttpRoute[] {
  const report = context.report.at("x-baton", "routes");
  const list = z.array(Route).max(MAX_ROUTES, `a service may have ${MAX_ROUTES} routes`);
  const given = readAs(list, declared, report) ?? [];
  const anyPort = given.find(({ port }) => port)?.port;
  const routes = given.map((route, i) => routeOf(route, anyPort, context, report.at(i)));
  const keys = routes.map(routeKey);
  for (const [i, key] of keys.entries()) if (keys.indexOf(key) < i) report.at(i).error(`${key} is routed twice`);
  if (routes.length > 0 && labelGroupsOf(traefikLabelsOf(context), "routers").size > 0)
    report.warn("the service's Traefik routers are not read, since it has these");
  return routes;
}

/** A service's ingress but for its `ports`. `declared` is its `x-baton.routes`, interpolated and not yet checked. */
export function readRoutes(context: ServiceContext, declared: unknown): Omit<Ingress, "ports"> {
  const routes =
    declared === undefined || declared === null ? traefikRoutes(context) : declaredRoutes(context, declared);
  const sharedMiddlewares = filled(traefikMiddlewares(context));
  for (const { middlewares } of [...routes, ...(sharedMiddlewares ?? [])])
    if (middlewares) context.project.budget.spendOnCopy(middlewares, context.report);
  return { routes: sortedBy(routes, routeKey), sharedMiddlewares };
}

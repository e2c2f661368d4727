import { createPrivateKey, X509Certificate } from "node:crypto";
import { resolve } from "node:path";
import { type Content, type HttpRoute, HttpToken, type Ingress, routeKey, ShortName } from "@baton/core";
import { z } from "zod";
import type { ServiceContext } from "../convert/context.ts";
import { fileContent } from "../convert/files.ts";
import type { Report } from "../problems.ts";
import { sortedBy } from "../records.ts";
import { asText, flag, mappingOr, oneOf, readAs, scalar, section, text } from "../schema/fields.ts";
import { portNumber } from "../schema/ports.ts";
import { hostOf, onlyPortOf, pathOf } from "./addresses.ts";
import { traefikLabelsOf } from "./labels.ts";
import { traefikRoutes } from "./traefik-routes.ts";

const STICKY_COOKIE = "baton_task";
const MAX_ROUTES = 1000;

const Pem = mappingOr(
  section(
    { secret: scalar("the name of a secret", (value) => ShortName.safeParse(value).data) },
    { required: ["secret"] },
  ),
  text,
);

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

function tlsOf({ tls, host }: Route, { project, name }: ServiceContext, report: Report): HttpRoute["tls"] {
  if (tls === "auto" && (host === undefined || /^\*|^[\d.]+$/.test(host)))
    report.error('"auto" needs a "host" that is one name; for a wildcard or an address, give a certificate and a key');
  if (typeof tls !== "object") return tls === "off" ? undefined : tls;
  const read = (part: "certificate" | "key"): Content => {
    const source = tls[part];
    if (typeof source !== "string") return { secret: source.secret };
    const content = fileContent(resolve(project.fileContextOf("services", name).folder, source), report.at(part));
    project.budget.spendOnCopy(content, report.at(part));
    return content;
  };
  const pair = { certificate: read("certificate"), key: read("key") };
  checkPair(pair.certificate, pair.key, host, report);
  return pair;
}

function routeOf(route: Route, context: ServiceContext, report: Report): HttpRoute {
  const target = route.port ?? onlyPortOf(context.service);
  if (target === undefined) report.at("port").error("this key is required, unless the service names exactly one port");
  const protocol = route.app_protocol ?? context.service.ports?.find((port) => port.target === target)?.app_protocol;
  return {
    host: route.host,
    path: route.path?.replace(/(.)\/$/, "$1") ?? "/",
    match: "prefix",
    target: target ?? 80,
    protocol: /^(h2c|http\/?2|grpc)$/i.test(protocol ?? "") ? "h2c" : "http",
    tls: tlsOf(route, context, report.at("tls")),
    stickyCookie: route.sticky === true ? STICKY_COOKIE : route.sticky || undefined,
  };
}

function declaredRoutes(context: ServiceContext, declared: unknown): HttpRoute[] {
  const report = context.report.at("x-baton", "routes");
  const list = z.array(Route).max(MAX_ROUTES, `a service may have ${MAX_ROUTES} routes`);
  const routes = (readAs(list, declared, report) ?? []).map((route, i) => routeOf(route, context, report.at(i)));
  const keys = routes.map(routeKey);
  for (const [i, key] of keys.entries()) if (keys.indexOf(key) < i) report.at(i).error(`${key} is routed twice`);
  if (routes.length > 0 && traefikLabelsOf(context).length > 0)
    report.warn("the service's Traefik labels are not read, since it has these");
  return routes;
}

/** A service's ingress but for its `ports`. `declared` is its `x-baton.routes`, interpolated and not yet checked. */
export function readRoutes(context: ServiceContext, declared: unknown): Omit<Ingress, "ports"> {
  const routes =
    declared === undefined || declared === null ? traefikRoutes(context) : declaredRoutes(context, declared);
  return { routes: sortedBy(routes, routeKey) };
}

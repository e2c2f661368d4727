// Traefik serves a request by the matching router of the highest priority, and Baton by the narrowest route.
// So each place where routers overlap gets a route of its own, which does what Traefik's choice would do.
import { canonical, type HttpRoute, type SharedMiddleware } from "@baton/core";
import type { ServiceContext } from "../convert/context.ts";
import { quote } from "../problems.ts";
import { uniqueBy } from "../records.ts";
import { labelGroupsOf, type Label, localName, traefikConfigOf, traefikLabelsOf } from "./labels.ts";
import { sharedMiddlewaresOf } from "./traefik-middlewares.ts";
import { isTrue } from "./traefik-options.ts";
import { readRouter, type Router } from "./traefik-router.ts";
import { covers, overlap, type Matcher } from "./traefik-rule.ts";

const MAX_MATCHERS = 500;
const MAX_ROUTES = 1000;
const UNDERSTOOD = /^traefik\.(enable$|http\.(routers|services|middlewares)\.|(docker|swarm)\.|constraint|tags$)/i;

const distinct = (matchers: Matcher[]): Matcher[] =>
  uniqueBy(matchers, ({ host, path, exact }) => `${host} ${path} ${exact}`);

function tlsOf({ hasResolver, name, report }: Router, { host }: Matcher): HttpRoute["tls"] {
  if (hasResolver && host !== undefined && !/^[\d.]+$/.test(host)) return "auto";
  report.warn(
    `the Traefik router ${quote(name)} gets a self-signed certificate; for a trusted one give it a Host and tls.certresolver, or use x-baton.routes`,
  );
  return "self-signed";
}

/** Whether a router with no TLS protects pages that `secure` would otherwise serve. */
function overrules(
  { restrictsAccess, takesHttps, mayTakeHttps, priority, checksAccess }: Router,
  secure: Router,
): boolean {
  if (!restrictsAccess || takesHttps || !secure.behaviour) return false;
  if (mayTakeHttps && priority > secure.priority) return true;
  return checksAccess && priority >= secure.priority && !secure.restrictsAccess;
}

/** `routers` are in the order of their priority. */
function routeFor(matcher: Matcher, routers: Router[]): HttpRoute[] {
  const matching = routers.filter(({ matchers }) => matchers.some((own) => covers(own, matcher)));
  const target = matching.find(({ behaviour }) => behaviour)?.behaviour?.target;
  const plain = matching.find(({ takesHttp }) => takesHttp);
  const secure = matching.find(({ takesHttps }) => takesHttps);
  const chosen = secure ? (matching.find((router) => overrules(router, secure)) ?? secure) : plain;
  if (target === undefined || !chosen) return [];

  const redirects = plain?.behaviour?.plainHttp === "redirect";
  const servesAlike =
    plain?.behaviour !== undefined && canonical(plain.behaviour) === canonical(chosen.behaviour ?? {});
  if (plain?.behaviour && chosen.behaviour && !redirects && !servesAlike)
    plain.report.warn(
      `plain HTTP is redirected to HTTPS where the Traefik routers ${quote(plain.name)} and ${quote(chosen.name)} differ`,
    );
  // A router that only redirects to HTTPS must not expose paths that no HTTPS router serves.
  // Another stack's middleware may be such a redirect.
  const mayRedirect = plain?.behaviour?.middlewares?.some(({ kind }) => kind === "shared");
  const sharesHost = ({ matchers }: Router): boolean =>
    matchers.some(({ host }) => (host ?? matcher.host) === (matcher.host ?? host));
  const leadsNowhere =
    !secure && routers.some((other) => other.takesHttps && (redirects || (mayRedirect && sharesHost(other))));
  const behaviour = leadsNowhere ? undefined : chosen.behaviour;
  return [
    {
      host: matcher.host,
      path: matcher.path,
      match: matcher.exact ? "exact" : "starts-with",
      ...(behaviour ?? { target, protocol: "http", closed: true }),
      tls: secure && behaviour ? tlsOf(secure, matcher) : undefined,
      plainHttp: redirects ? "redirect" : secure && servesAlike ? "serve" : undefined,
      httpsRedirect: plain?.behaviour?.httpsRedirect,
    },
  ];
}

function isEnabled(labels: Label[], { project }: ServiceContext): boolean {
  const { ownTraefik, needsEnable } = traefikConfigOf(project);
  const enable = labels.findLast(({ key }) => key.toLowerCase() === "traefik.enable");
  if (labels.length === 0 || !(enable ? isTrue(enable.value) : !needsEnable)) return false;
  if (ownTraefik === undefined) return true;
  project.report
    .at("services", ownTraefik)
    .warn(
      "it takes port 80 or 443, so the stack's Traefik labels are left to it; remove it and Baton serves those routes",
    );
  return false;
}

/** The routes that a service's Traefik labels describe. What cannot be done in full is left out, with a warning. */
export function traefikRoutes(context: ServiceContext): HttpRoute[] {
  const labels = traefikLabelsOf(context);
  if (!isEnabled(labels, context)) return [];
  const stray = labels.find(({ key }) => !UNDERSTOOD.test(key));
  stray?.report.warn(
    "nothing is published for labels like this; Baton reads the traefik.http labels of Traefik 2 and 3",
  );
  // A misspelt label may be the one that names a router's password.
  if (
    labels.some(
      ({ key }) => !UNDERSTOOD.test(key) && /\.middlewares?$/i.test(key) && !/^traefik\.(tcp|udp)\./i.test(key),
    )
  ) {
    context.report.warn("no Traefik router is published, since a label that names middlewares cannot be read");
    return [];
  }

  const services = labelGroupsOf(labels, "services");
  const groups = [...labelGroupsOf(labels, "routers").values()];
  if (groups.length === 0 && services.size > 0)
    context.report.warn("nothing is published: its Traefik labels have no router with a rule");
  const local = groups.map((group) => readRouter(group, services, context));
  for (const { name, problem, report } of local)
    if (problem) report.warn(`the Traefik router ${quote(name)} is not published: ${problem}`);
  // Other services' routers are not published here, but the paths that they protect must stay closed.
  const foreign = traefikConfigOf(context.project)
    .outboundRouters.filter(({ options }) => services.has(localName(options.get("service")!)))
    .map((group) => readRouter(group, new Map(), context));
  const routers = [...local, ...foreign]
    .filter(({ behaviour, restrictsAccess }) => behaviour ?? restrictsAccess)
    .toSorted((a, b) => b.priority - a.priority || Number(b.restrictsAccess) - Number(a.restrictsAccess));
  const own = routers.flatMap(({ matchers }) => matchers);
  const all = own.length > MAX_MATCHERS ? undefined : distinct(own.flatMap((a) => own.flatMap((b) => overlap(a, b))));
  if (all && all.length <= MAX_ROUTES) return all.flatMap((matcher) => routeFor(matcher, routers));
  context.report.error(
    `its Traefik rules have more than ${MAX_MATCHERS} hosts and paths, or ${MAX_ROUTES} where they overlap`,
  );
  return [];
}

/** The middlewares that a service's labels define, for other stacks to use. */
export function traefikMiddlewares(context: ServiceContext): SharedMiddleware[] {
  const labels = traefikLabelsOf(context);
  const names = [...labelGroupsOf(labels, "middlewares").keys()].toSorted();
  return names.length > 0 && isEnabled(labels, context) ? sharedMiddlewaresOf(names, context.project) : [];
}

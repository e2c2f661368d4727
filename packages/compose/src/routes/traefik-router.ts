import { type HttpRoute, HttpToken, type Middleware, Port, restrictsAccess } from "@baton/core";
import type { ServiceContext } from "../convert/context.ts";
import { quote, type Report } from "../problems.ts";
import { onlyPortOf } from "./addresses.ts";
import { type LabelGroup, localName } from "./labels.ts";
import { type MiddlewareFields, middlewareFieldsOf } from "./middleware-values.ts";
import { readMiddlewares } from "./traefik-middlewares.ts";
import { isTrue, listOf } from "./traefik-options.ts";
import { readRule, type Matcher } from "./traefik-rule.ts";

type Backend = Pick<HttpRoute, "target" | "protocol" | "stickyCookie">;

type MiddlewareSettings = MiddlewareFields & Pick<HttpRoute, "plainHttp" | "httpsRedirect">;

export interface Router {
  name: string;
  report: Report;
  matchers: Matcher[];
  priority: number;
  takesHttp: boolean;
  takesHttps: boolean;
  /** Traefik's own settings can give an entry point TLS, and no label shows that. */
  mayTakeHttps: boolean;
  hasResolver: boolean;
  /** Why it is not published. */
  problem: string | undefined;
  /** Unset if it is not published. */
  behaviour: (Backend & MiddlewareSettings) | undefined;
  /** Whether it may restrict access, as a password does. */
  restrictsAccess: boolean;
  /** Whether a middleware of this stack is known to restrict it. */
  checksAccess: boolean;
}

const ROUTER_OPTION =
  /^(rule|rulesyntax|entrypoints|middlewares|service|priority|tls|tls\.certresolver|tls\.domains\[\d+\]\.\w+|observability\.\w+)$/;
const SERVICE_OPTION =
  /^loadbalancer\.(server\.(port|scheme)|passhostheader|sticky(\.cookie(\.(name|secure|httponly))?)?)$/;
const PLAIN_ENTRY = /^(web|http|(web-?)?(in|un)secured?)$/i;
const SECURE_ENTRY = /^(https|(web-?)?secured?)$/i;

function backendOf(
  reference: string | undefined,
  services: Map<string, LabelGroup>,
  context: ServiceContext,
): Backend | string {
  if (reference === undefined && services.size > 1) return 'it names no "service", and the labels define several';
  const group = reference === undefined ? [...services.values()][0] : services.get(localName(reference));
  if (reference !== undefined && !group)
    return `its service ${quote(reference)} is not defined by this service's labels`;
  const option = (name: string): string | undefined => group?.options.get(`loadbalancer.${name}`);
  const keys = [...(group?.options.keys() ?? [])];
  const unknown = keys.find((key) => !SERVICE_OPTION.test(key));
  if (unknown) return `its service has the option ${quote(unknown)}, which Baton does not read`;
  if (!isTrue(option("passhostheader") ?? "true")) return "its service turns passhostheader off";
  const protocol = option("server.scheme") ?? "http";
  if (protocol !== "http" && protocol !== "h2c")
    return `its service has the scheme ${quote(protocol)}; Baton reaches tasks by http or h2c`;
  const target = Port.safeParse(Number(option("server.port") ?? onlyPortOf(context.service))).data;
  if (target === undefined) return "its port is not known; set traefik.http.services.NAME.loadbalancer.server.port";
  const isSticky =
    keys.some((key) => key.includes("sticky")) && isTrue(option("sticky.cookie") ?? option("sticky") ?? "true");
  const stickyCookie = isSticky ? (option("sticky.cookie.name") ?? "baton_task") : undefined;
  if (stickyCookie !== undefined && !HttpToken.safeParse(stickyCookie).success)
    return `${quote(stickyCookie)} cannot be a cookie's name`;
  return { target, protocol, stickyCookie };
}

/** The redirect to HTTPS is the route's own, since a route joins a router for HTTP with one for HTTPS. */
function settingsOf(middlewares: Middleware[]): MiddlewareSettings {
  const https = middlewares.find((one) => one.kind === "https");
  return {
    ...middlewareFieldsOf(middlewares.filter(({ kind }) => kind !== "https")),
    ...(https && { plainHttp: "redirect", httpsRedirect: { permanent: https.permanent, port: https.port } }),
  };
}

export function readRouter(
  { name, options, report }: LabelGroup,
  services: Map<string, LabelGroup>,
  context: ServiceContext,
): Router {
  const text = options.get("rule") ?? "";
  const rule = readRule(text);
  const effects = readMiddlewares(listOf(options.get("middlewares")), context.project);
  const backend = backendOf(options.get("service"), services, context);
  const unknown = [...options.keys()].find((key) => !ROUTER_OPTION.test(key));
  const entries = listOf(options.get("entrypoints"));
  const unknownEntry = entries.find((entry) => !PLAIN_ENTRY.test(entry) && !SECURE_ENTRY.test(entry));
  const priority = Number(options.get("priority") ?? 0);
  const problem = [
    text === "" && "it has no rule",
    rule.problem,
    effects,
    backend,
    unknown !== undefined && `it has the option ${quote(unknown)}, which Baton does not read`,
    unknownEntry !== undefined &&
      `its entry point ${quote(unknownEntry)} may be a private one; Baton knows web, http, websecure and https`,
    !Number.isFinite(priority) && "its priority is not a number",
  ].find((candidate) => typeof candidate === "string");

  const hasTls =
    isTrue(options.get("tls")) ||
    options.get("tls") === "" ||
    [...options.keys()].some((key) => key.startsWith("tls."));
  const isReadable = !problem && typeof effects === "object" && typeof backend === "object";
  return {
    name,
    report,
    matchers: rule.matchers,
    priority: Number.isFinite(priority) ? priority || text.length : Infinity,
    takesHttp: !hasTls && (entries.length === 0 || entries.some((entry) => !SECURE_ENTRY.test(entry))),
    takesHttps: hasTls || entries.some((entry) => SECURE_ENTRY.test(entry)),
    mayTakeHttps: entries.length === 0 || unknownEntry !== undefined,
    hasResolver: options.has("tls.certresolver"),
    problem,
    behaviour: isReadable ? { ...backend, ...settingsOf(effects) } : undefined,
    restrictsAccess: typeof effects === "string" || effects.some(restrictsAccess) || unknown !== undefined,
    checksAccess: isReadable && effects.some((one) => one.kind !== "shared" && restrictsAccess(one)),
  };
}

// What each kind of Traefik middleware becomes. The defaults are those of Traefik 3.
import type { AddressChoice, Encoding, HeaderEdit, Middleware, ServiceAddress, StatusRange } from "@baton/core";
import type { Project } from "../load/load-project.ts";
import { quote } from "../problems.ts";
import { filled, own, sortedEntries, uniqueBy } from "../records.ts";
import { onlyPortOf, pathOf } from "./addresses.ts";
import { labelGroupsOf, localName, traefikLabelsOf } from "./labels.ts";
import {
  ADDRESS_EXPECTED,
  hstsValue,
  serviceAddressOf,
  statusRangeOf,
  USERS_EXPECTED,
  usersContent,
} from "./middleware-values.ts";
import { regexProblem } from "./patterns.ts";
import { type Options, unreadable } from "./traefik-options.ts";

type Reader = (options: Options, project: Project) => Middleware[];

function checked(pattern: string): string {
  const problem = regexProblem(pattern);
  return problem === undefined ? pattern : unreadable(`has a regex that cannot be used: ${problem}`);
}

const redirectscheme: Reader = (options) =>
  options.text("scheme") === "https"
    ? [{ kind: "https", permanent: options.flag("permanent") ?? false, port: options.count("port") }]
    : unreadable("redirects to a scheme other than https");

const redirectregex: Reader = (options) => [
  {
    kind: "redirect",
    pattern: checked(options.text("regex") ?? unreadable("needs a regex")),
    replacement: options.text("replacement") ?? unreadable("needs a replacement"),
    permanent: options.flag("permanent") ?? false,
  },
];

const stripprefix: Reader = (options) => {
  options.ignore("forceslash");
  const given = options.list("prefixes") ?? [""];
  const prefixes = given.map((prefix) => pathOf(prefix) ?? unreadable("has a prefix that is not a plain path"));
  return [{ kind: "strip-prefix", prefixes }];
};

const basicauth: Reader = (options) => [
  {
    kind: "basic-auth",
    users:
      usersContent(options.list("users") ?? []) ??
      unreadable(`needs ${USERS_EXPECTED}, each $ written as $$; for a usersfile, use basic_auth in x-baton.routes`),
    realm: options.text("realm") ?? "traefik",
    removeHeader: options.flag("removeheader"),
    userHeader: options.text("headerfield"),
  },
];

function ipStrategy(options: Options, name: string): AddressChoice | undefined {
  options.ignore(name);
  return filled({ depth: options.count(`${name}.depth`) || undefined, excluded: options.list(`${name}.excludedips`) });
}

const ipallowlist: Reader = (options) => [
  {
    kind: "allow",
    ranges: options.list("sourcerange") ?? unreadable("needs a sourcerange"),
    client: ipStrategy(options, "ipstrategy"),
  },
];

const ratelimit: Reader = (options) => {
  const byHost = options.flag("sourcecriterion.requesthost") && "Host";
  const limit: Middleware = {
    kind: "rate-limit",
    requests: options.count("average") ?? 0,
    periodMs: options.milliseconds("period") || 1000,
    burst: options.count("burst") || 1,
    header: options.text("sourcecriterion.requestheadername") ?? byHost,
    client: ipStrategy(options, "sourcecriterion.ipstrategy"),
  };
  return limit.requests === 0 ? [] : [limit];
};

const buffering: Reader = (options) => {
  options.ignore("memrequestbodybytes", "memresponsebodybytes", "retryexpression");
  const bytes = options.count("maxrequestbodybytes");
  return bytes ? [{ kind: "body-limit", bytes }] : [];
};

/** The edge retries on every route, wherever that is safe. */
const retry: Reader = (options) => {
  options.ignore("attempts", "initialinterval");
  return [];
};

const compress: Reader = (options) => {
  const types = (name: string): string[] | undefined =>
    options.list(name)?.map((type) => type.split(";", 1)[0]!.trim().toLowerCase());
  options.ignore("", "defaultencoding");
  return [
    {
      kind: "compress",
      encodings: options.list("encodings") as Encoding[] | undefined,
      minBytes: options.count("minresponsebodybytes"),
      types: types("includedcontenttypes"),
      excludedTypes: types("excludedcontenttypes"),
    },
  ];
};

const forwardauth: Reader = (options, project) => {
  options.ignore("trustforwardheader", "headerfield", "preservelocationheader", "maxbodysize", "maxresponsebodysize");
  const pattern = options.text("authresponseheadersregex");
  return [
    {
      kind: "forward-auth",
      address: serviceAddressOf(options.text("address") ?? "", project) ?? unreadable(`needs ${ADDRESS_EXPECTED}`),
      keepMethod: options.flag("preserverequestmethod"),
      sendHeaders: options.list("authrequestheaders"),
      copyHeaders: options.list("authresponseheaders"),
      copyPattern: pattern && checked(pattern),
      copyCookies: options.list("addauthcookiestoresponse"),
    },
  ];
};

/** A Traefik service is defined by labels, or else named after its Compose service. */
function traefikService(reference: string, { model, report }: Project): Omit<ServiceAddress, "path"> {
  const name = localName(reference);
  const candidates = sortedEntries(model.services).map(([service, spec]) => ({
    service,
    spec,
    group: labelGroupsOf(traefikLabelsOf({ service: spec, report }), "services").get(name),
  }));
  const found =
    candidates.find(({ group }) => group) ??
    candidates.find(({ service }) => [service, `${service}-${model.name}`, `${model.name}-${service}`].includes(name));
  const port = found && Number(found.group?.options.get("loadbalancer.server.port") ?? onlyPortOf(found.spec));
  return port
    ? { service: found.service, port }
    : unreadable(`needs a service of this stack with a known port, not ${quote(reference)}`);
}

const rangeOf = (text: string): StatusRange =>
  statusRangeOf(text) ?? unreadable(`has the status ${quote(text)}; Baton replaces those from 400 to 599`);

const errors: Reader = (options, project) => {
  const ranges = (options.list("status") ?? unreadable("needs a status")).map(rangeOf);
  const rewrites = options.entries("statusrewrites").flatMap(([text, becomes]) => {
    const { from, to } = rangeOf(text);
    const overlaps = ranges.map((range) => ({ from: Math.max(from, range.from), to: Math.min(to, range.to) }));
    return overlaps.filter((range) => range.from <= range.to).map((range) => ({ ...range, becomes: Number(becomes) }));
  });
  const path = `/${(options.text("query") ?? "").replace(/^\//, "")}`;
  const address = { ...traefikService(options.text("service") ?? "", project), path };
  return [{ kind: "error-service", statuses: [...rewrites, ...ranges], address }];
};

const edits = (headers: Record<string, string | undefined>): HeaderEdit[] =>
  Object.entries(headers).flatMap(([name, value]) => (value === undefined ? [] : { name, value }));

const customHeaders = (options: Options, option: string): HeaderEdit[] =>
  options
    .entries(option)
    .map(([name, value]) => ({ name: name.replace(/\b[a-z]/g, (first) => first.toUpperCase()), value }));

function securityHeaders(options: Options): HeaderEdit[] {
  const seconds = options.count("stsseconds");
  const value = hstsValue(
    seconds ?? 0,
    options.flag("stsincludesubdomains") ?? false,
    options.flag("stspreload") ?? false,
  );
  const hsts = {
    name: "Strict-Transport-Security",
    value,
    httpsOnly: options.flag("forcestsheader") ? undefined : true,
  };
  const [frames, xss] = [options.flag("framedeny") && "DENY", options.flag("browserxssfilter") && "1; mode=block"];
  return [
    ...(seconds ? [hsts] : []),
    ...edits({
      "X-Frame-Options": options.text("customframeoptionsvalue") ?? frames,
      "X-Content-Type-Options": options.flag("contenttypenosniff") && "nosniff",
      "X-XSS-Protection": options.text("custombrowserxssvalue") ?? xss,
      "Content-Security-Policy": options.text("contentsecuritypolicy"),
      "Content-Security-Policy-Report-Only": options.text("contentsecuritypolicyreportonly"),
      "Referrer-Policy": options.text("referrerpolicy"),
      "Permissions-Policy": options.text("permissionspolicy"),
      "Feature-Policy": options.text("featurepolicy"),
      "Access-Control-Allow-Credentials": options.flag("accesscontrolallowcredentials") && "true",
      "Access-Control-Expose-Headers": options.list("accesscontrolexposeheaders")?.join(),
    }),
  ];
}

function cors(options: Options): Middleware[] {
  const origins = options.list("accesscontrolalloworiginlist");
  const originPatterns = options.list("accesscontrolalloworiginlistregex")?.map(checked);
  const vary = options.flag("addvaryheader");
  const maxAge = options.count("accesscontrolmaxage");
  const allowed = edits({
    "Access-Control-Allow-Methods": options.list("accesscontrolallowmethods")?.join(),
    "Access-Control-Allow-Headers": options.list("accesscontrolallowheaders")?.join(),
  });
  if (!origins && !originPatterns && !vary && !maxAge && allowed.length === 0) return [];
  const preflight = [...allowed, { name: "Access-Control-Max-Age", value: `${maxAge ?? 0}` }];
  return [{ kind: "cors", origins: origins ?? [], originPatterns, preflight, vary }];
}

const headers: Reader = (options) => {
  // BATON_TRUSTED_PROXIES decides whose word counts on the scheme and the host.
  options.ignore("hostsproxyheaders");
  options.entries("sslproxyheaders");
  const permanent = !options.flag("ssltemporaryredirect");
  const https: Middleware[] = options.flag("sslredirect") ? [{ kind: "https", permanent }] : [];
  const all = [...customHeaders(options, "customresponseheaders"), ...securityHeaders(options)];
  const response = filled(uniqueBy(all, ({ name }) => name.toLowerCase()));
  const request = filled(customHeaders(options, "customrequestheaders"));
  const edited: Middleware[] = request || response ? [{ kind: "headers", request, response }] : [];
  return [...https, ...edited, ...cors(options)];
};

const readers: Record<string, Reader> = {
  basicauth,
  buffering,
  compress,
  errors,
  forwardauth,
  headers,
  ipallowlist,
  ipwhitelist: ipallowlist,
  ratelimit,
  redirectregex,
  redirectscheme,
  retry,
  stripprefix,
};

export const readerOf = (kind: string): Reader =>
  own(readers, kind) ??
  unreadable(`is of the kind ${quote(kind)}; Baton reads chain, ${Object.keys(readers).join(", ")}`);

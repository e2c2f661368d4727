// The keys of a route in `x-baton.routes` that stand for middlewares.
import { extname, resolve } from "node:path";
import {
  AddressRange,
  type Content,
  encodings,
  type HeaderEdit,
  HeaderName,
  HeaderValue,
  type HttpRoute,
  HttpToken,
  MediaType,
  Middleware,
  parseBytes,
  parseDuration,
  ShortName,
} from "@baton/core";
import { z } from "zod";
import type { ServiceContext } from "../convert/context.ts";
import { fileContent } from "../convert/files.ts";
import { quote, type Report } from "../problems.ts";
import { cut, filled, isMapping, own, sortedEntries } from "../records.ts";
import {
  asText,
  flag,
  mappingOr,
  milliseconds,
  numberWhere,
  oneOf,
  oneOrMany,
  scalar,
  section,
  text,
  textOrNumber,
  withShortForm,
} from "../schema/fields.ts";

import {
  ADDRESS_EXPECTED,
  hstsValue,
  serviceAddressOf,
  statusRangeOf,
  USERS_EXPECTED,
  usersContent,
} from "./middleware-values.ts";
import { RedirectKeys, redirectOf } from "./route-redirects.ts";
import { readMiddlewares } from "./traefik-middlewares.ts";

const YEAR_MS = 365 * 86_400_000;
const pageTypes: Record<string, string> = { ".json": "application/json", ".txt": "text/plain" };

const textLike = (expected: string, schema: z.ZodType<string>): z.ZodType<string> =>
  scalar(expected, (value) => schema.safeParse(value).data);

const positive = numberWhere("a whole number above 0", (value) => Number.isSafeInteger(value) && value > 0);
const bytes = scalar("a size above 0, such as 512k or 10m", (value) => {
  const parsed = parseBytes(asText(value) ?? "");
  return parsed !== undefined && parsed > 0 ? parsed : undefined;
});
const headerName = textLike("the name of a header that the edge does not set itself", HeaderName);
const headerValue = scalar(
  "one line of text, or nothing to remove the header",
  (value) => HeaderValue.safeParse(typeof value === "boolean" ? `${value}` : asText(value ?? "")?.trim()).data,
);
const headerValues = z.record(z.string(), headerValue);
const mediaTypes = oneOrMany(textLike("a type such as text/html", MediaType));

export const secretName = textLike("the name of a secret", ShortName);

function rateOf(short: string): unknown {
  const [requests, period] = cut(short, "/");
  return period === undefined ? undefined : { requests, period: /^[a-z]/.test(period) ? `1${period}` : period };
}

export const middlewareKeys = {
  compress: mappingOr(
    section({
      encodings: oneOrMany(oneOf(...encodings)),
      min_size: bytes,
      types: mediaTypes,
      exclude_types: mediaTypes,
    }),
    flag,
  ),
  headers: headerValues,
  request_headers: headerValues,
  hsts: mappingOr(
    section({ max_age: milliseconds, include_subdomains: flag, preload: flag }),
    scalar("true, false or a duration such as 365d", (value) => {
      const maxAge = parseDuration(asText(value) ?? "");
      return maxAge === undefined ? flag.safeParse(value).data : { max_age: maxAge };
    }),
  ),
  redirect: z.preprocess((value) => (Array.isArray(value) ? value : [value]), z.array(RedirectKeys)),
  allow: oneOrMany(textLike("an address, or a range such as 10.0.0.0/8", AddressRange)).refine(
    (ranges) => ranges.length > 0,
    "expected at least one address",
  ),
  rate_limit: withShortForm(
    section(
      {
        requests: positive,
        period: milliseconds.refine((value) => value > 0, "expected a duration above 0"),
        burst: positive,
        header: textLike("the name of a header", HttpToken),
      },
      { required: ["requests"] },
    ),
    rateOf,
    "a rate such as 100/s or 5/10m",
  ),
  max_body_size: bytes,
  basic_auth: withShortForm(
    section({
      users: oneOrMany(text),
      file: text,
      secret: secretName,
      realm: text,
      remove_header: flag,
      user_header: headerName,
    }),
    (file) => ({ file }),
  ),
  forward_auth: withShortForm(
    section(
      {
        address: text,
        copy_headers: oneOrMany(headerName),
        copy_cookies: oneOrMany(textLike("a cookie's name", HttpToken)),
      },
      { required: ["address"] },
    ),
    (address) => ({ address }),
  ),
  error_pages: z.record(z.string(), textOrNumber),
  strip_prefix: flag,
  middlewares: oneOrMany(text),
};
type Keys = { [Key in keyof typeof middlewareKeys]?: z.output<(typeof middlewareKeys)[Key]> };

interface Place {
  context: ServiceContext;
  route: Pick<HttpRoute, "host" | "path">;
  /** Reports on the key that is being read. */
  report: Report;
}

export const routeFile = ({ project, name }: ServiceContext, path: string, report: Report): Content =>
  fileContent(resolve(project.fileContextOf("services", name).folder, path), report);

/** Gives no middleware. */
function refuse(report: Report, message: string): [] {
  report.error(message);
  return [];
}

function editsOf(headers: Record<string, string>, report: Report): HeaderEdit[] | undefined {
  const edits = sortedEntries(headers).flatMap(([name, value]) => {
    const [issue] = HeaderName.safeParse(name).error?.issues ?? [];
    return issue ? refuse(report.at(name), issue.message) : { name, value };
  });
  return filled(edits);
}

function usersOf({ users, file, secret }: NonNullable<Keys["basic_auth"]>, { context, report }: Place): Content | [] {
  if ([users, file, secret].filter((given) => given !== undefined).length !== 1)
    return refuse(report, 'expected one of "users", "file" and "secret"');
  if (secret !== undefined) return { secret };
  if (users)
    return usersContent(users) ?? refuse(report.at("users"), `expected ${USERS_EXPECTED}, each $ written as $$`);
  const content = routeFile(context, file!, report);
  const lines = Buffer.from("data" in content ? content.data : "", "base64")
    .toString()
    .split(/\r?\n/);
  return (
    usersContent(lines.filter((line) => line.trim() !== "" && !line.startsWith("#"))) ??
    refuse(report, `expected a file of ${USERS_EXPECTED}; make it with: htpasswd -cB FILE NAME`)
  );
}

function errorPageOf(key: string, source: string, { context, report }: Place): Middleware[] {
  const range = statusRangeOf(key.replace(/^(\d)xx$/, (_all, digit: string) => `${digit}00-${digit}99`));
  if (!range) return refuse(report, "expected a status from 400 to 599, or a range such as 502-504 or 5xx");
  if (!source.includes("://")) {
    const type = own(pageTypes, extname(source)) ?? "text/html";
    return [{ kind: "error-file", statuses: [range], page: routeFile(context, source, report), type }];
  }
  const address = serviceAddressOf(source, context.project);
  return address
    ? [{ kind: "error-service", statuses: [range], address }]
    : refuse(report, `expected a file, or ${ADDRESS_EXPECTED}, not ${quote(source)}`);
}

const widthOf = (page: Middleware): number => ("statuses" in page ? page.statuses[0]!.to - page.statuses[0]!.from : 0);

/** In the order in which a request passes them. */
const readers: { [Key in keyof Required<Keys>]: (value: NonNullable<Keys[Key]>, place: Place) => Middleware[] } = {
  compress(value) {
    const { encodings: offered, min_size, types, exclude_types } = isMapping(value) ? value : {};
    return value
      ? [{ kind: "compress", encodings: offered, minBytes: min_size, types, excludedTypes: exclude_types }]
      : [];
  },
  headers: (value, { report }) => [{ kind: "headers", response: editsOf(value, report) }],
  hsts(value) {
    const keys: { max_age?: number; include_subdomains?: boolean; preload?: boolean } = isMapping(value) ? value : {};
    const { max_age = YEAR_MS, include_subdomains = false, preload = false } = keys;
    const header = hstsValue(Math.floor(max_age / 1000), include_subdomains, preload);
    return value
      ? [{ kind: "headers", response: [{ name: "Strict-Transport-Security", value: header, httpsOnly: true }] }]
      : [];
  },
  // An answer passes the first page last, so the narrowest range decides.
  error_pages: (pages, place) =>
    sortedEntries(pages)
      .flatMap(([key, source]) => errorPageOf(key, source, { ...place, report: place.report.at(key) }))
      .toSorted((a, b) => widthOf(a) - widthOf(b)),
  allow: (ranges) => [{ kind: "allow", ranges }],
  rate_limit: ({ requests, period = 1000, burst = requests, header }) => [
    { kind: "rate-limit", requests, periodMs: period, burst, header },
  ],
  redirect: (rules, { route, report }) =>
    rules.flatMap((rule, i) => redirectOf(rule, route, rules.length > 1 ? report.at(i) : report)),
  max_body_size: (limit) => [{ kind: "body-limit", bytes: limit }],
  middlewares(references, { context, report }) {
    const read = readMiddlewares(references, context.project);
    return typeof read === "string" ? refuse(report, read) : read;
  },
  forward_auth({ address: url, copy_headers, copy_cookies }, { context, report }) {
    const address = serviceAddressOf(url, context.project);
    return address
      ? [{ kind: "forward-auth", address, copyHeaders: copy_headers, copyCookies: copy_cookies }]
      : refuse(report, `expected ${ADDRESS_EXPECTED}, not ${quote(url)}`);
  },
  basic_auth(keys, place) {
    const { realm = "Restricted", remove_header, user_header } = keys;
    const users = usersOf(keys, place);
    return Array.isArray(users)
      ? []
      : [{ kind: "basic-auth", users, realm, removeHeader: remove_header || undefined, userHeader: user_header }];
  },
  request_headers: (value, { report }) => [{ kind: "headers", request: editsOf(value, report) }],
  strip_prefix(strips, { route: { path }, report }) {
    if (!strips) return [];
    return path === "/"
      ? refuse(report, 'the route has no "path" to strip')
      : [{ kind: "strip-prefix", prefixes: [path] }];
  },
};

export function declaredMiddlewares(
  keys: Keys,
  route: Place["route"],
  context: ServiceContext,
  report: Report,
): Middleware[] {
  return (Object.keys(readers) as (keyof Keys)[]).flatMap((key) => {
    if (keys[key] === undefined) return [];
    const middlewares = readers[key](keys[key] as never, { context, route, report: report.at(key) });
    for (const { message } of middlewares.flatMap((one) => Middleware.safeParse(one).error?.issues ?? []))
      report.at(key).error(message);
    return middlewares;
  });
}

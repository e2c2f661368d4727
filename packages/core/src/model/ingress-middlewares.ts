// What an edge can do with a request between matching its route and sending it to a task.
import { z } from "zod";
import { Content, Port, ShortName, StackName } from "./basics.ts";
import { isFramingHeader } from "./middleware-rules.ts";

const MAX_ITEMS = 100;
const MAX_RANGES = 2000;

/** As it is in a URL: anything else is percent-encoded. */
export const RoutePath = z
  .string()
  .max(2048)
  .regex(/^\/[\w.~%!$&'()*+,;=:@/-]*$/, "expected a path that begins with /, with no space, ? or #");

export const HttpToken = z.string().regex(/^[\w!#$%&'*+.^`|~-]{1,128}$/, "expected letters, digits, '_', '.' or '-'");

export const HeaderName = HttpToken.refine((name) => !isFramingHeader(name), "only the edge may set this header");

export const HeaderValue = z
  .string()
  .max(8192)
  .regex(/^(?!\s)(?:\t|\P{Cc})*(?<!\s)$/u, "expected one line of text, with no space at either end");

export const AddressRange = z.union([z.ipv4(), z.ipv6(), z.cidrv4(), z.cidrv6()], {
  error: "expected an address, or a range such as 10.0.0.0/8",
});

export const MediaType = z
  .string()
  .regex(/^[a-z\d][\w.+-]{0,63}\/[\w.+-]{1,127}$/, "expected a type such as text/html");

export const MiddlewareName = z.string().regex(/^[a-z\d_-]{1,200}$/, "expected letters, digits, '_' or '-'");

export const BasicAuth = z.strictObject({
  /** An htpasswd file. */
  users: Content,
  realm: z.string().regex(/^[ -~]{1,200}$/, "expected printable ASCII"),
  /** Whether the task is kept from seeing the password. */
  removeHeader: z.boolean().optional(),
  /** The header in which the task is told the user's name. */
  userHeader: HeaderName.optional(),
});
export type BasicAuth = z.infer<typeof BasicAuth>;

/** With no `port` it leads to the edge's HTTPS port. */
export const HttpsRedirect = z.strictObject({ permanent: z.boolean(), port: Port.optional() });
export type HttpsRedirect = z.infer<typeof HttpsRedirect>;

/** A URL on a service of the same stack, which goes by its short name. */
export const ServiceAddress = z.strictObject({
  service: ShortName,
  port: Port,
  path: z.string().regex(/^\/[!-~]{0,2047}$/, "expected a path with no space"),
});
export type ServiceAddress = z.infer<typeof ServiceAddress>;

/** Finds the client in a trusted proxy's X-Forwarded-For: `depth` from its end, or as the last that is not `excluded`. */
export const AddressChoice = z.strictObject({
  depth: z.int().positive().optional(),
  excluded: z.array(AddressRange).max(MAX_RANGES).optional(),
});
export type AddressChoice = z.infer<typeof AddressChoice>;

/** An empty value removes the header. */
export const HeaderEdit = z.strictObject({ name: HeaderName, value: HeaderValue, httpsOnly: z.boolean().optional() });
export type HeaderEdit = z.infer<typeof HeaderEdit>;

const ErrorStatus = z.int().min(400).max(599);
export const StatusRange = z
  .strictObject({ from: ErrorStatus, to: ErrorStatus, becomes: z.int().min(200).max(599).optional() })
  .refine(({ from, to }) => from <= to, "expected the lower status first")
  .refine(({ becomes }) => becomes !== 204 && becomes !== 304, "expected a status that may have a body");
export type StatusRange = z.infer<typeof StatusRange>;

/** In RE2's syntax, which the core cannot check. */
const Pattern = z.string().min(1).max(2048);

const listOf = <Item extends z.ZodType>(item: Item): z.ZodArray<Item> => z.array(item).max(MAX_ITEMS);

export const encodings = ["zstd", "br", "gzip"] as const;
export type Encoding = (typeof encodings)[number];

export const Middleware = z.discriminatedUnion("kind", [
  HttpsRedirect.extend({ kind: z.literal("https") }),
  /** Each match of `pattern` in the whole URL is replaced, as by Go's `ReplaceAllString`. */
  z.strictObject({
    kind: z.literal("redirect"),
    pattern: Pattern,
    replacement: z.string().max(2048),
    permanent: z.boolean(),
  }),
  z.strictObject({
    kind: z.literal("allow"),
    ranges: z.array(AddressRange).min(1).max(MAX_RANGES),
    client: AddressChoice.optional(),
  }),
  z.strictObject({
    kind: z.literal("rate-limit"),
    requests: z.int().positive(),
    periodMs: z.number().positive(),
    burst: z.int().positive(),
    /** Requests are counted by this header's value, or with `host` by their host, and otherwise by their client. */
    header: HttpToken.optional(),
    client: AddressChoice.optional(),
  }),
  z.strictObject({ kind: z.literal("body-limit"), bytes: z.int().positive() }),
  BasicAuth.extend({ kind: z.literal("basic-auth") }),
  z.strictObject({
    kind: z.literal("forward-auth"),
    address: ServiceAddress,
    keepMethod: z.boolean().optional(),
    /** The request's headers that the service sees. Unset is all. */
    sendHeaders: listOf(HttpToken).optional(),
    /** The headers of its answer that the task gets, by name or by a pattern. */
    copyHeaders: listOf(HeaderName).optional(),
    copyPattern: Pattern.optional(),
    /** The cookies of its answer that the client gets. */
    copyCookies: listOf(HttpToken).optional(),
  }),
  z.strictObject({
    kind: z.literal("headers"),
    request: listOf(HeaderEdit).optional(),
    response: listOf(HeaderEdit).optional(),
  }),
  z.strictObject({
    kind: z.literal("cors"),
    origins: listOf(HeaderValue),
    originPatterns: listOf(Pattern).optional(),
    /** The headers for answers to preflight requests. */
    preflight: listOf(HeaderEdit),
    vary: z.boolean().optional(),
  }),
  z.strictObject({
    kind: z.literal("compress"),
    /** The most preferred first. */
    encodings: listOf(z.enum(encodings)).min(1).optional(),
    minBytes: z.int().nonnegative().optional(),
    /** Unset is every kind of text. */
    types: listOf(MediaType).optional(),
    excludedTypes: listOf(MediaType).optional(),
  }),
  z.strictObject({ kind: z.literal("error-file"), statuses: listOf(StatusRange), page: Content, type: MediaType }),
  /** In the path, `{status}`, `{originalStatus}` and `{url}` are filled in. */
  z.strictObject({ kind: z.literal("error-service"), statuses: listOf(StatusRange), address: ServiceAddress }),
  /** The first of these that the path starts with is taken off. */
  z.strictObject({ kind: z.literal("strip-prefix"), prefixes: listOf(RoutePath) }),
  /** Stands for what another stack defines under this name. A deploy fills in a missing `stack`. */
  z.strictObject({ kind: z.literal("shared"), name: MiddlewareName, stack: StackName.optional() }),
]);
export type Middleware = z.infer<typeof Middleware>;
export type MiddlewareOf<Kind extends Middleware["kind"]> = Extract<Middleware, { kind: Kind }>;

/** A request passes them in order, and its answer in reverse. */
export const Middlewares = listOf(Middleware);

/** A name under which other stacks can use middlewares. */
export const SharedMiddleware = z.strictObject({
  name: MiddlewareName,
  middlewares: Middlewares.refine(
    (all) => all.every(({ kind }) => kind !== "shared"),
    "expected no middleware of another stack",
  ),
});
export type SharedMiddleware = z.infer<typeof SharedMiddleware>;

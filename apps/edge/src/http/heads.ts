// Turns parsed header fields into a request or a response, without the hop-by-hop fields.
import type { Problem } from "./answers.ts";
import { type Fields, NO_BODY, type Request, type Response, STREAMED, withoutFields } from "./message.ts";

const KNOWN_FIELDS = [
  ["connection", "connection"],
  ["host", "host"],
  ["content-length", "length"],
  ["transfer-encoding", "coding"],
  ["upgrade", "upgrade"],
  ["te", "te"],
  ["keep-alive", "hop"],
  ["proxy-connection", "hop"],
  ["proxy-authenticate", "hop"],
  ["proxy-authorization", "hop"],
  ["http2-settings", "hop"],
  ["x-request-id", "id"],
  ["content-type", "type"],
  ["date", "date"],
] as const;

type Kind = (typeof KNOWN_FIELDS)[number][1] | "forwarded" | "plain";

const kinds = new Map<string, Kind>(KNOWN_FIELDS);

/** Also matches underscores, because CGI-style servers treat them as hyphens. */
const FORWARDED = /^(?:forwarded$|x[-_]real[-_]ip$|x[-_]forwarded[-_])/;
const HOST = /^(?:[\w.~%!$&'()*+,;=-]*|\[[\da-f:.]+\])(?::\d*)?$/i;
const ABSOLUTE_URL = /^https?:\/\/([^/?#]+)(.*)$/i;
const STREAM_TYPE = /^(?:text\/event-stream|application\/grpc|multipart\/x-mixed-replace)/i;
const MAX_CACHED_NAMES = 1000;

/** Caches each name's kind by its exact spelling, which saves lower-casing it on every request. */
const kindCache = new Map<string, Kind>();

function kindOf(name: string): Kind {
  let kind = kindCache.get(name);
  if (kind) return kind;
  const lower = name.toLowerCase();
  kind = kinds.get(lower) ?? (FORWARDED.test(lower) ? "forwarded" : lower.startsWith(":") ? "hop" : "plain");
  if (kindCache.size >= MAX_CACHED_NAMES) kindCache.clear();
  if (name.length <= 64) kindCache.set(name, kind);
  return kind;
}

const tokens = (list: string): string[] => list.split(",").map((token) => token.trim().toLowerCase());
const joined = (list: string | undefined, item: string): string => (list === undefined ? item : `${list}, ${item}`);

/** Drops the fields that the Connection header names as hop-by-hop. */
function withoutListedIn(fields: Fields, connection: string | undefined): Fields {
  if (connection === undefined || connection === "keep-alive" || connection === "close") return fields;
  const names = new Set(tokens(connection));
  return withoutFields(fields, (name) => names.has(name) && name !== "content-length");
}

export interface RawRequest {
  method: string;
  url: string;
  /** 10 for HTTP/1.0, 11 and 20 likewise. */
  version: number;
  fields: Fields;
  /** Whether Connection and Upgrade together ask for a switch. */
  upgrade: boolean;
}

export function readRequest({ method, url, version, fields: raw, upgrade: isUpgrade }: RawRequest): Request | Problem {
  const fields: Fields = [];
  let host, coding, connection, upgrade, id, idFields: Fields | undefined, forwarded: Fields | undefined;
  let length = NO_BODY;
  let acceptsTrailers = false;
  for (let i = 0; i < raw.length; i += 2) {
    const name = raw[i]!;
    const value = raw[i + 1]!;
    switch (kindOf(name)) {
      case "host":
        if (host !== undefined) return "bad-host";
        host = value;
        break;
      case "length":
        length = Number(value);
        if (!Number.isSafeInteger(length) || length < 0) return "malformed";
        break;
      case "coding":
        coding = joined(coding, value);
        break;
      case "connection":
        connection = joined(connection, value);
        break;
      case "upgrade":
        upgrade = joined(upgrade, value);
        break;
      case "te":
        acceptsTrailers ||= tokens(value).includes("trailers");
        break;
      case "forwarded":
        (forwarded ??= []).push(name, value);
        break;
      case "id":
        id = value;
        (idFields ??= []).push(name, value);
        break;
      case "hop":
        break;
      default:
        fields.push(name, value);
    }
  }

  if (coding !== undefined) {
    const codings = tokens(coding);
    if (version !== 11 || length !== NO_BODY || codings.indexOf("chunked") !== codings.length - 1) return "malformed";
    if (codings.length > 1) return "unknown-coding";
    length = STREAMED;
  }
  if (method === "") return "malformed";
  if (method === "CONNECT") return "connect";
  if (host === undefined && version !== 10) return "bad-host";
  if (!url.startsWith("/") && !(url === "*" && method === "OPTIONS")) {
    const [, authority, rest = ""] = ABSOLUTE_URL.exec(url) ?? [];
    if (authority === undefined) return "malformed";
    host = authority;
    url = rest.startsWith("/") ? rest : `/${rest}`;
  }
  if (host !== undefined && !HOST.test(host)) return "bad-host";
  // An upgrade to h2c is not passed on: the client could then request any path and bypass the routes' rules.
  const canSwitch = isUpgrade && version === 11 && (length === NO_BODY || length === 0) && !/h2c/i.test(upgrade ?? "");
  return {
    method,
    url,
    host: host ?? "",
    fields: withoutListedIn(fields, connection),
    length,
    upgrade: canSwitch ? upgrade : undefined,
    acceptsTrailers,
    forwarded,
    id,
    idFields,
  };
}

export const hasNoBody = (method: string, status: number): boolean =>
  status < 200 || status === 204 || status === 304 || method === "HEAD";

/** Returns undefined if the body is framed in a way that cannot be passed on. */
export function readResponse(method: string, status: number, reason: string, raw: Fields): Response | undefined {
  const fields: Fields = [];
  let connection, coding;
  let length = STREAMED;
  let isStream = false;
  let isDated = false;
  for (let i = 0; i < raw.length; i += 2) {
    const name = raw[i]!;
    const value = raw[i + 1]!;
    switch (kindOf(name)) {
      case "connection":
        connection = joined(connection, value);
        continue;
      case "coding":
        coding = joined(coding, value);
        continue;
      case "hop":
      case "te":
        continue;
      case "upgrade":
        if (status !== 101) continue;
        break;
      case "length":
        if (status < 200 || status === 204) continue;
        length = Number(value);
        break;
      case "type":
        isStream = STREAM_TYPE.test(value);
        break;
      case "date":
        isDated = true;
        break;
      default:
    }
    fields.push(name, value);
  }
  if (status < 100 || (coding !== undefined && (coding.toLowerCase() !== "chunked" || length >= 0))) return undefined;

  return {
    status,
    reason,
    fields: status === 101 ? fields : withoutListedIn(fields, connection),
    length: hasNoBody(method, status) ? NO_BODY : length,
    isStream,
    isDated,
  };
}

/** Drops framing, routing and forwarding fields, because some servers merge trailers into the headers. */
export const readTrailers = (raw: Fields): Fields =>
  raw.length === 0 ? raw : withoutFields(raw, (name) => kindOf(name) !== "plain");

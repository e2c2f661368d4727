// Turns parsed fields into a request or a response, leaving out what concerns only one connection.
import type { Problem } from "./answers.ts";
import { type Fields, NO_BODY, type Request, type Response, STREAMED, withoutFields } from "./message.ts";

type Kind =
  "plain" | "hop" | "connection" | "host" | "length" | "coding" | "upgrade" | "te" | "claim" | "id" | "type" | "date";

const kinds = new Map<string, Kind>([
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
]);

/** With underscores too, which CGI and its heirs cannot tell from hyphens. */
const CLAIM = /^(?:forwarded$|x[-_]real[-_]ip$|x[-_]forwarded[-_])/;
const HOST = /^(?:[\w.~%!$&'()*+,;=-]*|\[[\da-f:.]+\])(?::\d*)?$/i;
const ABSOLUTE_URL = /^https?:\/\/([^/?#]+)(.*)$/i;
const STREAM_TYPE = /^(?:text\/event-stream|application\/grpc|multipart\/x-mixed-replace)/i;
const MAX_SPELLINGS = 1000;

/** By the name as it was spelt, which saves lowering its case each time. */
const spellings = new Map<string, Kind>();

function kindOf(name: string): Kind {
  let kind = spellings.get(name);
  if (kind) return kind;
  const lower = name.toLowerCase();
  kind = kinds.get(lower) ?? (CLAIM.test(lower) ? "claim" : lower.startsWith(":") ? "hop" : "plain");
  if (spellings.size >= MAX_SPELLINGS) spellings.clear();
  if (name.length <= 64) spellings.set(name, kind);
  return kind;
}

const tokens = (list: string): string[] => list.split(",").map((token) => token.trim().toLowerCase());
const joined = (list: string | undefined, item: string): string => (list === undefined ? item : `${list}, ${item}`);

function withoutNominated(fields: Fields, connection: string | undefined): Fields {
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

export function readRequest({ method, url, version, fields: raw, upgrade: switches }: RawRequest): Request | Problem {
  const fields: Fields = [];
  let host, coding, connection, upgrade, id, claims: Fields | undefined;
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
      case "claim":
        (claims ??= []).push(name, value);
        break;
      case "id":
        id = value;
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
  if (method === "CONNECT") return "connect";
  if (host === undefined && version !== 10) return "bad-host";
  if (!url.startsWith("/") && !(url === "*" && method === "OPTIONS")) {
    const [, authority, rest = ""] = ABSOLUTE_URL.exec(url) ?? [];
    if (authority === undefined) return "malformed";
    host = authority;
    url = rest.startsWith("/") ? rest : `/${rest}`;
  }
  if (host !== undefined && !HOST.test(host)) return "bad-host";
  // After a switch to h2c the client could ask the task for any path, past every route's rules.
  const canSwitch = switches && version === 11 && (length === NO_BODY || length === 0) && !/h2c/i.test(upgrade ?? "");
  return {
    method,
    url,
    host: host ?? "",
    fields: withoutNominated(fields, connection),
    length,
    upgrade: canSwitch ? upgrade : undefined,
    acceptsTrailers,
    claims,
    id,
  };
}

export const hasNoBody = (method: string, status: number): boolean =>
  status < 200 || status === 204 || status === 304 || method === "HEAD";

/** Nothing, if its body is framed in a way that cannot be passed on. */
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
  if (!isDated && status >= 200) fields.push("Date", httpDate());
  return {
    status,
    reason,
    fields: status === 101 ? fields : withoutNominated(fields, connection),
    length: hasNoBody(method, status) ? NO_BODY : length,
    isStream,
  };
}

/** Trailers may not frame, route or speak for a proxy: some servers merge them into the head. */
export const readTrailers = (raw: Fields): Fields =>
  raw.length === 0 ? raw : withoutFields(raw, (name) => kindOf(name) !== "plain");

let date: string | undefined;

export function httpDate(): string {
  if (date) return date;
  setTimeout(() => (date = undefined), 1000 - (Date.now() % 1000)).unref();
  return (date = new Date().toUTCString());
}

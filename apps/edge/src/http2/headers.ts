import type { IncomingHttpHeaders, OutgoingHttpHeaders } from "node:http2";
import type { Fields } from "../http/message.ts";

/** With this prototype no name is inherited, and V8 keeps an object in its fast form, unlike with `null`. */
const NO_NAMES = Object.create(null) as object;

/** Node refuses a list for many names, so repeats are joined, as they may be for all but Set-Cookie. */
export function toHeaders(fields: Fields): OutgoingHttpHeaders {
  const headers = Object.create(NO_NAMES) as Record<string, string | string[]>;
  for (let i = 0; i < fields.length; i += 2) {
    const name = fields[i]!.toLowerCase();
    const value = fields[i + 1]!;
    const earlier = headers[name];
    if (earlier === undefined) headers[name] = value;
    else if (name === "set-cookie") headers[name] = [earlier, value].flat();
    else headers[name] = `${earlier as string}${name === "cookie" ? "; " : ", "}${value}`;
  }
  return headers;
}

export function toFields(headers: IncomingHttpHeaders): Fields {
  const fields: Fields = [];
  for (const [name, values] of Object.entries(headers)) {
    if (name.startsWith(":") || values === undefined) continue;
    if (typeof values === "string") fields.push(name, values);
    else for (const value of values) fields.push(name, value);
  }
  return fields;
}

/** HTTP/2 lets a client send each cookie as a field of its own, and HTTP/1 does not. */
export function withCookiesJoined(raw: Fields): Fields {
  const fields: Fields = [];
  let cookieAt = 0;
  for (let i = 0; i < raw.length; i += 2) {
    if (raw[i] !== "cookie") fields.push(raw[i]!, raw[i + 1]!);
    else if (cookieAt > 0) fields[cookieAt] += `; ${raw[i + 1]}`;
    else cookieAt = fields.push("cookie", raw[i + 1]!) - 1;
  }
  return fields;
}

import type { HttpsRedirect, MiddlewareOf, Redirect } from "@baton/core";
import { type Answer, answerTo } from "../http/answers.ts";
import { isHttps } from "../http/forwarding.ts";
import type { Peer, Request } from "../http/message.ts";
import { hostName } from "../routing/paths.ts";
import { asFieldValue } from "./fields.ts";
import { compilePattern, replaceAll } from "./patterns.ts";
import type { Stage } from "./pipeline.ts";

const MAX_LOCATION_BYTES = 60 * 1024;

const escaped = (byte: string): string => `%${byte.charCodeAt(0).toString(16).padStart(2, "0").toUpperCase()}`;

export const urlOf = (request: Request, peer: Peer): string =>
  `${isHttps(request, peer) ? "https" : "http"}://${request.host}${request.url}`;

/** 307 and 308 keep the method. The older two are kept for GET, since every client knows them. */
function redirection({ method }: Request, url: string | undefined, permanent: boolean): Answer {
  const location = url?.replace(/[^!-~]/g, escaped);
  if (location === undefined || location.length > MAX_LOCATION_BYTES) return answerTo("url-too-long");
  const isRead = method === "GET" || method === "HEAD";
  const status = permanent ? (isRead ? 301 : 308) : isRead ? 302 : 307;
  return { status, text: "", fields: ["Location", location] };
}

/** Returns undefined if the request came by HTTPS. */
export function redirectionToHttps(
  request: Request,
  peer: Peer,
  { permanent, port }: Required<HttpsRedirect>,
): Answer | undefined {
  if (isHttps(request, peer)) return undefined;
  if (request.host === "") return answerTo("bad-host");
  return redirection(
    request,
    `https://${hostName(request.host)}${port === 443 ? "" : `:${port}`}${request.url}`,
    permanent,
  );
}

export const httpsStage =
  ({ permanent, port }: HttpsRedirect, httpsPort: number): Stage =>
  (pipeline) => {
    const answer = redirectionToHttps(pipeline.request, pipeline.peer, { permanent, port: port ?? httpsPort });
    if (answer) pipeline.exchange.answer(answer);
    else pipeline.next();
  };

const rewritingStage =
  (rewrite: (url: string) => string | undefined, permanent: boolean): Stage =>
  (pipeline) => {
    const url = urlOf(pipeline.request, pipeline.peer);
    const location = rewrite(url);
    if (location === url) pipeline.next();
    else pipeline.exchange.answer(redirection(pipeline.request, location, permanent));
  };

export function redirectStage({ pattern, replacement, permanent }: MiddlewareOf<"redirect">): Stage {
  const [compiled, bytes] = [compilePattern(pattern), asFieldValue(replacement)];
  return rewritingStage((url) => replaceAll(compiled, url, bytes), permanent);
}

/** For a route's `redirects`, which are in JavaScript's syntax. */
export function scriptRedirectStage({ pattern, replacement, permanent }: Redirect): Stage {
  const [compiled, bytes] = [new RegExp(pattern), asFieldValue(replacement)];
  return rewritingStage((url) => url.replace(compiled, bytes), permanent);
}

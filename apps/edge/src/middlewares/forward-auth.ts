import type { MiddlewareOf } from "@baton/core";
import { isFramingHeader } from "@baton/core/edge";
import { isHttps } from "../http/forwarding.ts";
import { type Fields, withoutFields } from "../http/message.ts";
import { looseName, onlyFields } from "./fields.ts";
import { compilePattern } from "./patterns.ts";
import type { Pipeline, Stage } from "./pipeline.ts";
import type { Call } from "./subrequest.ts";

const TIMEOUT_MS = 30_000;

/** Auth services read the URL and the method from these. Even a trusted proxy may pass on a client's forged ones. */
const DESCRIBES_REQUEST = /^x-(?:forwarded-(?:method|proto|host|uri)|original-(?:url|uri|method))$/;
const ALWAYS_SENT = /^x-(?:forwarded-(?:for|port)|real-ip|request-id)$/;

function questionFields({ request, peer }: Pipeline, sent: Set<string> | undefined): Fields {
  const fields = onlyFields(
    request.fields,
    (name) => !DESCRIBES_REQUEST.test(looseName(name)) && (!sent || sent.has(name) || ALWAYS_SENT.test(name)),
  );
  fields.push("X-Forwarded-Method", request.method, "X-Forwarded-Proto", isHttps(request, peer) ? "https" : "http");
  fields.push("X-Forwarded-Host", request.host, "X-Forwarded-Uri", request.url);
  return fields;
}

const cookieName = (value: string): string => value.split("=", 1)[0]!.trim();

/** Splits fields into those that set one of the named cookies, and the rest. */
function splitCookies(fields: Fields, names: string[]): [named: Fields, rest: Fields] {
  const parts: [Fields, Fields] = [[], []];
  for (let i = 0; i < fields.length; i += 2) {
    const isNamed = fields[i]!.toLowerCase() === "set-cookie" && names.includes(cookieName(fields[i + 1]!));
    parts[isNamed ? 0 : 1].push(fields[i]!, fields[i + 1]!);
  }
  return parts;
}

/** Lets a request through only if the service answers 2xx. Any other answer goes to the client. */
export function forwardAuthStage(spec: MiddlewareOf<"forward-auth">, call: Call): Stage {
  const { address, keepMethod, sendHeaders, copyHeaders = [], copyPattern, copyCookies = [] } = spec;
  const sent = sendHeaders && new Set(sendHeaders.map((name) => name.toLowerCase()));
  const copied = new Set(copyHeaders.map(looseName));
  const pattern = copyPattern === undefined ? undefined : compilePattern(`(?i)${copyPattern}`);
  const isCopied = (name: string): boolean =>
    copied.has(looseName(name)) ||
    (pattern !== undefined && !isFramingHeader(name) && (pattern.test(name) || pattern.test(looseName(name))));

  return (pipeline) => {
    const { request, exchange } = pipeline;
    const question = {
      method: keepMethod ? request.method : "GET",
      url: address.path,
      host: `${address.service}:${address.port}`,
      fields: questionFields(pipeline, sent),
      timeoutMs: TIMEOUT_MS,
      waitsForTask: true,
    };
    call(pipeline, question, (reply) => {
      if (!reply) return exchange.onRefused("auth-unavailable");
      const { status, fields, body } = reply;
      if (status >= 300) return exchange.answer({ status, text: body, fields }, "unauthorized");
      request.fields = [...withoutFields(request.fields, isCopied), ...onlyFields(fields, isCopied)];
      const [cookies] = splitCookies(fields, copyCookies);
      if (cookies.length > 0) pipeline.editAnswer((own) => [...splitCookies(own, copyCookies)[1], ...cookies]);
      pipeline.next();
    });
  };
}

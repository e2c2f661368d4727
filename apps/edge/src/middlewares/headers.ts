import type { HeaderEdit, MiddlewareOf } from "@baton/core";
import { isHttps } from "../http/forwarding.ts";
import { type Fields, fieldValue, withoutFields } from "../http/message.ts";
import { asFieldValue, looseName, withVary } from "./fields.ts";
import { compilePattern } from "./patterns.ts";
import type { Stage } from "./pipeline.ts";

type Edit = (fields: Fields) => Fields;

function editOf(edits: HeaderEdit[]): Edit {
  const names = new Set(edits.map(({ name }) => looseName(name)));
  const added = edits.flatMap(({ name, value }) => (value === "" ? [] : [name, asFieldValue(value)]));
  return (fields) => [...withoutFields(fields, (name) => names.has(looseName(name))), ...added];
}

/** The edit for a request that came by plain HTTP, and for one that came by HTTPS. */
const editsOf = (edits: HeaderEdit[] | undefined): [Edit, Edit] | undefined =>
  edits && [editOf(edits.filter(({ httpsOnly }) => !httpsOnly)), editOf(edits)];

export function headersStage(spec: MiddlewareOf<"headers">): Stage {
  const [ofRequest, ofResponse] = [editsOf(spec.request), editsOf(spec.response)];
  return (pipeline) => {
    const { request, peer } = pipeline;
    const scheme = isHttps(request, peer) ? 1 : 0;
    if (ofRequest) request.fields = ofRequest[scheme](request.fields);
    if (ofResponse) pipeline.editAnswer(ofResponse[scheme]);
    pipeline.next();
  };
}

/** Tells browsers which origins may read the answers, and answers their preflight requests. */
export function corsStage({ origins, originPatterns = [], preflight, vary }: MiddlewareOf<"cors">): Stage {
  const patterns = originPatterns.map(compilePattern);
  const preflightFields = editOf(preflight)([]);
  const allowedFor = (origin: string): string | undefined =>
    origins.find((listed) => listed === "*" || listed === origin) ??
    (patterns.some((pattern) => pattern.test(origin)) ? origin : undefined);

  return (pipeline) => {
    const { method, fields } = pipeline.request;
    const origin = fieldValue(fields, "origin");
    const allowed = allowedFor(origin ?? "");
    pipeline.editAnswer((given) => {
      const varied = vary ? withVary(given, "Origin") : given;
      if (!allowed) return varied;
      return [
        ...withoutFields(varied, (name) => name === "access-control-allow-origin"),
        "Access-Control-Allow-Origin",
        allowed,
      ];
    });
    const isPreflight = method === "OPTIONS" && origin && fieldValue(fields, "access-control-request-method");
    if (isPreflight) pipeline.exchange.answer({ status: 200, text: "", fields: preflightFields });
    else pipeline.next();
  };
}

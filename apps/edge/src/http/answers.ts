// The answers that the edge gives itself.
import { STATUS_CODES } from "node:http";
import { type Client, type Fields, httpDate, NO_BODY, NO_CHUNKS, NO_FIELDS, type Request } from "./message.ts";

const problems = {
  malformed: [400, "The request is not valid HTTP."],
  "bad-host": [400, "The request must have one valid Host."],
  "bad-path": [400, "The host or path can be read in more than one way."],
  unauthorized: [401, "This page needs a user name and password."],
  "not-allowed": [403, "This page is not available from your address."],
  "no-route": [404, "No service is published at this host and path."],
  "too-slow": [408, "The request did not arrive in time."],
  "body-too-large": [413, "The request's body is too large."],
  "url-too-long": [414, "The request's address is too long to be redirected."],
  "rate-limited": [429, "Too many requests. Try again later."],
  "head-too-large": [431, "The request's address and headers are too large."],
  "too-many-logins": [429, "Too many passwords are being checked. Try again shortly."],
  "unknown-coding": [501, "The only transfer coding supported is chunked."],
  connect: [501, "CONNECT is not supported."],
  unreachable: [502, "No task of the service can be reached."],
  broken: [502, "The service closed the connection without answering."],
  invalid: [502, "The service's answer is not valid HTTP."],
  oversized: [502, "The headers of the service's answer are too large."],
  "no-task": [503, "The service has no running task."],
  "too-many-connections": [503, "The edge has too many connections."],
  "too-many-held": [503, "Too many requests are waiting for the service to start."],
  "not-ready": [503, "The route's passwords cannot be read. The edge's log says why."],
  "middleware-missing": [503, "A middleware of the route is not available. The edge's log says why."],
  "auth-unavailable": [503, "The service that checks access to this page gave no answer."],
  maintenance: [503, "The service is down for maintenance."],
  "held-too-long": [503, "The service did not become ready in time."],
  silent: [504, "The service's host stopped answering."],
  "bad-version": [505, "This version of HTTP is not supported."],
} as const satisfies Record<string, [number, string]>;

export type Problem = keyof typeof problems;

export interface Answer {
  status: number;
  /** The type of a Buffer is in `fields`. */
  text: string | Buffer;
  fields: Fields;
}

export function answerTo(problem: Problem, fields: Fields = NO_FIELDS): Answer {
  const [status, text] = problems[problem];
  return { status, text: `${text}\n`, fields: status === 503 || status === 429 ? ["Retry-After", "1"] : fields };
}

export function sendAnswer(client: Client, request: Request | undefined, { status, text, fields }: Answer): void {
  const body = typeof text === "string" ? Buffer.from(text) : text;
  const hasBody = request?.method !== "HEAD" && status !== 304;
  const all = typeof text === "string" ? ["Content-Type", "text/plain; charset=utf-8"] : [];
  all.push("Content-Length", `${body.length}`, "Date", httpDate());
  if (request?.id) all.push("X-Request-Id", request.id);
  client.respond({
    status,
    reason: STATUS_CODES[status] ?? "",
    fields: [...all, ...fields],
    length: hasBody ? body.length : NO_BODY,
    isStream: false,
    isOwn: true,
  });
  client.send(hasBody ? [body] : NO_CHUNKS, NO_FIELDS);
}

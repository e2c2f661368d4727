import { STATUS_CODES } from "node:http";
import { RefusedError } from "@baton/core";
import { StoreUnavailableError, VaultError } from "@baton/store";
import { HTTPException } from "hono/http-exception";
import type { z } from "zod";
import type { Problem } from "../schemas/resources.ts";

export const MAX_LISTED_ERRORS = 20;
const MAX_TEXT_LENGTH = 300;

const statuses = {
  malformed: 400,
  unauthorized: 401,
  forbidden: 403,
  "not-found": 404,
  "method-not-allowed": 405,
  conflict: 409,
  "too-large": 413,
  "unsupported-media-type": 415,
  invalid: 422,
  unavailable: 422,
  "upgrade-required": 426,
  "too-many-attempts": 429,
  internal: 500,
  "not-ready": 503,
} as const;

type Extras = Pick<Problem, "errors" | "refusalDetails">;

export class ProblemError extends Error {
  readonly code: keyof typeof statuses;
  readonly extras: Extras;

  constructor(code: keyof typeof statuses, detail: string, extras: Extras = {}) {
    super(detail);
    this.code = code;
    this.extras = extras;
  }
}

const clip = (text: string): string => (text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH)}…` : text);

/** The issues' messages name keys and expectations, never the values that were sent. */
export function invalidRequest(issues: z.core.$ZodIssue[]): ProblemError {
  const listed = issues.slice(0, MAX_LISTED_ERRORS);
  const errors = listed.map((issue) => ({
    pointer: clip(issue.path.map((key) => `/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`).join("")),
    detail: clip(issue.message),
  }));
  const where = clip(listed[0]?.path.join(".") || "request");
  const atLeast = listed.length === MAX_LISTED_ERRORS ? "at least " : "";
  const more = listed.length > 1 ? ` (and ${atLeast}${listed.length - 1} more)` : "";
  return new ProblemError("invalid", `Invalid ${where}: ${errors[0]?.detail}${more}.`, { errors });
}

/** Returns nothing for an error that is Baton's own fault. */
export function expectedProblem(error: unknown): ProblemError | undefined {
  if (error instanceof ProblemError) return error;
  if (error instanceof RefusedError)
    return new ProblemError(error.refusal.kind, error.message, { refusalDetails: error.refusal.details });
  if (error instanceof StoreUnavailableError) return new ProblemError("not-ready", error.message);
  if (error instanceof VaultError) return new ProblemError("unavailable", error.message);
  if (!(error instanceof HTTPException)) return undefined;
  return error.status === 415
    ? new ProblemError("unsupported-media-type", "Send the body as JSON, with Content-Type: application/json.")
    : new ProblemError("malformed", "The request's body is not valid JSON.");
}

export function problemResponse(
  { code, message: detail, extras }: ProblemError,
  headers?: Record<string, string>,
): Response {
  const status = statuses[code];
  const problem: Problem = { type: "about:blank", title: STATUS_CODES[status]!, status, detail, code, ...extras };
  return new Response(JSON.stringify(problem), {
    status,
    headers: {
      "content-type": "application/problem+json",
      ...(status === 401 && { "www-authenticate": 'Bearer realm="baton"' }),
      ...(status === 503 && { "retry-after": "1" }),
      ...headers,
    },
  });
}

// Parsing and validating block the process, so a body is measured before either.
import { exceededJsonLimit, limits, ServiceSpec } from "@baton/core";
import { MAX_BACKUP_MIB } from "@baton/store";
import type { MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { every } from "hono/combine";
import type { z } from "zod";
import { invalidRequest, MAX_LISTED_ERRORS, ProblemError } from "./problem.ts";

const MAX_BODY_MIB = 32;
/** For a WebSocket message, and for all of a body but a stack's services. */
export const MAX_VALUES = 20_000;
const MAX_DEPLOY_VALUES = 300_000;
const MAX_SERVICE_VALUES = 80_000;
/** A larger service is validated only as far as its first problems. */
const FULLY_VALIDATED_VALUES = 1000;

const deployPath = /^\/v1\/stacks\/[^/]+(\/plan)?$/;

function limitBytes(mib: number, advice: string): MiddlewareHandler {
  const onError = (): never => {
    throw new ProblemError("too-large", `A request may have up to ${mib} MiB. ${advice}`);
  };
  return bodyLimit({ maxSize: mib * 2 ** 20, onError });
}

const tooLarge = (what: string, excess: string): ProblemError =>
  new ProblemError("invalid", `${what} has ${excess}, which is over the limit. Make it smaller.`);

const limitStructure: MiddlewareHandler = async ({ req }, next) => {
  if (req.method === "GET" || req.method === "HEAD") return next();
  const values = deployPath.test(req.path) ? MAX_DEPLOY_VALUES : MAX_VALUES;
  const excess = exceededJsonLimit(new Uint8Array(await req.arrayBuffer()), { values });
  if (excess) throw tooLarge("The body", excess);
  return next();
};

export const limitJsonBody = every(limitBytes(MAX_BODY_MIB, "Put large files in the image."), limitStructure);

/** `openBackup` measures the JSON inside. */
export const limitBackupBody = limitBytes(MAX_BACKUP_MIB, "No backup is that large.");

const countValues = (value: unknown): number =>
  typeof value === "object" && value !== null
    ? Object.values(value).reduce((sum: number, item) => sum + countValues(item), 1)
    : 1;

function refuseInvalidServices(body: { spec?: { services?: unknown } } | null | undefined): void {
  const given = body?.spec?.services;
  const services = typeof given === "object" && given !== null ? given : {};
  const path = ["spec", "services"];
  if (Object.keys(services).length > limits.servicesPerStack)
    throw invalidRequest([{ code: "custom", path, message: `expected 1 to ${limits.servicesPerStack} services` }]);
  if (countValues(body) - countValues(services) > MAX_VALUES)
    throw tooLarge("Outside its services, the body", `more than ${MAX_VALUES} JSON values`);

  const issues: z.core.$ZodIssue[] = [];
  for (const [name, service] of Object.entries(services)) {
    const values = countValues(service);
    if (values > MAX_SERVICE_VALUES)
      throw tooLarge(
        `The service ${JSON.stringify(name.slice(0, 100))}`,
        `more than ${MAX_SERVICE_VALUES} JSON values`,
      );
    const options: z.core.ParseContextInternal<z.core.$ZodIssue> = { abortEarly: values > FULLY_VALIDATED_VALUES };
    const found = ServiceSpec.safeParse(service, options).error?.issues ?? [];
    for (const issue of found.slice(0, MAX_LISTED_ERRORS))
      issues.push({ ...issue, path: [...path, name, ...issue.path] });
    if (issues.length >= MAX_LISTED_ERRORS || (options.abortEarly && found.length > 0)) throw invalidRequest(issues);
  }
}

/**
 * Zod collects every problem of a body, which for a stack can be hundreds of thousands. This validates one service at a
 * time and stops early, so the route's own validation only sees a body with few problems.
 */
export const limitDeployProblems: MiddlewareHandler = async ({ req }, next) => {
  // The route's own validation reports a body that is not JSON.
  refuseInvalidServices(await req.json().catch(() => undefined));
  return next();
};

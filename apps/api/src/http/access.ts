// Which routes a token may use. The stack's planner checks what a deploy token may put in a spec.
import { matchesStack, RefusedError } from "@baton/core";
import type { Store } from "@baton/store";
import type { Context, MiddlewareHandler } from "hono";
import { findService } from "../views/services.ts";
import type { Caller } from "./auth.ts";
import { ProblemError } from "./problem.ts";

const notForReaders =
  /^\/v1\/(tokens|backup|volumes\/[^/]+\/(backup|restore)|services\/[^/]+\/(exec|forward|runs\/[^/]+\/attach)|stacks\/[^/]+\/shipment)(\/|$)/;
/** These check the volume themselves. Moving and cancelling are for admins. */
const volumeRoutes = /^\/v1\/volumes(\/[^/]+(\/(backup|restore|operations\/[^/]+))?)?$/;
/** Every token may read these routes, which filter their answers with `maySee`. */
const forEveryToken = /^\/v1\/(stacks|services|tasks|stats|events|logs|certificates|whoami|openapi\.json)$/;

export const maySee = ({ role, stacks }: Caller, stack: string): boolean =>
  role !== "deploy" || matchesStack(stacks, stack);

export const visible = <Item extends { stack: string }>(context: Context, items: Item[]): Item[] =>
  items.filter(({ stack }) => maySee(context.get("caller"), stack));

function forbidden({ name, role, stacks }: Caller): ProblemError {
  const limit = role === "read" ? "is read-only" : `is only for deploying ${stacks.join(", ")}`;
  return new ProblemError("forbidden", `The token ${name} ${limit}. Use another, or ask an admin for one.`);
}

export async function requireOwnService(store: Store, caller: Caller, name: string): Promise<void> {
  if (!maySee(caller, (await findService(store, name)).stack)) throw new RefusedError("no-such-service", { name });
}

async function isAllowed(store: Store, caller: Caller, { req }: Context): Promise<boolean> {
  if (caller.role === "admin") return true;
  const isReading = req.method === "GET" || req.method === "HEAD";
  if (caller.role === "read") return isReading && !notForReaders.test(req.path);
  if (isReading && forEveryToken.test(req.path))
    return (req.queries("stack") ?? []).every((one) => maySee(caller, one));
  if (volumeRoutes.test(req.path)) return true;
  const [, kind, name = ""] = /^\/v1\/(stacks|services)\/([^/]+)/.exec(req.path) ?? [];
  if (kind === "services") await requireOwnService(store, caller, name);
  return kind === "services" || (kind === "stacks" && maySee(caller, name));
}

export function requireAccess(store: Store): MiddlewareHandler {
  return async (context, next) => {
    const caller = context.get("caller");
    if (!(await isAllowed(store, caller, context))) throw forbidden(caller);
    await next();
  };
}

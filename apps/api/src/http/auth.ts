import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import type { Token } from "@baton/core";
import { findToken, type Store, StoreUnavailableError } from "@baton/store";
import type { Context, MiddlewareHandler } from "hono";
import type { Logger } from "pino";
import { FailedLogins } from "./failed-logins.ts";
import { ProblemError, problemResponse } from "./problem.ts";

/** The name under which `BATON_TOKEN` acts. */
export const BUILT_IN_NAME = "admin";
const UNGUESSABLE_LENGTH = 32;
const RECHECK_MS = 2000;

export interface Caller extends Pick<Token, "name" | "role" | "stacks" | "grants"> {
  isStillValid(): Promise<boolean>;
}

declare module "hono" {
  interface ContextVariableMap {
    caller: Caller;
  }
}

/** Digests have one length, so the comparison gives away neither a token's length nor its start. */
const digestOf = (token: string): Buffer => createHash("sha256").update(token).digest();

const addressOf = ({ env }: Context): string =>
  (env as { incoming: IncomingMessage }).incoming.socket.remoteAddress ?? "";

/** The caller is not authenticated yet, so the error must not reveal where Redis is. */
function hideRedis(error: unknown): never {
  if (!(error instanceof StoreUnavailableError)) throw error;
  throw new ProblemError(
    "not-ready",
    "Redis is not available, so the token cannot be checked. The API's log says why.",
  );
}

export function requireToken(store: Store, adminToken: string, log: Logger): MiddlewareHandler {
  const expected = digestOf(adminToken);
  const failures = new FailedLogins();
  const identify = async (given: string): Promise<Caller | undefined> => {
    if (timingSafeEqual(digestOf(given), expected)) {
      return { name: BUILT_IN_NAME, role: "admin", stacks: [], grants: [], isStillValid: () => Promise.resolve(true) };
    }
    const token = await findToken(store, given).catch(hideRedis);
    return token && { ...token, isStillValid: async () => (await findToken(store, given)) !== undefined };
  };

  return async (context, next) => {
    const given = /^Bearer +(\S+)$/i.exec(context.req.header("authorization") ?? "")?.[1];
    if (given === undefined) throw new ProblemError("unauthorized", "Send a token, as Authorization: Bearer TOKEN.");
    const caller = await identify(given);
    const address = addressOf(context);
    const seconds = failures.secondsBlocked(address);
    // Behind a proxy all clients share an address. A token too long to guess passes, so that none can lock the others out.
    if (seconds > 0 && !(caller && given.length >= UNGUESSABLE_LENGTH)) {
      const detail = `Too many wrong tokens came from this address. Check the token, and try again in ${seconds} s.`;
      return problemResponse(new ProblemError("too-many-attempts", detail), { "retry-after": `${seconds}` });
    }
    if (!caller) {
      if (failures.add(address)) log.warn({ address }, "too many wrong tokens");
      throw new ProblemError("unauthorized", "The token is wrong, revoked or expired.");
    }
    context.set("caller", caller);
    return next();
  };
}

/** For streams: aborts `controller` once the token is revoked or has expired. */
export function endWithToken(caller: Caller, controller: AbortController): void {
  const check = async (): Promise<void> => {
    if (!(await caller.isStillValid().catch(() => true))) controller.abort();
  };
  if (controller.signal.aborted) return;
  const timer = setInterval(() => void check(), RECHECK_MS);
  controller.signal.addEventListener("abort", () => clearInterval(timer));
}

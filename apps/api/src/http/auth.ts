import { createHash, timingSafeEqual } from "node:crypto";
import type { MiddlewareHandler } from "hono";
import { ProblemError } from "./problem.ts";

/** Digests have one length, so the comparison gives away neither a token's length nor its start. */
const digestOf = (token: string): Buffer => createHash("sha256").update(token).digest();

export function requireToken(token: string): MiddlewareHandler {
  const expected = digestOf(token);
  return async (context, next) => {
    const given = /^Bearer +(\S+)$/i.exec(context.req.header("authorization") ?? "")?.[1];
    if (given === undefined) throw new ProblemError("unauthorized", "Send a token, as Authorization: Bearer TOKEN.");
    if (!timingSafeEqual(digestOf(given), expected)) throw new ProblemError("unauthorized", "The token is wrong.");
    await next();
  };
}

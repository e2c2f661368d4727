// `deploy --expires`: a stack is removed some time after its last release has ended.
import type { ChangeRequest, Stack } from "../model/stack.ts";
import { advanceRemoval, beginRemoval } from "./removal.ts";
import type { StackPass } from "./stack-pass.ts";

/** Every deploy, update and rollback starts the time anew. Only a deploy can change or remove the duration. */
export function renewedExpiry({ stack, now }: StackPass, request?: ChangeRequest): Stack["expiry"] {
  const given = request?.kind === "deploy" ? request.expiresInSeconds : undefined;
  if (given === null) return undefined;
  const afterMs = given === undefined ? !stack?.removing && stack?.expiry?.afterMs : given * 1000;
  return afterMs ? { afterMs, at: now + afterMs } : undefined;
}

/** Removes the stack if its time is up. A change that waits may be the deploy that renews it. */
export function advanceExpiry(pass: StackPass): void {
  const { stack, newest } = pass;
  if (!stack?.expiry || stack.removing || newest?.endedAt === undefined) return;
  const at = Math.max(stack.expiry.at, newest.endedAt + stack.expiry.afterMs);
  if (at > stack.expiry.at) pass.stack = { ...stack, expiry: { ...stack.expiry, at } };
  if (pass.now < at || pass.input.changes.length > 0) return pass.wakeBy(at);
  pass.announce(`${pass.name} has expired.`);
  beginRemoval(pass);
  advanceRemoval(pass);
}

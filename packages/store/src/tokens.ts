import { createHash, randomBytes } from "node:crypto";
import { RefusedError, type Token } from "@baton/core";
import { tokens } from "./collections.ts";
import type { Store } from "./store.ts";

/** Lets secret scanners, and the API without Redis, tell such a token from other text. */
const PREFIX = "baton_";
const MAX_TOKENS = 1000;

/** A token is 256 random bits, so a slow hash would add nothing. */
const hashOf = (secret: string): string => createHash("sha256").update(secret).digest("hex");

/** Returns the token's text, which nothing can show again. */
export function createToken(
  store: Store,
  request: Omit<Token, "hash" | "createdAt">,
): Promise<{ token: Token; secret: string }> {
  const secret = PREFIX + randomBytes(32).toString("hex");
  return store.documents.transact(async (transaction) => {
    const all = await transaction.list(tokens);
    if (all.some(({ name }) => name === request.name)) throw new RefusedError("token-exists", { name: request.name });
    if (all.length >= MAX_TOKENS) throw new RefusedError("too-many-tokens", { limit: MAX_TOKENS });
    const token = { ...request, hash: hashOf(secret), createdAt: store.now() };
    transaction.put(tokens, token.name, token);
    return { token, secret };
  });
}

export async function revokeToken(store: Store, name: string): Promise<void> {
  await store.documents.transact(async (transaction) => {
    if (!(await transaction.get(tokens, name))) throw new RefusedError("no-such-token", { name });
    transaction.delete(tokens, name);
  });
}

export async function findToken(store: Store, secret: string): Promise<Token | undefined> {
  if (!secret.startsWith(PREFIX)) return undefined;
  const hash = hashOf(secret);
  const token = (await store.documents.list(tokens)).find((candidate) => candidate.hash === hash);
  return token && (token.expiresAt ?? Infinity) > store.now() ? token : undefined;
}

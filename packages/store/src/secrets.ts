import { RefusedError } from "@baton/core";
import { secrets } from "./collections.ts";
import type { Store } from "./store.ts";

/** Releases keep their own copy, so a new value reaches a stack at its next deploy and a rollback restores the old. */
export async function putSecret(
  store: Store,
  name: string,
  bytes: Buffer,
  { replace }: { replace: boolean },
): Promise<void> {
  await store.documents.transact(async (transaction) => {
    const existing = await transaction.get(secrets, name);
    if (existing && !replace) {
      if (store.vault.unseal(existing.sealed).equals(bytes)) return;
      throw new RefusedError("secret-exists", { name });
    }
    transaction.put(secrets, name, { name, sealed: store.vault.seal(bytes), createdAt: store.now() });
  });
}

export async function removeSecret(store: Store, name: string): Promise<void> {
  await store.documents.transact(async (transaction) => {
    if (!(await transaction.get(secrets, name))) throw new RefusedError("no-such-secret", { name });
    transaction.delete(secrets, name);
  });
}

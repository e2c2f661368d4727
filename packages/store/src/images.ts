import { type ImageNeed, imageNeedsOf, RefusedError, type RegistryCredential, type Stack } from "@baton/core";
import { releasesOf, services, stacks } from "./collections.ts";
import type { Store } from "./store.ts";

/** Cached by the stack's document, which is rewritten whenever its releases or targets change. */
const knownNeeds = new WeakMap<Stack, ImageNeed[]>();

/** The images that all stacks need. */
export async function readImageNeeds({ documents }: Store): Promise<ImageNeed[]> {
  const all = await documents.list(stacks);
  const changed = all.filter((stack) => !knownNeeds.has(stack));
  const allServices = changed.length > 0 ? await documents.list(services) : [];
  for (const stack of changed) {
    const own = allServices.filter((service) => service.stack === stack.name);
    knownNeeds.set(stack, imageNeedsOf(stack, await documents.list(releasesOf(stack.name)), own));
  }
  return all.flatMap((stack) => knownNeeds.get(stack) ?? []);
}

/** Replaces a stack's logins for these registries, and keeps its others. */
export async function renewLogins(
  store: Store,
  name: string,
  logins: Record<string, RegistryCredential>,
): Promise<void> {
  const sealed = store.vault.sealEach(logins);
  await store.documents.transact(async (transaction) => {
    const stack = await transaction.get(stacks, name);
    if (!stack) throw new RefusedError("no-such-stack", { name });
    transaction.put(stacks, name, { ...stack, credentials: { ...stack.credentials, ...sealed } });
  });
}

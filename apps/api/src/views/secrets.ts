// A release keeps its own copy of each secret, so a service can be behind the stored value.
import type * as model from "@baton/core";
import { contentsOf, isRebuiltFromLabels } from "@baton/core";
import { secrets, type Store, VaultError } from "@baton/store";
import type { Secret } from "../schemas/resources.ts";
import { byName, timeOf } from "./basics.ts";
import { storedServices } from "./service.ts";
import { storedTasks } from "./tasks.ts";

/** The name that a copy of the secret's present value has in a spec. Unset if it is removed or cannot be read here. */
async function presentBlob({ documents, vault }: Store, name: string): Promise<string | undefined> {
  const secret = await documents.get(secrets, name);
  try {
    return secret && vault.digest(vault.unseal(secret.sealed));
  } catch (error) {
    // `baton doctor` reports a wrong key.
    if (error instanceof VaultError) return undefined;
    throw error;
  }
}

type Holder = Pick<model.ServiceSpec, "template" | "ingress">;

const lacks = (holder: Holder, blob: string | undefined): boolean =>
  blob !== undefined && !contentsOf(holder).some((content) => "blob" in content && content.blob === blob);

/** The secrets of which a spec has another value than the stored one. */
export async function secretsBehind(store: Store, spec: model.ServiceSpec): Promise<string[]> {
  const names = spec.externalSecrets ?? [];
  const blobs = await Promise.all(names.map((name) => presentBlob(store, name)));
  return names.filter((_, i) => lacks(spec, blobs[i]));
}

export async function listSecrets(store: Store): Promise<Secret[]> {
  const [all, services] = await Promise.all([store.documents.list(secrets), storedServices(store)]);
  const views: Secret[] = [];
  for (const { name, createdAt } of all.toSorted(byName)) {
    const users = services.filter(({ target }) => target.spec.externalSecrets?.includes(name));
    const blob = users.length > 0 ? await presentBlob(store, name) : undefined;
    const behind: string[] = [];
    for (const user of users) {
      // Old tasks keep the old value until the rollout has replaced them.
      const tasks = (await storedTasks(store, user.name, false)).filter((task) => !isRebuiltFromLabels(task));
      if ([user.target.spec, ...tasks].some((holder) => lacks(holder, blob))) behind.push(user.name);
    }
    views.push({ name, createdAt: timeOf(createdAt), usedBy: users.map((user) => user.name), behind });
  }
  return views;
}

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

/** `secretFiles` tells the files apart where one secret now has the value that another had, as when keys are rotated. */
function isBehind(holder: Holder, { secretFiles }: model.ServiceSpec, name: string, blob: string | undefined): boolean {
  if (blob === undefined) return false;
  const isPresent = (content: model.Content): boolean => "blob" in content && content.blob === blob;
  const files = holder.template.files.filter(({ target }) => secretFiles?.[target] === name);
  return !contentsOf(holder).some(isPresent) || !files.every(({ content }) => isPresent(content));
}

/** The secrets of which a spec has another value than the stored one. */
export async function secretsBehind(store: Store, spec: model.ServiceSpec): Promise<string[]> {
  const names = spec.externalSecrets ?? [];
  const blobs = await Promise.all(names.map((name) => presentBlob(store, name)));
  return names.filter((name, i) => isBehind(spec, spec, name, blobs[i]));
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
      const { spec } = user.target;
      if ([spec, ...tasks].some((holder) => isBehind(holder, spec, name, blob))) behind.push(user.name);
    }
    views.push({ name, createdAt: timeOf(createdAt), usedBy: users.map((user) => user.name), behind });
  }
  return views;
}

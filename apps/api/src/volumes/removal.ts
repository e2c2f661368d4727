import { markOf, RefusedError, type VolumeOnNode } from "@baton/core";
import { openEngine } from "@baton/engine";
import { forgetVolume, removeConfirmed, type Store, VolumeError, withVolumeTools } from "@baton/store";
import { readVolumeFacts } from "./facts.ts";

const notRemoved = (name: string, cause: string): Error =>
  new RefusedError("volume-operation-failed", { problem: `${name} was not removed: ${cause}.` });

/** Removes one volume that `volume rm` has chosen, unless a deploy or an operation has taken it up since. */
export async function removeVolume(store: Store, { name, node, state, original }: VolumeOnNode): Promise<void> {
  let [confirmed, confirmedAt] = [node, store.now()];
  const confirm = async (): Promise<void> => {
    confirmedAt = store.now();
    const { volumes } = await readVolumeFacts(store, node);
    const current = volumes.find((one) => one.name === name && one.node.id === node.id);
    if (current?.state !== state || !current.found || current.operation)
      throw notRemoved(name, "it has changed meanwhile. See: baton volume ls");
    confirmed = current.node;
  };
  await withVolumeTools(store, node, openEngine, async (tools) => {
    // The name of such a copy has its operation's id, and is never used again.
    if (name !== original) return tools.removeVolume(name);
    await removeConfirmed(tools, name, confirm);
    await tools.markMoved(name, null, markOf(confirmed, name)?.at ?? confirmedAt);
  }).catch((error: unknown) => {
    throw error instanceof VolumeError ? notRemoved(name, error.message) : error;
  });
  await forgetVolume(store, confirmed, name, confirmedAt);
}

import { type Release, serviceName } from "@baton/core";
import { forgetEndedTasks, historyOf, replicaCountsOf, services, type Store, type Transaction } from "@baton/store";

/** Drops the tasks, logs and figures of a removed stack's services, so that a later stack of its name shows none of them. */
export async function forgetServices(
  store: Store,
  transaction: Transaction,
  stack: string,
  releases: Release[],
): Promise<void> {
  const released = releases
    .flatMap((release) => Object.keys(release.services))
    .map((short) => serviceName(stack, short));
  const all = new Set([...released, ...(await forgetEndedTasks(store, transaction, stack))]);
  // The full name of a pruned service may have gone to another stack.
  for (const taken of await store.documents.ids(services)) all.delete(taken);
  for (const name of all) {
    transaction.clear(historyOf(name));
    transaction.clear(replicaCountsOf(name));
  }
  // The figures go before the commit, since nothing would remove them if this process died after it.
  await store.traffic.forget([...all]);
}

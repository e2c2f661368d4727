import { randomUUID } from "node:crypto";
import { newlyEnded, noticeOf, type Release } from "@baton/core";
import { deliveries, releaseTallies, type Transaction } from "@baton/store";

/** Counts ended releases and queues their webhooks in the transaction that ends them, so a crash loses neither. */
export async function noteEndedReleases(
  transaction: Transaction,
  before: Release[],
  after: Release[],
  { notifies }: { notifies: boolean },
): Promise<void> {
  const all = newlyEnded(before, after);
  const last = all.at(-1);
  if (!last) return;
  const ended = { ...(await transaction.get(releaseTallies, last.stack))?.ended };
  for (const { state } of all) ended[state] = (ended[state] ?? 0) + 1;
  transaction.put(releaseTallies, last.stack, { ended, lastMs: last.endedAt - last.createdAt });
  if (!notifies) return;
  for (const release of all) {
    const id = `msg_${randomUUID()}`;
    transaction.put(deliveries, id, { id, notice: noticeOf(release), failures: 0, dueAt: release.endedAt });
  }
  transaction.wake({ kind: "webhook" });
}

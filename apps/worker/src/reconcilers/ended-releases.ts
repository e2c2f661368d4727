import { newlyEnded, noticeOf, type Release } from "@baton/core";
import { releaseTallies, type Transaction } from "@baton/store";
import { queueNotice } from "./webhook.ts";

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
  if (notifies) for (const release of all) queueNotice(transaction, noticeOf(release));
}

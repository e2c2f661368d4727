import { createHmac, randomUUID } from "node:crypto";
import type { Notice } from "@baton/core";
import { deliveries, type Delivery, type Store, type Transaction } from "@baton/store";
import type { Logger } from "pino";
import type { DueTime } from "../context.ts";
import type { WebhookSettings } from "../settings.ts";

const ANSWER_TIMEOUT_MS = 10_000;
const FIRST_RETRY_MS = 1000;
const LAST_RETRY_MS = 15 * 60_000;
const GIVE_UP_AFTER_MS = 24 * 3_600_000;

export interface Webhook extends WebhookSettings {
  log: Pick<Logger, "warn">;
}

/** Stores a notice in the transaction that records its event, so that a crash cannot lose it. */
export function queueNotice(transaction: Transaction, notice: Notice): void {
  const id = `msg_${randomUUID()}`;
  transaction.put(deliveries, id, { id, notice, failures: 0, dueAt: notice.at });
  transaction.wake({ kind: "webhook" });
}

/** Signed as the Standard Webhooks specification says. Returns what went wrong, in words that leave the URL out. */
async function post({ url, key }: Webhook, { id, notice }: Delivery): Promise<string | undefined> {
  const { type, at, text, data } = notice;
  const body = JSON.stringify({ type, timestamp: new Date(at).toISOString(), text, data });
  const seconds = `${Math.floor(Date.now() / 1000)}`;
  const signature = createHmac("sha256", key).update(`${id}.${seconds}.${body}`).digest("base64");
  const headers = {
    "content-type": "application/json",
    "webhook-id": id,
    "webhook-timestamp": seconds,
    "webhook-signature": `v1,${signature}`,
  };
  try {
    const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS);
    const response = await fetch(url, { method: "POST", headers, body, redirect: "manual", signal });
    await response.body?.cancel();
    return response.ok ? undefined : `HTTP ${response.status}`;
  } catch (error) {
    return (error as { cause?: { code?: string } }).cause?.code ?? "no answer";
  }
}

/** Sends the notice that has been due the longest. One item serves all stacks, so a slow receiver holds up no planner. */
export async function deliverNotice(store: Store, webhook: Webhook | undefined): Promise<DueTime> {
  const [next] = (await store.documents.list(deliveries)).toSorted((a, b) => a.dueAt - b.dueAt);
  if (!next || next.dueAt > store.now()) return next?.dueAt;
  const failure = webhook ? await post(webhook, next) : "this worker has no BATON_WEBHOOK_URL";

  const isOver = failure === undefined || store.now() - next.notice.at > GIVE_UP_AFTER_MS;
  if (failure !== undefined) {
    const { type, data } = next.notice;
    webhook?.log.warn(
      { type, ...("stack" in data && { stack: data.stack }) },
      `The webhook failed (${failure}), and is ${isOver ? "given up" : "tried again"}.`,
    );
  }
  await store.documents.transact(async (transaction) => {
    if (!(await transaction.get(deliveries, next.id))) return;
    const dueAt = store.now() + Math.min(FIRST_RETRY_MS * 2 ** next.failures, LAST_RETRY_MS);
    if (isOver) transaction.delete(deliveries, next.id);
    else transaction.put(deliveries, next.id, { ...next, failures: next.failures + 1, dueAt });
  });
  return store.now();
}

import { alertOf, certificateProblems, type Change, type DecidedChange, isSame } from "@baton/core";
import { certificateAlerts, listCertificates, retryOrder, type Store, type Transaction } from "@baton/store";
import { queueNotice } from "./webhook.ts";

export const CERTIFICATES_EVERY_MS = 30_000;

/** Sends the webhook once when a host's orders begin to fail, and once when a certificate nears its end. */
export async function alertOnCertificates(store: Store): Promise<void> {
  const served = await listCertificates(store);
  await store.documents.transact(async (transaction) => {
    const [at, alerts] = [store.now(), await transaction.list(certificateAlerts)];
    const known = new Map(alerts.map((alert) => [alert.host, alert]));
    for (const certificate of served) {
      const { host, stack, service, expiresAt } = certificate;
      const data = {
        stack,
        service,
        host,
        expiresAt: expiresAt === undefined ? undefined : new Date(expiresAt).toISOString(),
      };
      for (const { type, text, fix } of certificateProblems(certificate, at, known.get(host)))
        queueNotice(transaction, { type, at, text: `${text} ${fix}`, data });
      const alert = alertOf(certificate, at);
      if (!isSame(alert, known.get(host))) transaction.put(certificateAlerts, host, alert);
      known.delete(host);
    }
    for (const host of known.keys()) transaction.delete(certificateAlerts, host);
  });
}

/** People deploy again once they have mended DNS, so a deploy repeats failed orders even if it changes nothing. */
export async function retryFailedOrders(
  transaction: Transaction,
  changes: Change[],
  decided: DecidedChange,
): Promise<void> {
  const request = changes.find(({ id }) => id === decided.id)?.request;
  if (request?.kind !== "deploy" || decided.decision.outcome === "refused" || decided.decision.plan) return;
  const routes = Object.values(request.spec.services).flatMap(({ ingress }) => ingress.routes);
  for (const host of new Set(routes.flatMap((route) => (route.tls === "auto" && route.host) || [])))
    await retryOrder(transaction, host);
}

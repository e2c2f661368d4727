import { type CertificateAlert, type Content, RefusedError, type ServedCertificate } from "@baton/core";
import { certificates, retryOrder, validityOf } from "./certificates.ts";
import { routes } from "./collections.ts";
import { StoreUnavailableError } from "./connection.ts";
import type { Collection } from "./listing.ts";
import type { Store } from "./store.ts";

type Validity = Pick<ServedCertificate, "startsAt" | "expiresAt">;

/** By host. */
export const certificateAlerts: Collection<CertificateAlert> = { name: "certificate-alerts" };

/** Empty for one that cannot be read, which the edge reports. */
async function ownValidity(store: Store, stack: string, content: Content): Promise<Validity> {
  try {
    return validityOf(await store.vault.read(stack, content));
  } catch (error) {
    if (error instanceof StoreUnavailableError) throw error;
    return {};
  }
}

/** One for each host that a route serves with a certificate that is not self-signed. `*` is any host. */
export async function listCertificates(store: Store): Promise<ServedCertificate[]> {
  const ordered = await store.documents.listVersioned(certificates);
  const found = new Map<string, ServedCertificate>();
  for (const { stack, service, routes: own } of await store.documents.list(routes)) {
    for (const { host = "*", tls } of own) {
      const owner = { host, stack, service };
      if (typeof tls === "object") {
        found.set(host, { ...owner, source: "own", ...(await ownValidity(store, stack, tls.certificate)) });
      } else if (tls === "auto" && !host.includes("*") && !found.has(host)) {
        const { issued, failure } = ordered.documents.get(host) ?? {};
        const validity = issued && { ...validityOf(issued.chain), renewAt: issued.renewAt };
        found.set(host, { ...owner, source: "auto", ...validity, failure });
      }
    }
  }
  return [...found.values()];
}

export async function retryCertificate(store: Store, stack: string, host: string): Promise<void> {
  const own = (await store.documents.list(routes)).flatMap((entry) => (entry.stack === stack ? entry.routes : []));
  if (!own.some((route) => route.host === host && route.tls === "auto"))
    throw new RefusedError("no-such-certificate", { name: host });
  await store.documents.transact((transaction) => retryOrder(transaction, host));
}

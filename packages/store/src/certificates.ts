import { X509Certificate } from "node:crypto";
import type { Documents } from "./documents.ts";
import type { Collection } from "./listing.ts";
import type { Transaction } from "./transaction.ts";
import type { Vault } from "./vault.ts";

/** If an order is not finished after this long, its edge is assumed dead and another may order. */
export const ORDER_LEASE_MS = 120_000;
/** Let's Encrypt allows five failures an hour for one name. These delays give four tries in the first hour. */
const FIRST_RETRY_MS = 60_000;
const RETRY_GROWTH = 5;
const LAST_RETRY_MS = 6 * 3_600_000;
/** For an authority that gives no advice on renewal, or does not say when to ask again. */
export const ADVICE_EVERY_MS = 6 * 3_600_000;

export interface IssuedCertificate {
  chain: string;
  sealedKey: string;
  /** The authority that issued it. */
  directory: string;
  renewAt: number;
  expiresAt: number;
  /** What the authority last said of when to renew it (ARI, RFC 9773), and when to ask again. */
  advice?: { askAt: number; start?: number; end?: number };
}

export interface HostCertificate {
  host: string;
  issued?: IssuedCertificate;
  order?: { owner: string; until: number; challenge?: { token: string; answer: string } };
  /** `notBefore` is from the authority's Retry-After. Nothing is ordered earlier, even on request. */
  failure?: { count: number; message: string; retryAt: number; notBefore?: number };
}

/** The one registration that all edges use with an authority. */
export interface Account {
  url: string;
  key: Buffer;
}

/** By host. */
export const certificates: Collection<HostCertificate> = { name: "certificates", cached: true };
/** By the authority's directory. */
const accounts: Collection<{ url: string; sealedKey: string }> = { name: "acme-accounts" };

/** That of the first certificate of a chain. */
export function validityOf(pem: Buffer | string): { startsAt: number; expiresAt: number } {
  const { validFrom, validTo } = new X509Certificate(pem);
  return { startsAt: Date.parse(validFrom), expiresAt: Date.parse(validTo) };
}

export function needsOrder(record: HostCertificate | undefined, directory: string, now: number): boolean {
  const { issued, order, failure } = record ?? {};
  if ((order && order.until > now) || (failure && failure.retryAt > now)) return false;
  return !issued || issued.renewAt <= now || issued.directory !== directory;
}

export const needsRenewalCheck = (record: HostCertificate | undefined, directory: string, now: number): boolean =>
  record?.issued?.directory === directory && (record.issued.advice?.askAt ?? 0) <= now;

/** Ends the wait after a failed order, as far as the authority allows. */
export async function retryOrder(transaction: Transaction, host: string): Promise<void> {
  const record = await transaction.get(certificates, host);
  if (!record?.failure) return;
  transaction.put(certificates, host, {
    ...record,
    failure: { ...record.failure, retryAt: record.failure.notBefore ?? 0 },
  });
}

/** The certificates that edges get by ACME. One edge at a time orders for a host, and any answers its challenge. */
export class Certificates {
  readonly #documents: Documents;
  readonly #vault: Vault;
  readonly #now: () => number;

  constructor(documents: Documents, vault: Vault, now: () => number) {
    this.#documents = documents;
    this.#vault = vault;
    this.#now = now;
  }

  async list(): Promise<ReadonlyMap<string, HostCertificate>> {
    return (await this.#documents.listVersioned(certificates)).documents;
  }

  async account(directory: string): Promise<Account | undefined> {
    const stored = await this.#documents.get(accounts, directory);
    return stored && { url: stored.url, key: this.#vault.unseal(stored.sealedKey) };
  }

  /** `undefined` deletes the account, so that the next order registers again. */
  setAccount(directory: string, account: Account | undefined): Promise<void> {
    return this.#documents.transact((transaction) => {
      if (account) transaction.put(accounts, directory, { url: account.url, sealedKey: this.#vault.seal(account.key) });
      else transaction.delete(accounts, directory);
    });
  }

  /** Takes the lease to order for a host. Returns false if no order is due, or another edge has the lease. */
  acquire(host: string, directory: string, owner: string): Promise<boolean> {
    return this.#documents.transact(async (transaction) => {
      const record = await transaction.get(certificates, host);
      const now = this.#now();
      if (!needsOrder(record, directory, now)) return false;
      transaction.put(certificates, host, { ...record, host, order: { owner, until: now + ORDER_LEASE_MS } });
      return true;
    });
  }

  offerChallenge(host: string, owner: string, challenge: { token: string; answer: string }): Promise<void> {
    return this.#whileOwner(host, owner, (record) => ({ ...record, order: { ...record.order!, challenge } }));
  }

  /** Stores the certificate even if the lease has passed to another edge, since authorities limit how many they issue. */
  complete(host: string, issued: Omit<IssuedCertificate, "sealedKey">, key: Buffer): Promise<void> {
    const record = { host, issued: { ...issued, sealedKey: this.#vault.seal(key) } };
    return this.#documents.transact((transaction) => transaction.put(certificates, host, record));
  }

  fail(host: string, owner: string, message: string, notBefore?: number): Promise<void> {
    return this.#whileOwner(host, owner, ({ issued, failure }) => {
      const count = (failure?.count ?? 0) + 1;
      const delay = Math.min(FIRST_RETRY_MS * RETRY_GROWTH ** (count - 1), LAST_RETRY_MS);
      const retryAt = Math.max(this.#now() + delay, notBefore ?? 0);
      return { host, issued, failure: { count, message, retryAt, notBefore } };
    });
  }

  /** Makes this edge the one that asks for advice on renewal. Returns the certificate, unless another edge was first. */
  beginRenewalCheck(host: string, directory: string): Promise<IssuedCertificate | undefined> {
    return this.#documents.transact(async (transaction) => {
      const record = await transaction.get(certificates, host);
      if (!record?.issued || !needsRenewalCheck(record, directory, this.#now())) return undefined;
      const advice = { ...record.issued.advice, askAt: this.#now() + ADVICE_EVERY_MS };
      transaction.put(certificates, host, { ...record, issued: { ...record.issued, advice } });
      return record.issued;
    });
  }

  /** Changes nothing if the host has another certificate by now. */
  reschedule(host: string, { chain, renewAt, advice }: IssuedCertificate): Promise<void> {
    return this.#documents.transact(async (transaction) => {
      const record = await transaction.get(certificates, host);
      if (record?.issued?.chain !== chain) return;
      transaction.put(certificates, host, { ...record, issued: { ...record.issued, renewAt, advice } });
    });
  }

  /** Lets another edge order at once. */
  release(host: string, owner: string): Promise<void> {
    return this.#whileOwner(host, owner, (record) => ({ ...record, order: undefined }));
  }

  #whileOwner(host: string, owner: string, change: (record: HostCertificate) => HostCertificate): Promise<void> {
    return this.#documents.transact(async (transaction) => {
      const record = await transaction.get(certificates, host);
      if (record?.order?.owner === owner) transaction.put(certificates, host, change(record));
    });
  }
}

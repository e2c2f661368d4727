import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import {
  ADVICE_EVERY_MS,
  type EdgeStore,
  type HostCertificate,
  type IssuedCertificate,
  needsOrder,
  needsRenewalCheck,
  ORDER_LEASE_MS,
  StoreUnavailableError,
  validityOf,
} from "@baton/store/edge";
import type { EdgeSettings, Log } from "../settings.ts";
import { contextOf, type Keyring } from "./keyring.ts";
import { RetryLaterError } from "./retry-after.ts";

const POLL_MS = 1000;
/** Time for every edge to learn of a new host, since the authority may ask any of them. */
const SETTLE_MS = 1000;
const MAX_ORDERS = 4;
const ORDER_MS = ORDER_LEASE_MS - 10_000;
const SAVE_ATTEMPTS = 60;

type Records = ReadonlyMap<string, HostCertificate> | undefined;

export type CertificateStore = Pick<EdgeStore, "certificates" | "vault" | "now">;

interface Hooks {
  /** Whether the port on which the authority asks for its challenge is open. */
  canAnswer(): boolean;
  onCertificate: (() => void) | undefined;
}

/** Loads the certificates of `tls: auto` hosts into the keyring, and orders those that are missing or due. */
export class AutoCertificates {
  /** By host. */
  readonly loaded = new Map<string, IssuedCertificate>();
  readonly #owner = randomUUID();
  readonly #store: CertificateStore;
  readonly #keyring: Keyring;
  readonly #settings: EdgeSettings["acme"];
  readonly #log: Log;
  readonly #hooks: Hooks;
  readonly #timer = setInterval(() => void this.refresh(), POLL_MS).unref();
  readonly #ordering = new Set<string>();
  #isAskingForAdvice = false;
  /** Maps each host to when it was first seen. */
  #hosts = new Map<string, number>();
  #lastRead: Promise<Records> = Promise.resolve(undefined);
  #nextRead: Promise<Records> | undefined;

  constructor(store: CertificateStore, keyring: Keyring, settings: EdgeSettings["acme"], log: Log, hooks: Hooks) {
    this.#store = store;
    this.#keyring = keyring;
    this.#settings = settings;
    this.#log = log;
    this.#hooks = hooks;
  }

  /** Resolves when the stored certificates of any new hosts are loaded. */
  async want(hosts: string[]): Promise<void> {
    const hasNew = hosts.some((host) => !this.#hosts.has(host));
    this.#hosts = new Map(hosts.map((host) => [host, this.#hosts.get(host) ?? performance.now()]));
    for (const host of this.loaded.keys()) {
      if (this.#hosts.has(host)) continue;
      this.loaded.delete(host);
      this.#keyring.issued.delete(host);
    }
    if (hasNew) await this.refresh();
  }

  challengeAnswer(host: string, token: string): Promise<string | undefined> | undefined {
    if (!this.#hosts.has(host)) return undefined;
    return this.#read().then((records) => {
      const challenge = records?.get(host)?.order?.challenge;
      return challenge?.token === token ? challenge.answer : undefined;
    });
  }

  async refresh(): Promise<void> {
    if (this.#hosts.size === 0) return;
    const records = await this.#read();
    if (!records) return;
    for (const [host, since] of this.#hosts) {
      const record = records.get(host);
      if (record?.issued) this.load(host, record.issued);
      const mayOrder = this.#ordering.size < MAX_ORDERS && !this.#ordering.has(host) && this.#hooks.canAnswer();
      const isSettled = performance.now() - since >= SETTLE_MS;
      if (mayOrder && isSettled && needsOrder(record, this.#settings.directory, this.#store.now()))
        void this.#renew(host, record?.issued);
      else if (!this.#isAskingForAdvice && needsRenewalCheck(record, this.#settings.directory, this.#store.now()))
        void this.#askForAdvice(host);
    }
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    this.#hosts.clear();
    await Promise.allSettled([...this.#ordering].map((host) => this.#store.certificates.release(host, this.#owner)));
  }

  /** Anyone can request a challenge URL, so concurrent callers share one read, which limits the load on Redis. */
  #read(): Promise<Records> {
    return (this.#nextRead ??= this.#lastRead.then(() => {
      this.#nextRead = undefined;
      return (this.#lastRead = this.#store.certificates.list().catch(() => undefined));
    }));
  }

  load(host: string, issued: IssuedCertificate): void {
    if (this.loaded.get(host)?.chain === issued.chain) return;
    this.loaded.set(host, issued);
    this.#hooks.onCertificate?.();
    try {
      const key = this.#store.vault.unseal(issued.sealedKey);
      this.#keyring.issued.set(host, contextOf({ cert: issued.chain, key }));
    } catch (error) {
      this.#log.error(`The certificate for ${host} cannot be used. ${(error as Error).message}`);
    }
  }

  async #askForAdvice(host: string): Promise<void> {
    const { certificates } = this.#store;
    this.#isAskingForAdvice = true;
    try {
      const issued = await certificates.beginRenewalCheck(host, this.#settings.directory);
      if (!issued) return;
      const { withRenewalAdvice } = await import("./renewal-advice.ts");
      const advised = await withRenewalAdvice(issued, this.#store.now());
      if (advised) await certificates.reschedule(host, advised);
    } catch (error) {
      if (error instanceof StoreUnavailableError) return;
      this.#log.warn(`The authority gave no advice on when to renew ${host}, so the planned time stays.`);
    } finally {
      this.#isAskingForAdvice = false;
    }
  }

  async #renew(host: string, previous: IssuedCertificate | undefined): Promise<void> {
    const { certificates } = this.#store;
    this.#ordering.add(host);
    try {
      if (await certificates.acquire(host, this.#settings.directory, this.#owner)) await this.#order(host, previous);
    } catch (error) {
      if (error instanceof StoreUnavailableError) return;
      const { message } = error as Error;
      this.#log.error(
        `No certificate for ${host} (${message}). Check that the name leads to an edge and that port 80 is open to the internet. The order will be repeated, or run: baton certificate retry ${host}`,
      );
      const notBefore = error instanceof RetryLaterError ? this.#store.now() + error.waitMs : undefined;
      await certificates.fail(host, this.#owner, message, notBefore).catch(() => {});
    } finally {
      this.#ordering.delete(host);
    }
  }

  async #order(host: string, previous: IssuedCertificate | undefined): Promise<void> {
    const { orderCertificate } = await import("./acme-order.ts");
    const ordered = await Promise.race([
      orderCertificate(host, this.#owner, this.#settings, this.#store.certificates, previous),
      sleep(ORDER_MS, undefined, { ref: false }),
    ]);
    if (!ordered) throw new Error("the authority did not finish in time");
    const { chain, key } = ordered;
    const { startsAt, expiresAt } = validityOf(chain);
    const renewAt = expiresAt - (expiresAt - startsAt) / 3;
    // An authority that advised every certificate to be renewed at once would otherwise be ordered from without end.
    const advice = previous && { askAt: this.#store.now() + ADVICE_EVERY_MS };
    const issued = { chain, directory: this.#settings.directory, renewAt, expiresAt, advice };
    for (let attempt = 1; ; attempt++) {
      try {
        await this.#store.certificates.complete(host, issued, key);
        break;
      } catch (error) {
        if (attempt === SAVE_ATTEMPTS) throw error;
        await sleep(POLL_MS, undefined, { ref: false });
      }
    }
    this.#log.info(`Got a certificate for ${host}, valid until ${new Date(expiresAt).toUTCString()}.`);
    await this.refresh();
  }
}

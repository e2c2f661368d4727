// The part of the store that an edge uses. It does not load BullMQ.
import type { TrafficCounts } from "@baton/core";
import { Certificates } from "./certificates.ts";
import { Connection } from "./connection.ts";
import { Documents } from "./documents.ts";
import { RouteFeed, type RouteFollower } from "./route-feed.ts";
import type { Log, StoreSettings } from "./settings.ts";
import { TrafficFeed } from "./traffic.ts";
import { Vault } from "./vault.ts";

export {
  type Account,
  ADVICE_EVERY_MS,
  type Certificates,
  type HostCertificate,
  type IssuedCertificate,
  needsOrder,
  needsRenewalCheck,
  ORDER_LEASE_MS,
  validityOf,
} from "./certificates.ts";
export { StoreUnavailableError } from "./connection.ts";
export type { Documents } from "./documents.ts";
export type { Collection } from "./listing.ts";
export { hostId } from "./host-id.ts";
export type { RouteFeed, RouteFollower } from "./route-feed.ts";
export type { RouteTable } from "@baton/core";
export type { StoreSettings } from "./settings.ts";
export { type Vault, VaultError } from "./vault.ts";

export class EdgeStore {
  readonly documents: Documents;
  readonly vault: Vault;
  readonly certificates: Certificates;
  readonly #connection: Connection;
  readonly #log: Log;

  constructor(settings: StoreSettings, log: Log) {
    this.#connection = new Connection(settings.redisUrl, log, settings.dataDir);
    this.#log = log;
    this.documents = new Documents(this.#connection);
    this.vault = new Vault(settings, this.documents);
    this.certificates = new Certificates(this.documents, this.vault, () => this.now());
  }

  now(): number {
    return this.#connection.now();
  }

  followRoutes(follower: RouteFollower): RouteFeed {
    return new RouteFeed(this.#connection, follower, this.#log);
  }

  feedTraffic(take: () => Map<string, TrafficCounts>): TrafficFeed {
    return new TrafficFeed(this.#connection, take);
  }

  close(): void {
    this.#connection.close();
  }
}

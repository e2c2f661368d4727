import { Connection } from "./connection.ts";
import { Documents } from "./documents.ts";
import { Journals } from "./journal.ts";
import { Presence } from "./presence.ts";
import { Queues } from "./queues.ts";
import { Relay } from "./relay.ts";
import { DueTimes } from "./due-times.ts";
import type { Log, StoreSettings } from "./settings.ts";
import { StepFigures } from "./step-figures.ts";
import { TrafficFigures } from "./traffic.ts";
import { Vault } from "./vault.ts";

/** Everything in Redis. It connects in the background; until then calls throw `StoreUnavailableError`. */
export class Store {
  readonly connection: Connection;
  readonly documents: Documents;
  readonly journals: Journals;
  readonly presence: Presence;
  readonly queues: Queues;
  readonly relay: Relay;
  readonly dueTimes: DueTimes;
  readonly stepFigures: StepFigures;
  readonly traffic: TrafficFigures;
  readonly vault: Vault;

  constructor(settings: StoreSettings, log: Log) {
    this.connection = new Connection(settings.redisUrl, log, settings.dataDir);
    this.queues = new Queues(this.connection);
    this.documents = new Documents(this.connection, (wakes) => this.queues.enqueue(wakes));
    this.journals = new Journals(this.connection);
    this.presence = new Presence(this.connection);
    this.relay = new Relay(this.connection);
    this.dueTimes = new DueTimes(this.connection);
    this.stepFigures = new StepFigures(this.connection);
    this.traffic = new TrafficFigures(this.connection);
    this.vault = new Vault(settings, this.documents);
  }

  now(): number {
    return this.connection.now();
  }

  close(): void {
    this.relay.close();
    this.connection.close();
  }
}

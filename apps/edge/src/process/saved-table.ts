// The edge's last table on disk, so that it can start while Redis is away.
import { readFileSync } from "node:fs";
import { rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { ServiceRoutes } from "@baton/core";
import type { IssuedCertificate, RouteTable, Vault } from "@baton/store/edge";
import { systemReason } from "@baton/store/system-errors";
import type { Log } from "../settings.ts";

/** A rollout changes the table many times a second, and each write costs the process that carries the traffic. */
const PAUSE_MS = 250;

/** What a table needs from Redis before it can be served. */
export interface Credentials {
  secrets: ReadonlyMap<string, Buffer>;
  /** By host. */
  certificates: ReadonlyMap<string, IssuedCertificate>;
}

export interface Snapshot extends Credentials {
  table: RouteTable;
}

/** The stored format. Secrets and keys are encrypted as in Redis. */
interface Saved {
  services: ServiceRoutes[];
  secrets: Record<string, string>;
  certificates: Record<string, IssuedCertificate>;
}

/** The file exists only while the table has a service. */
export const savedTablePath = (dataDir: string): string => join(dataDir, "edge-table.json");

export const tableOf = (services: ServiceRoutes[]): RouteTable =>
  new Map(services.map((entry) => [entry.service, entry]));

export class SavedTable {
  readonly #path: string;
  readonly #vault: Vault;
  readonly #log: Log;
  #next: Snapshot | undefined;
  #writing: Promise<void> | undefined;
  #hasWarned = false;

  constructor(dataDir: string, vault: Vault, log: Log) {
    this.#path = savedTablePath(dataDir);
    this.#vault = vault;
    this.#log = log;
  }

  read(): Snapshot | undefined {
    try {
      const { services, secrets, certificates } = JSON.parse(readFileSync(this.#path, "utf8")) as Saved;
      return {
        table: tableOf(services),
        secrets: new Map(Object.entries(secrets).map(([key, sealed]) => [key, this.#vault.unseal(sealed)])),
        certificates: new Map(Object.entries(certificates)),
      };
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ENOENT")
        this.#log.warn(`${this.#path} cannot be used, so the edge waits for Redis and then writes it again.`);
      return undefined;
    }
  }

  save(snapshot: Snapshot): void {
    this.#next = snapshot;
    this.#writing ??= this.#writeUntilCurrent();
  }

  async close(): Promise<void> {
    await this.#writing;
  }

  async #writeUntilCurrent(): Promise<void> {
    for (let snapshot; (snapshot = this.#next); await sleep(PAUSE_MS)) {
      this.#next = undefined;
      await this.#write(snapshot);
    }
    this.#writing = undefined;
  }

  async #write({ table, secrets, certificates }: Snapshot): Promise<void> {
    const draft = `${this.#path}.${process.pid}`;
    try {
      if (table.size === 0) return await rm(this.#path, { force: true });
      const saved: Saved = {
        services: [...table.values()],
        secrets: Object.fromEntries([...secrets].map(([key, bytes]) => [key, this.#vault.seal(bytes)])),
        certificates: Object.fromEntries(certificates),
      };
      await writeFile(draft, JSON.stringify(saved), { mode: 0o600 });
      await rename(draft, this.#path);
      this.#hasWarned = false;
    } catch (error) {
      await rm(draft, { force: true }).catch(() => {});
      const cause = `${this.#path} cannot be written (${systemReason((error as NodeJS.ErrnoException).code)})`;
      if (!this.#hasWarned)
        this.#log.warn(`${cause}, so a restart without Redis would serve older routes. Check the disk.`);
      this.#hasWarned = true;
    }
  }
}

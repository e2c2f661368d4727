import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import type { EdgeReport, ServiceRoutes } from "@baton/core";
import { mergeTables, type RouteTable, withSavedSettings } from "@baton/core/edge";
import { routes } from "./collections.ts";
import { type Connection, StoreUnavailableError } from "./connection.ts";
import { applyDelta, type Delta, deltaFunction, type Listing } from "./listing.ts";
import { hostId } from "./host-id.ts";
import { channels, keys } from "./keys.ts";
import { HEARTBEAT_MS, upSinceFunction, type StoredReport } from "./presence.ts";
import { script } from "./script.ts";
import type { Log } from "./settings.ts";

/** Edges are asked about a node well before it would count as lost. */
const UNREACHED_AFTER_MS = 5000;

export interface RouteFollower {
  /** The table of the edge process that this one replaces. It is kept if the store has lost writes. */
  inherited?: RouteTable | undefined;
  /** The table that the edge had on disk at its start. Its routes' settings are kept if the store has lost writes. */
  saved?: RouteTable | undefined;
  /** The table to serve by if Redis has not answered by the first heartbeat. It then counts as inherited. */
  withoutRedis?: RouteTable | undefined;
  /** Once it returns, no new request may go to a task outside the table. Unchanged entries keep their identity. */
  apply(table: RouteTable, withoutRedis: boolean): Promise<void> | void;
  report(): EdgeReport;
  /** Asks the edge to try nodes that no worker can reach. */
  probe(nodeIds: string[]): void;
}

interface Sync {
  id: string;
  report: string;
  reached: string[];
  /** Asks which nodes no worker reaches. Only heartbeats do, since a rollout brings many syncs a second. */
  wantsUnreached: boolean;
  epoch?: string;
  since: number;
}

/** Guarantee 2: one script renews the lease and reads the table, so drains wait for every edge that has a table. */
const syncScript = script<Sync, [Delta, string[]]>(`${upSinceFunction} ${deltaFunction}
  upSince('pulse')
  redis.call('ZADD', '${keys.edgeLeases}', whole(now), input.id)
  if redis.call('HGET', '${keys.edgeReports}', input.id) ~= input.report then
    redis.call('HSET', '${keys.edgeReports}', input.id, input.report)
    redis.call('PUBLISH', '${channels.edgeReported}', input.id)
  end
  for _, node in ipairs(input.reached) do redis.call('HSET', '${keys.reachedByEdge}', node, whole(now)) end
  local unreached, lastSeen = {}, input.wantsUnreached and redis.call('HGETALL', '${keys.reachedByWorker}') or {}
  for i = 1, #lastSeen, 2 do
    if now - lastSeen[i + 1] > ${UNREACHED_AFTER_MS} then unreached[#unreached + 1] = lastSeen[i] end
  end
  return { delta('${routes.name}', input.epoch == epoch and input.since or 0), unreached }`);

export class RouteFeed {
  readonly #id = `${hostname()}-${process.pid}-${randomBytes(2).toString("hex")}`;
  readonly #connection: Connection;
  readonly #follower: RouteFollower;
  readonly #log: Log;
  readonly #heartbeat: NodeJS.Timeout;
  #applied: Listing<ServiceRoutes> | undefined;
  #table: RouteTable | undefined;
  #withoutRedis: RouteTable | undefined;
  #syncing: Promise<void> | undefined;
  #again = false;
  #readInFull = false;
  #isOverdue = false;
  #closed = false;
  #askedForUnreachedAt = -Infinity;

  constructor(connection: Connection, follower: RouteFollower, log: Log) {
    this.#connection = connection;
    this.#follower = follower;
    this.#table = follower.inherited;
    this.#withoutRedis = follower.withoutRedis;
    this.#log = log;
    connection.subscribe(channels.changed, (name) => name === routes.name && this.nudge());
    connection.onReady(() => this.nudge());
    this.#heartbeat = setInterval(() => {
      this.#isOverdue = true;
      this.nudge();
    }, HEARTBEAT_MS);
    this.nudge();
  }

  /** Reports, and looks for a new table, as soon as possible. */
  nudge(): void {
    this.#again = true;
    this.#syncing ??= this.#syncUntilCurrent().finally(() => {
      this.#syncing = undefined;
      if (this.#again && !this.#closed) this.nudge();
    });
  }

  /** Gives up the lease: call it only when nothing is in flight any more. */
  async close(): Promise<void> {
    this.#closed = true;
    clearInterval(this.#heartbeat);
    await this.#syncing;
    await this.#connection
      .call((redis) =>
        redis
          .multi()
          .zrem(keys.edgeLeases, this.#id)
          .hdel(keys.edgeReports, this.#id)
          .publish(channels.edgeReported, this.#id)
          .exec(),
      )
      .catch(() => {});
  }

  async #syncUntilCurrent(): Promise<void> {
    while (this.#again && !this.#closed) {
      this.#again = false;
      const report = (error: Error): void => {
        if (!(error instanceof StoreUnavailableError))
          this.#log.error(`The route table was not applied: ${error.message}`);
      };
      await this.#sync().catch(report);
      if (this.#isOverdue && this.#withoutRedis) await this.#serveWithoutRedis(this.#withoutRedis).catch(report);
    }
  }

  async #serveWithoutRedis(table: RouteTable): Promise<void> {
    await this.#apply(table, true);
    this.#log.warn("Redis does not answer, so the edge serves its last routes until it does.");
  }

  async #apply(table: RouteTable, withoutRedis = false): Promise<void> {
    await this.#follower.apply(table, withoutRedis);
    this.#table = table;
    this.#withoutRedis = undefined;
  }

  async #sync(): Promise<void> {
    if (!this.#connection.ready) return;
    const { reached, ...rest } = this.#follower.report();
    const applied = this.#applied;
    const report: StoredReport = {
      id: this.#id,
      host: hostId(),
      epoch: applied?.epoch,
      applied: applied?.version ?? 0,
      ...rest,
    };
    const known = this.#readInFull ? undefined : applied;
    const wantsUnreached = performance.now() - this.#askedForUnreachedAt >= HEARTBEAT_MS / 2;
    if (wantsUnreached) this.#askedForUnreachedAt = performance.now();
    const request = {
      id: this.#id,
      report: JSON.stringify(report),
      reached,
      wantsUnreached,
      epoch: known?.epoch,
      since: known?.version ?? 0,
    };
    const { output, position, generation } = await this.#connection.run(syncScript, request);
    const [delta, unreached] = output;
    if (unreached.length > 0) this.#follower.probe(unreached);

    const listing = applyDelta(known, position.epoch, delta);
    if (listing === applied && listing) return;
    if (!listing && !known) throw new Error("The routes in Redis do not match their index.");
    this.#readInFull = !listing;
    if (listing) {
      await this.#connection.replicate(position);
      const documents = this.#keepingIdentity(listing.documents);
      const stored = withSavedSettings(documents, this.#follower.saved, generation);
      await this.#apply(mergeTables(this.#table ?? new Map(), stored, generation, !this.#table));
      this.#applied = { ...listing, documents };
    }
    this.#again = true;
  }

  /** The edge finds changed entries with `===`, so an entry that was read again unchanged keeps its old object. */
  #keepingIdentity(stored: RouteTable): RouteTable {
    return new Map(
      [...stored].map(([service, entry]) => {
        const old = this.#table?.get(service);
        return [service, old && (old === entry || JSON.stringify(old) === JSON.stringify(entry)) ? old : entry];
      }),
    );
  }
}

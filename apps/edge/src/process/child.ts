import { setTimeout as sleep } from "node:timers/promises";
import { EdgeStore, hostId, type RouteFeed, type RouteTable, type StoreSettings } from "@baton/store/edge";

import { Proxy } from "../proxy.ts";
import type { EdgeSettings, Log } from "../settings.ts";
import { internalsWork } from "../start-up-check.ts";
import { BorrowedSockets, tellParent } from "./borrowed-sockets.ts";
import type { SocketHandle, ToChild } from "./messages.ts";
import { SavedTable, tableOf } from "./saved-table.ts";

interface ShutdownTimeouts {
  /** For a connection between requests. */
  idleMs: number;
  totalMs: number;
  /** Connections between services get no deadline, since their clients seldom expect to lose one. */
  keepsCalls?: boolean;
}

const WHEN_STOPPED: ShutdownTimeouts = { idleMs: 500, totalMs: 30_000 };
/** The new children serve new connections, so the old ones can take their time. */
const WHEN_REPLACED: ShutdownTimeouts = { idleMs: 5000, totalMs: 3_600_000, keepsCalls: true };

/** One process that carries traffic. It has its own lease, so drains wait for it even after it was replaced. */
export async function startChild(
  storeSettings: StoreSettings,
  settings: EdgeSettings,
  log: Log,
): Promise<{ stop(): Promise<void> }> {
  const useLlhttp = settings.http1 === "llhttp" && (await internalsWork());
  if (settings.http1 === "llhttp" && !useLlhttp)
    log.warn(
      `Node ${process.version} failed its check of the internals that the edge uses, so the slower node:http serves.`,
    );
  const store = new EdgeStore(storeSettings, log);
  const sockets = new BorrowedSockets();
  let feed: RouteFeed | undefined;
  let last: RouteTable | undefined;
  let closed: Promise<void> | undefined;
  const reportNow = (): void => feed?.nudge();
  const savedTable = new SavedTable(storeSettings.dataDir, store.vault, log);
  const saved = savedTable.read();
  const save = (): void => last && savedTable.save({ table: last, ...proxy.credentials() });
  const proxy = new Proxy({
    settings,
    store,
    sockets,
    hostId: hostId(),
    log,
    useLlhttp,
    reportNow,
    credentials: saved,
    onCertificate: save,
  });
  const trafficFeed = store.feedTraffic(() => proxy.takeCounts());

  const apply = async (table: RouteTable, withoutRedis: boolean): Promise<void> => {
    await proxy.apply(table, withoutRedis);
    if (!last) void proxy.listening().then(() => tellParent({ kind: "serving" }));
    const changed = [...table.values()].filter((entry) => last?.get(entry.service) !== entry);
    void tellParent({ kind: "table", changed, services: [...table.keys()] });
    last = table;
    save();
  };
  const close = async (): Promise<void> => {
    await proxy.close();
    await feed?.close();
    await Promise.all([trafficFeed.close(), savedTable.close()]);
    store.close();
  };
  const stop = async ({ idleMs, totalMs, keepsCalls }: ShutdownTimeouts): Promise<void> => {
    const drained = proxy.drain(idleMs, keepsCalls ? Infinity : idleMs);
    await Promise.race([drained, sleep(totalMs, undefined, { ref: false })]);
    proxy.cutClients();
    if (keepsCalls) await drained;
    await (closed ??= close());
  };
  const exitAfter = (timeouts: ShutdownTimeouts): void => void stop(timeouts).finally(() => process.exit(0));

  // An error on one connection must not end the process and all its other connections.
  process.on("uncaughtException", (error) =>
    log.error(`The edge met a fault and serves on. Please report it: ${error.stack}`),
  );
  process.on("disconnect", () => exitAfter(WHEN_STOPPED));
  process.on("message", (message: ToChild, handle) => {
    if (message.kind === "lend") sockets.onLent(message.id, handle as SocketHandle | undefined);
    else if (message.kind === "retire") exitAfter(WHEN_REPLACED);
    else if (message.kind === "begin" && !closed) {
      const inherited = message.inherited && tableOf(message.inherited);
      feed = store.followRoutes({
        inherited,
        saved: saved?.table,
        // While older children serve, this one waits for its lease, so that no drain overlooks it.
        withoutRedis: inherited ? (message.isAlone ? inherited : undefined) : saved?.table,
        apply,
        report: () => proxy.report(),
        probe: (nodes) => proxy.probe(nodes),
      });
    }
  });
  if (!process.connected) exitAfter(WHEN_STOPPED);
  void tellParent({ kind: "hello" });
  return { stop: () => stop(WHEN_STOPPED) };
}

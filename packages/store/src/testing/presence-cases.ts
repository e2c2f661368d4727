import type { EdgeReport, RouteTable } from "@baton/core";
import { expect } from "vitest";
import { routes } from "../collections.ts";
import { EDGE_LEASE_MS } from "../presence.ts";
import type { Store } from "../store.ts";
import type { Case, Scene } from "./subject.ts";

const route = (store: Store, service: string, release: number | undefined) =>
  store.documents.transact((transaction) => {
    const { generation } = store.connection;
    const entry = { service, stack: "shop", generation, expected: true, holdTimeoutMs: 1, ports: [], routes: [] };
    if (release === undefined) transaction.delete(routes, service);
    else transaction.put(routes, service, { ...entry, release });
  });

function startEdge({ openEdge, eventually, store }: Scene) {
  const link = openEdge();
  const report: EdgeReport = { inFlight: {}, held: {}, listeners: {}, reached: [] };
  const state = { table: new Map() as RouteTable, gate: Promise.resolve() };
  const apply = async (table: RouteTable) => {
    await state.gate;
    state.table = table;
  };
  const feed = link.followRoutes({ apply, report: () => report, probe: () => {} });
  /** Waits until it has confirmed the store's table, and returns the release that it has of each service. */
  const confirmed = async () => {
    await eventually(async () => {
      const applied = await store.presence.tableVersion();
      expect(await store.presence.edges()).toMatchObject([{ applied }]);
    });
    return Object.fromEntries([...state.table].map(([service, { release }]) => [service, release]));
  };
  return { link, feed, report, state, confirmed };
}

export function edgeCases(test: Case) {
  test("a dead edge is waited for until its lease ends", async (scene) => {
    const { store, eventually } = scene;
    await route(store, "web", 1);
    const before = store.now();
    const edge = startEdge(scene);
    await edge.confirmed();
    edge.link.close();
    await eventually(async () => expect(await store.presence.edges()).toEqual([]));
    expect(store.now() - before).toBeGreaterThanOrEqual(EDGE_LEASE_MS);
    await edge.feed.close();
  });

  test("no lease ends until Redis has been back for a whole lease period", async (scene) => {
    const { store, eventually, kill, start, wait } = scene;
    await route(store, "web", 1);
    const edge = startEdge(scene);
    await edge.confirmed();
    edge.link.close();
    await kill();
    await wait(1000);
    const back = store.now();
    await start();
    expect(await eventually(() => store.presence.edges())).toMatchObject([{ applied: 0 }]);
    await eventually(async () => expect(await store.presence.edges()).toEqual([]));
    expect(store.now() - back).toBeGreaterThanOrEqual(EDGE_LEASE_MS);
    await edge.feed.close();
  });

  test("an edge confirms a table only once it has applied it", async (scene) => {
    const { store, wait } = scene;
    const edge = startEdge(scene);
    await route(store, "web", 1);
    await route(store, "db", 1);
    expect(await edge.confirmed()).toEqual({ web: 1, db: 1 });
    const unchanged = edge.state.table.get("db");
    let open = () => {};
    edge.state.gate = new Promise((resolve) => (open = resolve));
    await route(store, "web", undefined);
    await wait(1200);
    expect((await store.presence.edges())[0]!.applied).toBeLessThan(await store.presence.tableVersion());
    open();
    expect(await edge.confirmed()).toEqual({ db: 1 });
    expect(edge.state.table.get("db")).toBe(unchanged);
    await route(store, "db", undefined);
    expect(await edge.confirmed()).toEqual({});
    await edge.feed.close();
  });

  test("an edge's report is passed on, and goes when it leaves", async (scene) => {
    const { store, eventually } = scene;
    const edge = startEdge(scene);
    const report = { inFlight: { task: { total: 2, streams: 1 } }, held: { web: 3 }, listeners: { 80: true } };
    Object.assign(edge.report, report, { reached: ["n1"] });
    await eventually(async () => expect(await store.presence.edges()).toMatchObject([report]));
    expect((await store.presence.heartbeat("worker", [])).byEdge).toEqual({ n1: expect.any(Number) });
    await edge.feed.close();
    expect(await store.presence.edges()).toEqual([]);
  });

  test("after a flush an edge keeps each service's routes until the store has new ones", async (scene) => {
    const { store, flush } = scene;
    const edge = startEdge(scene);
    await route(store, "web", 5);
    await route(store, "db", 5);
    await edge.confirmed();
    await flush();
    await store.presence.workerCount();
    await route(store, "web", 1);
    expect(await edge.confirmed()).toEqual({ web: 1, db: 5 });
    await edge.feed.close();
  });

  test("after a rewind an edge does not go back to older routes", async (scene) => {
    const { store, save, kill, start } = scene;
    const edge = startEdge(scene);
    await route(store, "web", 1);
    const rewind = save();
    await route(store, "web", 2);
    await edge.confirmed();
    await kill();
    rewind();
    await start();
    expect(await edge.confirmed()).toEqual({ web: 2 });
    await edge.feed.close();
  });
}

export function presenceCases(test: Case) {
  test("a worker counts until it leaves or falls silent", async ({ store: { presence }, eventually }) => {
    await Promise.all([presence.heartbeat("one", []), presence.heartbeat("two", [])]);
    expect(await presence.workerCount()).toBe(2);
    await presence.leave("one");
    expect(await presence.workerCount()).toBe(1);
    await eventually(async () => expect(await presence.workerCount()).toBe(0));
  });

  test("lastSeen are shared, and no silence counts from before a restart", async ({
    store,
    kill,
    start,
    eventually,
  }) => {
    const first = await store.presence.heartbeat("one", ["n1", "n2"]);
    await store.presence.forgetNode("n2");
    await kill();
    const down = store.now();
    await start();
    const second = await eventually(() => store.presence.heartbeat("two", []));
    expect(second.byWorker).toEqual({ n1: first.byWorker.n1 });
    expect(second.since).toBeGreaterThanOrEqual(down);
  });
}

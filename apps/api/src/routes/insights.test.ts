import { countRequest, noTraffic, ServiceSpec } from "@baton/core";
import { releasesOf, replicaCountsOf } from "@baton/store";
import { EdgeStore } from "@baton/store/edge";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { type Cluster, eventually, expectProblem, startCluster } from "../testing/cluster.ts";
import { hidden, webSpec } from "../testing/script.ts";

const quiet = { info() {}, warn() {}, error() {} };

const near = (ms: number) => expect.toSatisfy((shown: number) => Math.abs(shown / ms - 1) < 0.1);

describe("traffic", () => {
  /** An edge whose clock is `agoMs` behind, and that counts these requests and stops. */
  async function edgeCounts({ dataDir }: Cluster, agoMs: number, requests: [status: number, waitedMs: number][]) {
    const edge = new EdgeStore({ redisUrl: `unix://${dataDir}/redis.sock`, dataDir }, quiet);
    onTestFinished(() => edge.close());
    await eventually(() => edge.documents.get({ name: "any" }, "thing"));
    const counts = noTraffic();
    for (const [status, waitedMs] of requests) countRequest(counts, status, waitedMs);
    const feed = edge.feedTraffic(() => new Map([["shop_web", counts]]));
    const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now() - agoMs);
    const closed = feed.close();
    clock.mockRestore();
    await closed;
  }

  test("the edges' counts are summed, in steps for an hour and in totals beyond it", async () => {
    const cluster = await startCluster();
    await cluster.script.service();
    await edgeCounts(cluster, 3_630_000, [[404, 1]]);
    await edgeCounts(cluster, 600_000, [[302, 1]]);
    await edgeCounts(cluster, 30_000, Array(9).fill([200, 4]));
    await edgeCounts(cluster, 30_000, [[503, 700]]);

    const recent = await cluster.client.traffic("shop_web", { minutes: 1 });
    expect(recent).toMatchObject({ stepSeconds: 5, steps: { length: 12 } });
    expect(recent.total).toEqual({
      requests: 10,
      statuses: { "1xx": 0, "2xx": 9, "3xx": 0, "4xx": 0, "5xx": 1 },
      errors: 1,
      latencyMs: { p50: near(4), p95: near(700), p99: near(700) },
    });
    expect(recent.steps.reduce((sum, { requests }) => sum + requests, 0)).toBe(10);
    expect(recent.steps[0]).not.toHaveProperty("latencyMs");

    const hour = await cluster.client.traffic("shop_web", { minutes: 60 });
    expect(hour).toMatchObject({ stepSeconds: 20, steps: { length: 180 }, total: { requests: 11 } });
    const totals = await cluster.store.traffic.totals(["shop_web", "shop_db"]);
    expect([...totals]).toMatchObject([["shop_web", { statuses: [0, 9, 1, 1, 1], errors: 1, latencySumMs: 738 }]]);
    const lifeMs = await cluster.store.connection.call((redis) => redis.pttl("baton:traffic-series:shop_web"));
    expect(lifeMs).toBeGreaterThan(0);
  });

  test("a row of format 1 opens, and takes further counts", async () => {
    const cluster = await startCluster();
    await cluster.script.service();
    // Four requests of between 1 and 2.5 s, in each of the steps into which the edge's counts may fall.
    const now = Math.floor(cluster.store.now() / 5000);
    for (let step = now - 6; step < now - 1; step++) {
      const row = `${step} 0 7000000 0 4 0 0 0 0 0 0 0 0 0 0 0 0 0 4 0 0 0 0 0`;
      await cluster.store.connection.call((redis) => redis.hset("baton:traffic-series:shop_web", `${step % 720}`, row));
    }
    const total = async () => (await cluster.client.traffic("shop_web", { minutes: 5 })).total;
    expect(await total()).toMatchObject({ requests: 20, latencyMs: { p50: near(1750) } });

    await edgeCounts(cluster, 30_000, Array(80).fill([200, 30]));
    expect(await total()).toMatchObject({ requests: 100, latencyMs: { p50: near(30), p99: near(2400) } });
  });

  test("an edge adds its counts by itself, also those from while Redis was away", async () => {
    const { dataDir, store, stopRedis, startRedis } = await startCluster();
    await stopRedis();
    const edge = new EdgeStore({ redisUrl: `unix://${dataDir}/redis.sock`, dataDir }, quiet);
    const counts = noTraffic();
    countRequest(counts, 200, 1);
    const take = vi.fn(() => new Map()).mockReturnValueOnce(new Map([["shop_web", counts]]));
    const feed = edge.feedTraffic(take);
    onTestFinished(() => feed.close().then(() => edge.close()));

    await eventually(() => expect(take).toHaveBeenCalled());
    await startRedis();
    await eventually(async () =>
      expect((await store.traffic.totals(["shop_web"])).get("shop_web")).toMatchObject({
        statuses: counts.statuses,
        latencySumMs: 1,
      }),
    );
  });

  test("replica counts begin with the one in force", async () => {
    const { script, store, client } = await startCluster();
    await script.service();
    await store.documents.transact((transaction) => {
      for (const [ready, agoMs] of [900_000, 600_000, 1000].entries())
        transaction.append(replicaCountsOf("shop_web"), { at: store.now() - agoMs, ready, wanted: 2 });
    });
    expect((await client.traffic("shop_web", { minutes: 5 })).replicas).toMatchObject([{ ready: 1 }, { ready: 2 }]);
  });

  test("an unknown service and too long a span are refused", async () => {
    const { request } = await startCluster();
    await expectProblem(request("GET", "/v1/services/shop_web/traffic"), 404, "not-found");
    expect((await request("GET", "/v1/services/shop_web/traffic?minutes=61")).status).toBe(422);
  });
});

test("a release with no record is compared with the one that it replaced, and neither a value nor later scaling shows", async () => {
  const { script, client, request } = await startCluster();
  const web = ServiceSpec.parse(webSpec);
  const changed = { ...web, template: { ...web.template, environment: { PASSWORD: `${hidden}-2` } } };
  await script.release({ services: { web, old: web }, replicas: { web: 1, old: 1 } });
  await script.release({ number: 2, state: "rolled-back", services: { web: changed } });
  await script.release({ number: 3, services: { web: changed, db: web }, replicas: { web: 7, db: 1 } });

  expect(await client.differences("shop", 3)).toEqual({
    release: 3,
    from: 1,
    recorded: false,
    services: [
      { name: "shop_db", change: "added", details: ["image: app:1"] },
      { name: "shop_old", change: "removed", details: [] },
      { name: "shop_web", change: "changed", details: ["environment: PASSWORD"] },
    ],
  });
  expect((await client.differences("shop", 3, { from: 3 })).services).toEqual([]);
  expect(await client.differences("shop", 1)).not.toHaveProperty("from");
  await expectProblem(request("GET", "/v1/stacks/shop/releases/3/differences?from=9"), 404, "not-found");

  await script.put(releasesOf("shop"), "1", undefined);
  expect(await client.differences("shop", 3)).toEqual({ release: 3, recorded: false, services: [] });
  const changes = [{ name: "shop_web", change: "restarted" as const, details: ["restarts 7 tasks"] }];
  await script.release({ number: 4, cause: "update", changes });
  const [newest] = await client.releases("shop");
  expect(newest).toMatchObject({ summary: "restart", differences: { recorded: true, services: changes } });
});

import { spawnSync } from "node:child_process";
import { callsKey, countRequest, linkKey, noTraffic, ServiceSpec } from "@baton/core";
import { services, vips } from "@baton/store";
import { EdgeStore } from "@baton/store/edge";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Client } from "../client.ts";
import { type Cluster, eventually, expectProblem, startCluster } from "../testing/cluster.ts";

const quiet = { info() {}, warn() {}, error() {} };

async function addService({ script, store }: Cluster, name: string, fields = {}) {
  const web = (await store.documents.get(services, "shop_web"))!;
  const template = { image: "app:1", networks: [{ name: "shared" }] };
  const target = { ...web.target, spec: ServiceSpec.parse({ template, ...fields }), hasPeers: true, hasVip: true };
  await script.put(services, name, { ...web, name, stack: name.split("_")[0]!, target });
}

function putVips({ script, store }: Cluster, served: Record<string, object>) {
  const plain = { addresses: {}, names: "", rules: "", tasks: [], edgePorts: [] };
  const all = Object.fromEntries(Object.entries(served).map(([name, fields]) => [name, { ...plain, ...fields }]));
  return script.put(vips, "id-n1", { node: "id-n1", generation: store.connection.generation, services: all });
}

function openEdge({ dataDir }: Cluster) {
  const edge = new EdgeStore({ redisUrl: `unix://${dataDir}/redis.sock`, dataDir }, quiet);
  onTestFinished(() => edge.close());
  return eventually(() => edge.documents.get({ name: "any" }, "thing")).then(() => edge);
}

/** Stores answers of these statuses, each after 4 ms, as an edge would have half a minute ago. */
async function count(cluster: Cluster, statuses: Record<string, number[]>) {
  const rows = Object.entries(statuses).map(([key, all]) => {
    const counts = noTraffic();
    for (const status of all) countRequest(counts, status, 4);
    return [key, counts] as const;
  });
  const feed = (await openEdge(cluster)).feedTraffic(() => new Map(rows));
  const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now() - 30_000);
  const closed = feed.close();
  clock.mockRestore();
  await closed;
}

async function startShop() {
  const cluster = await startCluster();
  await cluster.script.deployed();
  await addService(cluster, "shop_web", { ingress: { ports: [{ published: 8080, target: 80 }] } });
  for (const name of ["shop_api", "shop_db", "bank_a", "bank_b"]) await addService(cluster, name);
  await putVips(cluster, { shop_web: { edgePorts: [4000] }, shop_api: {} });
  await count(cluster, {
    shop_web: [200, 200, 200, 500],
    [callsKey("shop_web")]: [200],
    [linkKey("shop_api", "shop_web")]: [200, 101],
    [linkKey("shop_web", "shop_api")]: [200, 200, 503],
    [linkKey("bank_a", "shop_api")]: [200],
    [linkKey("bank_b", "shop_api")]: [200, 200],
    [linkKey("shop_api", "bank_b")]: [200],
    [linkKey("bank_a", "bank_b")]: [200],
    [linkKey("shop_removed", "shop_api")]: [200],
  });
  return cluster;
}

const briefly = ({ links }) => links.map(({ caller, callee, requests }) => [caller, callee, requests]);

test("a stack's calls are listed by pair, apart from the requests from outside", async () => {
  const { client, request } = await startShop();
  const calls = await client.calls("shop", { minutes: 2 });
  expect(briefly(calls)).toEqual([
    ["bank_a", "shop_api", 1],
    ["bank_b", "shop_api", 2],
    ["shop_api", "bank_b", 1],
    ["shop_api", "shop_web", 2],
    ["shop_web", "shop_api", 3],
  ]);
  expect(calls.links.at(-1)).toMatchObject({ perSecond: 0.025, errors: 1, latencyMs: { p50: expect.closeTo(4, 0) } });
  expect(calls.services).toEqual([
    { name: "shop_api", vip: true, measured: false },
    { name: "shop_db", vip: false, measured: false },
    { name: "shop_web", vip: true, measured: true, outside: expect.objectContaining({ requests: 3, errors: 1 }) },
  ]);
  expect(briefly((await client.why("shop_web")).calls!)).toEqual(briefly(calls).slice(3));
  await expectProblem(request("GET", "/v1/stacks/none/calls"), 404, "not-found");
  expect((await request("GET", "/v1/stacks/shop/calls?minutes=61")).status).toBe(422);
});

test("a token learns no name of a stack that it may not see", async () => {
  const { client, url } = await startShop();
  const { token } = await client.createToken({ name: "ci", role: "deploy", stacks: ["shop"] });
  const limited = new Client({ url, token });
  for (const calls of [await limited.calls("shop"), (await limited.why("shop_api")).calls!]) {
    expect(JSON.stringify(calls)).not.toContain("bank");
    expect(briefly(calls).slice(0, 2)).toEqual([
      [undefined, "shop_api", 3],
      ["shop_api", undefined, 1],
    ]);
  }
  await expect(limited.calls("bank")).rejects.toThrow("only for deploying shop");
});

test("the metrics have each pair of services that exist, and every stored count expires", async () => {
  const { request, store } = await startShop();
  const text = await (await request("GET", "/metrics")).text();
  const pair = 'stack="shop",service="shop_api",caller="shop_web"';
  expect(text.split("\n")).toEqual(
    expect.arrayContaining([
      `baton_call_requests_total{${pair},code="2xx"} 2`,
      `baton_call_errors_total{${pair}} 1`,
      `baton_call_request_duration_seconds_bucket{${pair},le="0.005"} 3`,
      'baton_edge_held_requests{stack="shop",service="shop_api"} 0',
    ]),
  );
  expect(text).not.toMatch(/shop_removed|>/);
  const promtool = spawnSync("promtool", ["check", "metrics"], { input: text, encoding: "utf8" });
  expect(promtool).toMatchObject({ status: 0, stderr: "" });

  const keys = await store.connection.call((redis) => redis.keys("baton:traffic*"));
  expect(keys).toContain("baton:traffic-pairs");
  for (const key of keys) expect(await store.connection.call((redis) => redis.pttl(key))).toBeGreaterThan(0);
  expect(await store.traffic.pairs(store.now() + 60_000)).toEqual([]);
});

describe("doctor", () => {
  const found = async ({ client }: Cluster) =>
    (await client.checkup()).findings.flatMap(({ subject, level, message, fix }) =>
      subject === "Calls" ? `${level} ${message} ${fix}` : [],
    );

  test("warns of a node without an edge only if a service is affected, or its host is unfit", async () => {
    const cluster = await startCluster();
    await cluster.script.deployed();
    await cluster.script.node("n2", { host: "h2" });
    await cluster.script.node("n3", { host: "h3", vipProblem: "nft is missing" });
    const others = [
      expect.stringMatching(/^ok On n2.*no edge runs on that host. No deployed.*baton serve edge/),
      expect.stringMatching(/^warning On n3.*nft is missing.*install nftables/),
    ];
    expect(await found(cluster)).toEqual([expect.stringMatching(/^ok On n1.*Baton does not run/), ...others]);

    await addService(cluster, "shop_web");
    await addService(cluster, "shop_api");
    await addService(cluster, "shop_db", { endpointMode: "dnsrr" });
    const affected = /^warning On n1.*calls to shop_api, shop_web are not held.*baton serve worker/;
    expect(await found(cluster)).toEqual([expect.stringMatching(affected), ...others]);
  });

  test("names a service that could get no address", async () => {
    const cluster = await startCluster();
    await cluster.script.deployed();
    await putVips(cluster, { shop_web: { problem: "The network is full." } });
    expect(await found(cluster)).toContainEqual(expect.stringMatching(/^warning On n1, shop_web has no.*is full/));
  });
});

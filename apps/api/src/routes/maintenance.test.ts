import { routes, services } from "@baton/store";
import { expect, test } from "vitest";
import { keys } from "../../../../packages/store/src/keys.ts";
import { Client } from "../client.ts";
import { expectProblem, startCluster } from "../testing/cluster.ts";

test("maintenance is confirmed only once a worker has passed it on and every edge is known to apply it", async () => {
  const { client, script, store, url } = await startCluster();
  await script.deployed();
  await script.lease("workers");
  const { token } = await client.createToken({ name: "ci", role: "deploy", stacks: ["shop"] });
  const turn = (enabled) => new Client({ url, token }).setMaintenance("stacks", "shop", { enabled }, 0);
  const edgeReports = async (fields) => {
    const { epoch } = await store.documents.listVersioned(routes);
    const report = { id: "edge", host: "h", epoch, inFlight: {}, held: {}, listeners: { 8080: true }, ...fields };
    await store.connection.call((redis) => redis.hset(keys.edgeReports, "edge", JSON.stringify(report)));
  };

  expect(await turn(true)).toEqual({
    enabled: true,
    services: ["shop_web"],
    unconfirmed: expect.stringContaining("no worker"),
  });
  await script.put(routes, "shop_web", { maintenance: true } as never);
  await edgeReports({ applied: 0, hasMiddlewares: true });
  expect((await turn(true)).unconfirmed).toContain("has not confirmed");
  const applied = await store.presence.tableVersion();
  await edgeReports({ applied });
  expect((await turn(true)).unconfirmed).toContain("runs an earlier Baton");
  expect((await client.why("shop_web")).reasonDetails.map(({ code }) => code)).toEqual([
    "maintenance",
    "edge-outdated",
  ]);
  await edgeReports({ applied, hasMiddlewares: true });
  expect((await turn(true)).unconfirmed).toBeUndefined();

  const health = { level: "warning", label: "maintenance" };
  expect(await client.service("shop_web")).toMatchObject({
    state: "ready",
    health,
    maintenanceSince: expect.any(String),
  });
  expect(await client.stack("shop")).toMatchObject({ release: 1, health });
  await turn(false);
  expect((await client.service("shop_web")).health.level).toBe("ok");
  expect((await client.events()).events.map(({ message }) => message)).toEqual([
    "Maintenance was turned on by the token ci.",
    "Maintenance was turned off by the token ci.",
  ]);
});

test("maintenance is refused for what has no port or route, or is on hold", async () => {
  const { script, store, request } = await startCluster();
  await script.deployed();
  const service = (await store.documents.get(services, "shop_web"))!;
  const turnOn = (path) => request("PUT", `/v1/${path}/maintenance?wait=0`, { enabled: true });
  await expectProblem(turnOn("stacks/none"), 404, "not-found");
  await script.put(services, "shop_web", { ...service, generation: "earlier" });
  await expectProblem(turnOn("stacks/shop"), 409, "conflict");
  const spec = { ...service.target.spec, ingress: { ports: [], routes: [] } };
  await script.put(services, "shop_web", { ...service, target: { ...service.target, spec } });
  expect((await expectProblem(turnOn("services/shop_web"), 422, "invalid")).detail).toContain("no port or route");
});

test("a deploy with a pattern that the edge could not use is refused", async () => {
  const { request } = await startCluster();
  const middlewares = [{ kind: "redirect", pattern: "(a)\\1", replacement: "", permanent: true }];
  const web = { template: { image: "app" }, ingress: { routes: [{ target: 80, middlewares }] } };
  const problem = await expectProblem(
    request("PUT", "/v1/stacks/shop", { spec: { services: { web } } }),
    422,
    "invalid",
  );
  expect(problem.detail).toContain("has a regex that cannot be used");
});

import { RefusedError } from "@baton/core";
import { stacks } from "@baton/store";
import { expect, test } from "vitest";
import type { Change, Watch } from "../client.ts";
import { expectProblem, startCluster } from "../testing/cluster.ts";
import { webSpec } from "../testing/script.ts";

const deploy = { spec: { services: { web: webSpec } } };

test("a deploy is stored, and its answer waits for the decision", async () => {
  const { request, script } = await startCluster();
  await script.release({ state: "rolling" });
  const answer = request("PUT", "/v1/stacks/shop", { ...deploy, prune: true });
  const stored = await script.decide({ outcome: "accepted", release: 1, warnings: ["careful"] });
  expect(stored.request).toMatchObject({ kind: "deploy", prune: true, dryRun: false });

  const response = await answer;
  expect(response.status).toBe(202);
  expect(await response.json()).toMatchObject({ id: stored.id, state: "running", release: 1, warnings: ["careful"] });
  expect(await (await request("GET", response.headers.get("location")!)).json()).toMatchObject({ id: stored.id });
});

test("a service joins the stack's default network unless it chooses otherwise", async () => {
  const { client, script } = await startCluster();
  const own = { template: { image: "app", networks: [{ name: "back" }] } };
  const none = { template: { image: "app", options: { networkMode: "none" as const } } };
  await client.deploy("shop", { spec: { services: { web: webSpec, own, none } } }, { wait: 0 });
  const { spec } = (await script.accept()).request as any;
  const networks = Object.values<any>(spec.services).map(({ template }) => template.networks);
  expect(networks).toMatchObject([[{ name: "shop_default" }], [{ name: "back" }], []]);
});

test("each route stores its own kind of request", async () => {
  const { request, client, script } = await startCluster();
  await script.deployed();
  const now = { wait: 0 };
  await client.plan("shop", deploy, now);
  await client.scale("shop", { replicas: { web: 0 } }, now);
  await client.updateService("shop_web", { image: "app:2" }, now);
  await client.rollback("shop", { to: 3 }, now);
  await request("POST", "/v1/stacks/shop/rollback?wait=0");
  await client.promote("shop", { service: "web", full: true }, now);
  await client.abort("shop", now);
  await client.removeStack("shop", now);
  const requests = (await script.pending()).toSorted((a, b) => a.order - b.order).map((change) => change.request);
  expect(requests).toEqual([
    expect.objectContaining({ kind: "deploy", dryRun: true }),
    { kind: "scale", replicas: { web: 0 } },
    { kind: "update", service: "web", image: "app:2" },
    { kind: "rollback", to: 3 },
    { kind: "rollback" },
    { kind: "promote", service: "web", full: true },
    { kind: "abort" },
    { kind: "remove" },
  ]);
});

test("a refusal is a problem with the status of its kind", async () => {
  const { request, script } = await startCluster();
  const statuses = { invalid: 422, "not-found": 404, conflict: 409, unavailable: 422 } as const;
  for (const kind of Object.keys(statuses) as (keyof typeof statuses)[]) {
    const answer = request("PUT", "/v1/stacks/shop", deploy);
    await script.decide({ outcome: "refused", refusal: { kind, message: "No." } });
    expect((await expectProblem(answer, statuses[kind], kind)).detail).toBe("No.");
  }
});

test("a refusal's code reaches the problem and the change, with the name that was not found", async () => {
  const { client, request, script } = await startCluster();
  const { refusal } = new RefusedError("no-such-service", { name: "shop_wbe" });
  const refusalDetails = { code: "no-such-service", name: "shop_wbe" };
  const pending = await client.scale("shop", { replicas: { wbe: 1 } }, { wait: 0 });
  await script.decide({ outcome: "refused", refusal });
  expect(await client.change(pending)).toMatchObject({ state: "refused", refusal: "not-found", refusalDetails });

  const answer = request("PUT", "/v1/stacks/shop", deploy);
  await script.decide({ outcome: "refused", refusal });
  for (const response of [await answer, await request("GET", "/v1/services/shop_wbe")])
    expect(await response.json()).toMatchObject({ code: "not-found", detail: refusal.message, refusalDetails });
});

test("an Idempotency-Key makes repeats one change, before and after the decision, but hides no other request", async () => {
  const { client, script } = await startCluster();
  const options = { idempotencyKey: "build 17", wait: 0 };
  const tries = await Promise.all([1, 2, 3].map(() => client.deploy("shop", deploy, options)));
  expect(new Set(tries.map(({ id }) => id)).size).toBe(1);
  expect(await script.pending()).toHaveLength(1);

  await script.release();
  await script.accept();
  expect(await client.deploy("shop", deploy, options)).toMatchObject({ id: tries[0]!.id, state: "succeeded" });
  expect(await script.pending()).toEqual([]);

  await client.deploy("shop", { ...deploy, prune: true }, options);
  await client.deploy("shop", deploy, { wait: 0 });
  expect(await script.pending()).toHaveLength(2);
});

test("a pending change says when no worker is there", async () => {
  const { client, script } = await startCluster();
  const change = await client.deploy("shop", deploy, { wait: 0 });
  expect(change).toMatchObject({ state: "pending", waitingFor: "worker" });
  await script.heartbeat();
  expect((await client.change(change)).waitingFor).toBeUndefined();
});

test("a follower is held until something changes, and gets each event once", async () => {
  const { client, script } = await startCluster();
  await script.deployed();
  await script.release({ state: "rolling" });
  await script.service({ settled: false, reasons: ["slot 1 is draining"] });
  let change = await client.deploy("shop", deploy, { wait: 0 });
  await script.accept();
  await script.event("first");

  const watch: Watch<Change> = { wait: 20 };
  change = await client.change(change, watch);
  expect(change).toMatchObject({
    state: "running",
    services: [{ name: "shop_web", state: "updating", reasons: ["slot 1 is draining"] }],
    tasks: [{ slot: "1", node: "n1", message: "ready" }],
    events: [{ message: "first" }],
  });
  expect(await client.change(change, { ...watch, wait: 0.05 })).toMatchObject({ state: "running", events: [] });

  const held = client.change(change, watch);
  await script.event("second");
  change = await held;
  expect(change.events).toMatchObject([{ message: "second" }]);
  const ending = client.change(change, watch);
  await script.release();
  expect(await ending).toMatchObject({ state: "succeeded", events: [] });
});

test("a failed change shows the task of its own that failed, also after its removal", async () => {
  const { client, script } = await startCluster();
  await script.deployed();
  const ending = { kind: "exited", message: "exited with 3", exitCode: 3, at: Date.now() + 60_000 } as const;
  await script.task({ id: "earlier", state: "removed", createdAt: 1, ending });
  const change = await client.deploy("shop", deploy, { wait: 0 });
  await script.release({ number: 2, state: "rolled-back", reason: "web crashed." });
  await script.accept(2);
  const traces = { probe: { failures: 1, output: "refused" }, lastLogs: ["no database"] };
  await script.task({ id: "bad", release: 2, state: "removed", ending: { ...ending, at: Date.now() }, ...traces });
  expect(await client.change(change)).toMatchObject({
    state: "failed",
    message: expect.stringContaining("web crashed."),
    failures: [{ id: "bad", exitCode: 3, probeOutput: "refused", lastLogs: ["no database"] }],
  });
});

test("a removal has succeeded once the stack is gone", async () => {
  const { client, script, store } = await startCluster();
  await script.deployed();
  const change = await client.removeStack("shop", { wait: 0 });
  await script.put(stacks, "shop", { ...(await store.documents.get(stacks, "shop"))!, removing: true });
  await script.decide({ outcome: "accepted", warnings: [] });
  expect((await client.change(change)).state).toBe("running");
  await script.put(stacks, "shop", undefined);
  expect((await client.change(change)).state).toBe("succeeded");
});

test("stopping the API answers the requests that it holds", async () => {
  const { client, script, stopApi } = await startCluster();
  const held = client.deploy("shop", deploy, { wait: 60 });
  await expect.poll(() => script.pending(), { timeout: 20_000 }).toHaveLength(1);
  await stopApi();
  expect((await held).state).toBe("pending");
});

test("a deploy that names a missing secret is refused at once", async () => {
  const { request, script } = await startCluster();
  const web = { template: { image: "app", files: [{ target: "/key", content: { secret: "key" } }] } };
  const problem = await expectProblem(
    request("PUT", "/v1/stacks/shop", { spec: { services: { web } } }),
    422,
    "unavailable",
  );
  expect(problem.detail).toContain("baton secret create key");
  expect(await script.pending()).toEqual([]);
});

test("a variable that the engine would refuse and quote is refused first, without its value", async () => {
  const { request } = await startCluster();
  for (const environment of [{ "": "hunter2" }, { "=hunter2": "" }, { KEY: "hunter2\0" }]) {
    const spec = { services: { web: { template: { image: "app:1", environment } } } };
    const problem = await expectProblem(request("PUT", "/v1/stacks/shop?wait=0", { spec }), 422, "invalid");
    expect(problem.detail).toContain("web.template.environment");
    expect(JSON.stringify(problem)).not.toContain("hunter2");
  }
});

test("a body that is optional may be left out of a request that is marked as JSON", async () => {
  const { request } = await startCluster();
  for (const action of ["rollback", "promote"])
    expect((await request("POST", `/v1/stacks/shop/${action}?wait=0`, "")).status).toBe(202);
});

import { ServiceSpec } from "@baton/core";
import { expect, test } from "vitest";
import { expectProblem, startCluster } from "../testing/cluster.ts";
import { webSpec } from "../testing/script.ts";

test("stacks, releases and services are listed, and a missing one is named", async () => {
  const { client, request, script } = await startCluster();
  await script.deployed();
  await script.release({ number: 2, state: "rolled-back", reason: "It crashed." });
  await script.release({ stack: "blog" });
  await script.service({}, { name: "blog_web", stack: "blog" });

  expect(await client.stacks()).toMatchObject([{ name: "blog" }, { name: "shop", release: 2, services: ["shop_web"] }]);
  expect(await client.releases("shop")).toMatchObject([{ number: 2, reason: "It crashed." }, { number: 1 }]);
  expect(await client.services({ stack: "shop" })).toMatchObject([
    { name: "shop_web", state: "ready", replicas: { wanted: 1, ready: 1 }, ports: [{ published: 8080, target: 80 }] },
  ]);
  for (const path of ["stacks/x", "stacks/x/releases", "stacks/shop/releases/9", "services/x/tasks", "tasks?stack=x"]) {
    expect((await expectProblem(request("GET", `/v1/${path}`), 404, "not-found")).detail).toContain(": baton ");
  }
});

test("a service is ready only if its status is settled, current, and of this generation", async () => {
  const { client, script } = await startCluster();
  const stateOf = async (...change: Parameters<typeof script.service>) => {
    await script.service(...change);
    return (await client.service("shop_web")).state;
  };
  expect(await stateOf({})).toBe("ready");
  expect(await stateOf({ ready: 0, completed: 1 })).toBe("completed");
  expect(await stateOf({ asleep: true })).toBe("asleep");
  expect(await stateOf({ settled: false })).toBe("updating");
  expect(await stateOf({ serial: 0 })).toBe("updating");
  expect(await stateOf({}, { generation: "another" })).toBe("on-hold");
});

test("a job that outlasted its release is running, and says for how long and which setting to raise", async () => {
  const { client, script } = await startCluster();
  await script.service({ ready: 0, unfinishedJob: { release: 2, startedAt: Date.now() - 3_600_000 } });
  expect(await client.service("shop_web")).toMatchObject({
    state: "running",
    reasons: [expect.stringMatching(/release 2 has been running for [\d.]+ min.*x-baton.progress_deadline/)],
  });
});

test("a stack names the release that a rollback would bring back", async () => {
  const { client, script } = await startCluster();
  await script.release({ services: { web: ServiceSpec.parse({ template: { image: "app:0" } }) } });
  expect((await client.stacks())[0].rollbackRelease).toBeUndefined();
  await script.release({ number: 2 });
  await script.release({ number: 3, cause: "update" });
  expect(await client.stacks()).toMatchObject([{ release: 3, rollbackRelease: 1 }]);
});

test("a service that a release has yet to reach is listed, with what it waits for", async () => {
  const { client, script } = await startCluster();
  await script.deployed();
  const services = {
    web: ServiceSpec.parse({ ...webSpec, dependsOn: { migrate: "completed" } }),
    migrate: ServiceSpec.parse({ ...webSpec, job: true, dependsOn: { db: "healthy" } }),
    db: ServiceSpec.parse(webSpec),
  };
  await script.release({ number: 2, state: "rolling", services, members: Object.keys(services) });
  await script.service({ settled: false }, { name: "shop_db" }, 2);
  expect(await client.services()).toMatchObject([
    { name: "shop_db", state: "updating" },
    { name: "shop_migrate", state: "waiting", reasons: ["waits for shop_db in release 2"] },
    { name: "shop_web", state: "waiting", replicas: { ready: 1 }, reasons: ["waits for shop_migrate in release 2"] },
  ]);
  expect(await client.why("shop_migrate")).toMatchObject({
    reasons: [expect.stringContaining("No worker"), "waits for shop_db in release 2"],
    reasonDetails: [{ code: "no-worker" }, { code: "awaiting-services" }],
  });
});

test("tasks are in the order of their slots, name their nodes, and include removed ones only when asked", async () => {
  const { client, script } = await startCluster();
  await script.deployed();
  await script.task({ id: "t10", slot: "10" });
  await script.task({ id: "t2", slot: "2" });
  await script.task({ id: "old", slot: "2", state: "removed", createdAt: 1 });
  await script.task({ id: "global", slot: "id-n1" });
  expect((await client.tasks()).map(({ slot, node }) => `${slot}@${node}`)).toEqual(["1@n1", "2@n1", "10@n1", "n1@n1"]);
  const all = await client.serviceTasks("shop_web", { history: true });
  expect(all.map(({ id }) => id)).toEqual(["t1", "old", "t2", "t10", "global"]);
});

test("why tells of a rolled-back release, until a later one succeeds", async () => {
  const { client, script } = await startCluster();
  await script.deployed();
  await script.release({ number: 2, state: "rolled-back", reason: "It crashed." });
  await script.task({ id: "bad", release: 2, state: "removed", ending: { kind: "exited", message: "exited", at: 1 } });
  expect(await client.why("shop_web")).toMatchObject({
    summary: expect.stringContaining("is ready"),
    reasons: ["Release 2 failed and was rolled back: It crashed."],
    failure: { id: "bad" },
  });
  await script.release({ number: 3 });
  expect(await client.why("shop_web")).toEqual({
    service: "shop_web",
    summary: expect.any(String),
    reasons: [],
    reasonDetails: [],
  });
});

test("why says so when no worker is there to move a rollout", async () => {
  const { client, script } = await startCluster();
  await script.deployed();
  await script.service({ settled: false, reasons: ["slot 1 is draining"] });
  expect((await client.why("shop_web")).reasons).toEqual([expect.stringContaining("No worker"), "slot 1 is draining"]);
});

test("following every stack's events misses none and repeats none while both are written", async () => {
  const { client, script } = await startCluster();
  const names = ["blog", "shop"];
  for (const stack of names) await script.release({ stack });
  const counts = Array.from({ length: 150 }, (_, i) => `${i}`);
  const writing = Promise.all(
    names.map(async (stack) => {
      for (const count of counts) await script.event(count, {}, stack);
    }),
  );
  const seen = [];
  for (let after: string | undefined; seen.length < 300;) {
    const page = await client.events({ after, wait: 5 });
    expect(page.events).not.toEqual([]);
    seen.push(...page.events);
    after = page.cursor;
  }
  await writing;
  for (const name of names)
    expect(seen.filter(({ stack }) => stack === name).map(({ message }) => message)).toEqual(counts);
});

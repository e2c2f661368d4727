import { ServiceSpec } from "@baton/core";
import { secrets, services } from "@baton/store";
import { expect, test } from "vitest";
import { port, spec, volume } from "../../../../packages/core/src/testing/fixtures.ts";
import { World } from "../../../../packages/core/src/testing/world.ts";
import { startCluster } from "../testing/cluster.ts";
import { failedRelease, judgeStack, withHealth } from "./health.ts";
import { viewService } from "./service.ts";

/** The verdicts on a world's services and on its stack, as `level label`. */
function verdictsOf(world: World, census = {}) {
  const store: any = { connection: world, now: () => world.now };
  const failed = failedRelease(world.stack!, world.release);
  const views = [...world.services.values()].map((record) =>
    withHealth(viewService(store, record), { census: { hasEdge: true, ...census }, record, failed }),
  );
  const state = world.stack!.generation === world.generation ? world.release.state : "on-hold";
  const stack = judgeStack({ name: "shop", release: world.release.number, state, services: [] }, views, failed);
  const brief = ({ level, label }) => `${level} ${label}`;
  const byName = Object.fromEntries(views.map(({ name, health }) => [name.slice(5), brief(health)]));
  return { ...byName, stack: brief(stack), reason: stack.reason, views } as any;
}

const both = (version = "v1", web = {}) => ({
  db: spec(version, { template: volume }),
  web: spec(version, { ...port, ...web }),
});
const running = () => new World().run(both());

test("nothing is green while no worker watches, a node does not answer, or no edge serves", () => {
  expect(verdictsOf(running())).toMatchObject({
    db: "ok ready",
    web: "ok ready",
    stack: "ok ready",
    reason: undefined,
  });
  expect(verdictsOf(running(), { workersSilentSince: 0 })).toMatchObject({
    db: "unknown unknown",
    stack: "unknown unknown",
    reason: expect.stringMatching(/^No worker has answered since 1970.*baton serve worker/),
    views: [{ state: "unknown" }, { state: "unknown" }],
  });
  expect(verdictsOf(running().setNode("n1", { state: "unreachable" }))).toMatchObject({
    web: "unknown unknown",
    stack: "unknown unknown",
  });
  expect(verdictsOf(running().setNode("n1", { state: "lost" }))).toMatchObject({
    db: "problem down",
    stack: "problem down",
  });
  expect(verdictsOf(running(), { hasEdge: false })).toMatchObject({
    db: "ok ready",
    web: "problem no-edge",
    stack: "problem degraded",
  });
});

test("a stack is as bad as its worst service", () => {
  const world = running().end("web");
  expect(verdictsOf(world)).toMatchObject({
    web: "problem down",
    stack: "problem degraded",
    reason: expect.stringMatching(/^shop_web \(down\): slot 1/),
  });
  expect(verdictsOf(world.end("db")).stack).toBe("problem down");
  world
    .settle()
    .wait(1000)
    .ask({ kind: "scale", replicas: { web: 0 } });
  expect(verdictsOf(world.settle())).toMatchObject({
    db: "ok ready",
    web: "idle scaled-to-0",
    stack: "idle partly-stopped",
  });
});

test("a task that crashes every 8 s never reads ready after its first crash", () => {
  const world = running().wait(8000).end("web").settle();
  expect(verdictsOf(world.copy().wait(8000))).toMatchObject({
    web: "warning recovering",
    stack: "warning degraded",
    views: [{}, { state: "degraded" }],
  });
  expect(verdictsOf(world.copy().wait(13_000))).toMatchObject({ web: "ok ready", stack: "ok ready" });
  const seen = new Set();
  for (let crashes = 0; crashes < 4; crashes++) {
    for (const step of [
      () => world.wait(3000).end("web"),
      () => world.remove().wait(8000).boot(),
      () => world.wait(5000).prove(),
    ]) {
      const { web, views } = verdictsOf(step());
      seen.add(`${web} ${views[1].state}`);
    }
  }
  expect([...seen]).toEqual(["problem crash-loop degraded"]);
});

/** `db` gets ready on v2 and is still within `monitor` when `web` crashes. */
function failSecondRelease(web = {}) {
  const world = running().wait(1000);
  world.deploy(both("v2", web));
  return world.prepare().remove().boot("db").start().end("web").wait(1000);
}

test("a rollback shows until the next deploy, even one that changes nothing", () => {
  expect(verdictsOf(failSecondRelease().settle())).toMatchObject({
    db: "warning not-rolled-back",
    web: "warning rolled-back",
    stack: "warning rolled-back",
    reason: expect.stringContaining("Release 2 of shop failed and was rolled back"),
  });

  const world = running().wait(1000);
  world.deploy({ ...both(), web: both("v2").web });
  world.prepare().remove().start().end("web").wait(1000).settle();
  expect(verdictsOf(world)).toMatchObject({
    db: "ok ready",
    web: "warning rolled-back",
    views: [{ release: 1 }, { release: 1 }],
  });
  expect(verdictsOf(world.run(both()))).toMatchObject({ web: "ok ready", stack: "ok ready" });
});

test("a database that a failed release had finished with is not paused", () => {
  const world = failSecondRelease({ update: { failureAction: "pause" } }).prove("db");
  expect(world.service("db").target.paused).toBe(true);
  expect(verdictsOf(world)).toMatchObject({ db: "ok ready", web: "problem failed" });
  expect(verdictsOf(world.end("db")).views[0].state).toBe("degraded");
});

test("a stack with a schedule is green, and once it is stopped, idle with the way back", () => {
  const world = new World().run({ ...both(), report: spec("v1", { job: true, schedule: { cron: "0 3 * * *" } }) });
  expect(verdictsOf(world)).toMatchObject({ report: "ok scheduled", stack: "ok ready" });
  expect(verdictsOf(world, { workersSilentSince: 0 }).report).toBe("unknown unknown");
  world.ask({ kind: "stop" });
  expect(verdictsOf(world.settle())).toMatchObject({
    web: "idle stopped",
    report: "idle stopped",
    stack: "idle stopped",
    reason: "To start it: baton start shop",
  });
  world.ask({ kind: "start" });
  expect(verdictsOf(world).stack).toBe("busy starting");
  expect(verdictsOf(world.settle()).stack).toBe("ok ready");
});

test("a stack on hold gives the reason and the way out", () => {
  const world = Object.assign(running(), { generation: "g2" });
  expect(verdictsOf(world)).toMatchObject({
    web: "problem on-hold",
    stack: "problem on-hold",
    views: [{ stale: true }, { stale: true }],
    reason: expect.stringMatching(/^Redis lost writes.*baton deploy shop$/),
  });
});

test("once the last worker is silent, the API vouches for no service, task or node", async () => {
  const { client, request, script } = await startCluster();
  await script.deployed();
  const shown = async () => {
    const [[stack], [service], [task], [node]] = await Promise.all([
      client.stacks(),
      client.services(),
      client.tasks(),
      client.nodes(),
    ]);
    const metric = /^baton_service_health.*level="(\w+)"/m.exec(await (await request("GET", "/metrics")).text())![1];
    return [stack.health.level, service.state, task.message, node.state, metric];
  };
  await script.lease("workers");
  expect(await shown()).toEqual(["ok", "ready", "ready", "ready", "ok"]);
  await script.lease("workers", false);
  expect(await shown()).toEqual(["unknown", "unknown", "unknown, last seen ready", "unreachable", "unknown"]);
  expect((await client.why("shop_web")).reasonDetails).toEqual([{ code: "no-worker" }]);
  await script.lease("workers");
  await script.lease("edgeLeases", false);
  expect((await client.service("shop_web")).health).toMatchObject({ label: "no-edge" });
});

test("a node names the stacks that it runs and that Redis has lost whole", async () => {
  const { client, script } = await startCluster();
  await script.deployed();
  await script.node("n1", { orphans: [{ stack: "blog" }, { stack: "blog" }, { stack: "shop" }] as any });
  expect((await client.nodes())[0].problem).toMatch(/^n1 has containers of blog, of which Redis has no record/);
});

test("why shows the newest failure, of the running release or of the one that was rolled back", async () => {
  const { client, script } = await startCluster();
  await script.deployed();
  await script.release({ number: 2, state: "rolled-back", reason: "It crashed." });
  const crash = (id, release, revision, at) =>
    script.task({
      id,
      release,
      revision,
      state: "removed",
      desired: "stopped",
      ending: { kind: "exited", message: "exited", at },
    });
  await script.service({ restarts: { count: 1, lastAt: 1000, lastCause: "exited with code 9" } });
  await crash("before", 1, "r", 1000);
  await crash("bad", 2, "other", 2000);
  expect((await client.why("shop_web")).failure).toMatchObject({ id: "bad" });
  await crash("after", 1, "r", 3000);
  expect(await client.why("shop_web")).toMatchObject({
    failure: { id: "after" },
    reasons: [
      expect.stringMatching(/^has had 1 restart in this version. At 1970\S+ a task exited with code 9$/),
      expect.stringContaining("rolled back"),
    ],
  });
});

test("a wait for delay says how long is left", () => {
  const web = (version) => ({ web: spec(version, { replicas: 2, update: { delayMs: 30_000 } }) });
  expect(verdictsOf(new World().run(web("v1")).run(web("v2")).wait(12_000)).views[0].reasons).toEqual([
    "waits 30 s between replacements (update_config.delay), 18 s left",
  ]);
});

test("a secret names its users and those behind, and so do why and a forced update", async () => {
  const { client, script, store } = await startCluster();
  await script.deployed();
  await client.putSecret("key", { data: "AP8K" });
  const use = async () => {
    const blob = store.vault.digest(store.vault.unseal((await store.documents.get(secrets, "key"))!.sealed));
    const using = ServiceSpec.parse({
      template: { image: "app:1", files: [{ target: "/key", content: { blob } }] },
      externalSecrets: ["key"],
    });
    const service = (await store.documents.get(services, "shop_web"))!;
    await script.put(services, "shop_web", { ...service, target: { ...service.target, spec: using } });
    return () => script.task({ template: using.template });
  };
  const behind = async () => (await client.secrets())[0].behind;
  await (
    await use()
  )();
  expect(await client.secrets()).toMatchObject([{ usedBy: ["shop_web"], behind: [] }]);

  await client.putSecret("key", { data: "AAAA", replace: true });
  expect(await behind()).toEqual(["shop_web"]);
  const [change] = await Promise.all([client.updateService("shop_web", { force: true }), script.accept()]);
  expect(change.warnings).toEqual([
    expect.stringMatching(/^shop_web keeps an earlier value of the secret key.*baton deploy shop$/),
  ]);
  expect((await client.why("shop_web")).reasonDetails).toEqual([{ code: "secrets-behind" }]);

  const replaceTask = await use();
  expect(await behind()).toEqual(["shop_web"]);
  await replaceTask();
  expect(await behind()).toEqual([]);
});

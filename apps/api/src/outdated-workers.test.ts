import { expect, onTestFinished, test } from "vitest";
import { keys } from "../../../packages/store/src/keys.ts";
import { startCluster } from "./testing/cluster.ts";
import { webSpec } from "./testing/script.ts";

test("what an earlier worker would get wrong is refused while one is alive, and waits for one that has died", async () => {
  const { client, script, store } = await startCluster();
  await script.deployed();
  await script.lease("workers");
  // As earlier workers do, it announces itself with a bare id. The time is ahead, so that a slow machine cannot end its lease.
  const beat = (at = store.now() + 60_000) =>
    store.connection.call((redis) => redis.zadd(keys.workers, at, "0d5e-4f1a"));
  await beat();
  const beating = setInterval(() => void beat().catch(() => {}), 50);
  onTestFinished(() => clearInterval(beating));
  const now = { wait: 0 };
  const deploy = (fields: object, rest = {}) =>
    client.deploy("shop", { spec: { services: { web: { ...webSpec, ...fields } } }, ...rest }, now);

  const refused = {
    "baton stop": () => client.lifecycle("shop", "stop", {}, now),
    "baton restart": () => client.lifecycle("shop", "restart", {}, now),
    "baton run": () => client.startRun("shop_web", { command: ["sh"] }),
    "--expect": () => client.act("shop", { kind: "abort", expected: { release: 1 } }, now),
    "a previewed rollback": () => client.preview("shop", { kind: "rollback" }),
    "--expires": () => deploy({}, { expiresInSeconds: 60 }),
    "x-baton.schedule": () => deploy({ schedule: { cron: "@daily" } }),
    "x-baton.exclusive": () => deploy({ exclusive: ["db"] }),
    "a volume's backup, restore or move": () => client.moveVolume("shop_data", { to: "n2" }),
  };
  for (const [feature, request] of Object.entries(refused))
    await expect(request()).rejects.toThrow(
      `It would get ${feature} wrong, so nothing was changed. Upgrade the worker on every host but host,`,
    );
  expect(await script.pending()).toEqual([]);
  await deploy({});
  await client.act("shop", { kind: "rollback" }, now);

  clearInterval(beating);
  await beat(store.now() - 4500);
  await client.lifecycle("shop", "stop", {}, now);
  const kinds = (await script.pending()).map(({ request }) => request.kind);
  expect(kinds.toSorted()).toEqual(["deploy", "rollback", "stop"]);
});

import {
  appVariant,
  fewestServing,
  healthTest,
  idsOf,
  mostAtOnce,
  openStream,
  request,
  succeeds,
  until,
  versionsOf,
} from "@baton/infra/bed";
import { describe, expect } from "vitest";
import { fuse, strictCheck, test } from "./testing/stack.ts";

describe.concurrent("stopping", () => {
  test("a stop-first replacement waits for the old container's exit, also past a minute", async ({ stack }) => {
    const keys = { ports: undefined, stop_grace_period: "2m" };
    await stack.deploy({ VERSION: "v1", SHUTDOWN_MS: 70_000 }, keys);

    await stack.deploy({ VERSION: "v2" }, keys);

    const [old, next] = await stack.started();
    expect(old).toMatchObject({ signals: [15], exitCode: 0 });
    expect(old.exitedAt - old.signalledAt).toBeGreaterThan(65_000);
    expect(next.createdAt).toBeLessThan(old.signalledAt);
    expect(next.startedAt).toBeGreaterThan(old.removedAt);
  });

  test("a container that outstays its grace period is killed, and not before", async ({ stack }) => {
    await stack.deploy({ VERSION: "v1", SHUTDOWN_MS: 600_000 }, { stop_grace_period: "4s" });

    await succeeds(stack.baton.cli("rm", stack.name));

    const [only] = await stack.started();
    expect(only).toMatchObject({ signals: [15, 9], exitCode: 137, removedAt: expect.any(Number) });
    expect(only.exitedAt - only.signalledAt).toBeGreaterThan(3000);
  });

  test("requests in flight finish through an update and a scale-down", async ({ stack }) => {
    const keys = { replicas: 4, update: { parallelism: 2, order: "start-first" } };
    await stack.deploy({ VERSION: "v1" }, keys);
    const [quick, slow] = [stack.traffic(), stack.traffic({ path: "/slow?ms=2500", clients: 12 })];

    await stack.deploy({ VERSION: "v2" }, keys);
    await stack.scale(1);

    expect([...(await quick.stop()), ...(await slow.stop())]).toEqual([]);
    expect(quick.versions).toEqual(new Set(["v1", "v2"]));
    expect(versionsOf(await stack.running())).toEqual(["v2"]);
    expect(mostAtOnce(await stack.started())).toBeLessThanOrEqual(6);
  });

  test("a stream that never closes holds its task until drain_timeout", async ({ stack }) => {
    const keys = { update: { order: "start-first" }, "x-baton": { drain_timeout: "8s" } };
    await stack.deploy({ VERSION: "v1" }, keys);
    const stream = await openStream(stack.port);
    stream.socket.resume();

    await stack.deploy({ VERSION: "v2" }, keys);

    const [old, next] = await stack.started();
    expect(old.signalledAt - next.startedAt).toBeGreaterThan(8000);
    await until("the stream to end", () => stream.socket.closed);
    expect([stream.version, (await openStream(stack.port)).version]).toEqual(["v1", "v2"]);
  });
});

describe.concurrent("starting", () => {
  test("a container gets traffic once its image's check passes, though the interval is an hour", async ({ stack }) => {
    const image = await appVariant([`HEALTHCHECK --interval=1h CMD ${JSON.stringify(healthTest.slice(1))}`]);
    await stack.deploy({ VERSION: "v1", BOOT_MS: 2000, WARM_MS: 2000 }, { image, healthcheck: undefined });
    const traffic = stack.traffic();

    await stack.scale(4);
    await until("four containers to answer", () => traffic.containers.size === 4);

    expect(await traffic.stop()).toEqual([]);
    expect(idsOf(await stack.started())).toEqual([...traffic.containers].toSorted());
  });

  test("a single stop-first replica never runs twice, and requests wait out the gap", async ({ stack }) => {
    const timing = { BOOT_MS: 1000, SHUTDOWN_MS: 500 };
    await stack.deploy({ VERSION: "v1", ...timing });
    const traffic = stack.traffic();

    await stack.deploy({ VERSION: "v2", ...timing });

    expect(await traffic.stop()).toEqual([]);
    expect(traffic.versions).toEqual(new Set(["v1", "v2"]));
    expect(mostAtOnce(await stack.started())).toBe(1);
  });

  test("a stop-first update takes down no more than `parallelism` at once", async ({ stack }) => {
    const keys = { replicas: 5, update: { parallelism: 2 } };
    await stack.deploy({ VERSION: "v1", BOOT_MS: 1500 }, keys);
    const traffic = stack.traffic();

    await stack.deploy({ VERSION: "v2", BOOT_MS: 1500 }, keys);

    expect(await traffic.stop()).toEqual([]);
    expect(fewestServing(await stack.started(), 1500)).toBe(3);
    expect(mostAtOnce(await stack.started())).toBe(5);
  });

  test("deploying what already runs changes nothing", async ({ stack }) => {
    await stack.deploy({ VERSION: "v1", BOOT_MS: 1 });

    await stack.deploy({ BOOT_MS: 1, VERSION: "v1" });

    expect(await stack.started()).toMatchObject([{ signals: [] }]);
  });
});

describe.concurrent("healing", () => {
  test.for(["/sicken", "/hang", "/exit"])(
    "a ready task leaves rotation and is replaced after %s",
    async (path, { stack }) => {
      await stack.deploy({ VERSION: "v1" }, { replicas: 2, healthcheck: strictCheck, stop_grace_period: "1s" });

      const { container: victim } = await request(stack.port, { path });
      await stack.untilStarted("v1", 3);
      const traffic = stack.traffic();
      await until("two containers to answer", () => traffic.containers.size >= 2);

      expect(await traffic.stop()).toEqual([]);
      expect(traffic.containers).not.toContain(victim);
      expect(idsOf(await stack.untilRunning("v1", "v1"))).toEqual([...traffic.containers].toSorted());
    },
  );

  test("a scale-down takes the replica that never got ready", async ({ stack }) => {
    const { path, volumes, blow } = fuse();
    await stack.deploy({ VERSION: "v1", SICKENED_BY: path }, { replicas: 3, volumes });
    blow();
    const victim = await stack.crashSlot(1);
    const healthy = (await stack.untilStarted("v1", 4)).slice(0, 3).filter((life) => life !== victim);

    await stack.scale(2);

    expect(idsOf(await stack.running())).toEqual(idsOf(healthy));
  });
});

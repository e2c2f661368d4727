import {
  appImage,
  appVariant,
  idsOf,
  listed,
  localEngine,
  request,
  startRegistry,
  succeeds,
  until,
  versionsOf,
} from "@baton/infra/bed";
import { describe, expect } from "vitest";
import { fuse, strictCheck, test } from "./testing/stack.ts";

const sick = (VERSION) => ({ VERSION, HEALTHY: "false" });

describe.concurrent("a bad release", () => {
  test("an image that is missing, or whose pull fails midway, stops nothing", async ({ stack }) => {
    const [engine, registry] = await Promise.all([localEngine(), startRegistry()]);
    const image = await registry.push(engine, await appImage(), "app:1");
    const variant = await appVariant(["ENV TORN=1"]);
    const torn = await registry.push(engine, variant, "app:torn");
    await engine.docker.getImage(variant).remove();
    registry.tear(torn);
    await stack.deploy({ VERSION: "v1" }, { image, replicas: 2 });
    const traffic = stack.traffic();

    for (const [bad, reason] of [
      [image.replace(/1$/, "typo"), "app:typo"],
      [torn, "Could not pull"],
    ]) {
      const result = await stack.attempt({ VERSION: "v2" }, { image: bad, replicas: 2 });
      expect(result).toMatchObject({ code: 1, output: expect.stringContaining(reason) });
    }

    expect(await traffic.stop()).toEqual([]);
    expect(await stack.started()).toMatchObject([{ signals: [] }, { signals: [] }]);
  });

  test("one that never gets healthy gets no traffic and costs one old container", async ({ stack }) => {
    await stack.deploy({ VERSION: "v1" }, { replicas: 3 });
    const traffic = stack.traffic();

    const result = await stack.attempt(sick("v2"), { replicas: 3, healthcheck: strictCheck });

    expect(result).toMatchObject({ code: 1, output: expect.stringContaining("rolled back") });
    expect(await traffic.stop()).toEqual([]);
    expect(traffic.versions).toEqual(new Set(["v1"]));
    expect(versionsOf(await stack.running())).toEqual(["v1", "v1", "v1"]);
    expect(await stack.started("v1")).toHaveLength(4);
  });

  test("a crash inside `monitor` rolls back", async ({ stack }) => {
    await stack.deploy({ VERSION: "v1" });

    const deploying = stack.attempt({ VERSION: "v2" }, { update: { monitor: "3m" } });
    await until("an answer from v2", async () => (await request(stack.port)).version === "v2");
    await request(stack.port, { path: "/exit" });

    expect(await deploying).toMatchObject({ code: 1, output: expect.stringContaining("rolled back") });
    expect(versionsOf(await stack.running())).toEqual(["v1"]);
  });

  test("a crash after `monitor` is an ordinary restart", async ({ stack }) => {
    await stack.deploy({ VERSION: "v1" });
    await stack.deploy({ VERSION: "v2" });

    await request(stack.port, { path: "/exit" });
    await stack.untilStarted("v2", 2);

    expect((await request(stack.port)).version).toBe("v2");
    expect(versionsOf(await stack.started())).toEqual(["v1", "v2", "v2"]);
  });

  test("rolling back a start-first update keeps the old containers, and scaling then adds good ones", async ({
    stack,
  }) => {
    const keys = { replicas: 2, update: { order: "start-first" } };
    await stack.deploy({ VERSION: "v1" }, keys);
    const before = idsOf(await stack.running());

    expect((await stack.attempt(sick("v2"), { ...keys, healthcheck: strictCheck })).code).toBe(1);
    expect(idsOf(await stack.running())).toEqual(before);

    await stack.scale(3);
    expect(versionsOf(await stack.running())).toEqual(["v1", "v1", "v1"]);
  });

  test("when the old version cannot start either, the rollback fails for good and says so", async ({ stack }) => {
    const { path, volumes, blow } = fuse();
    await stack.deploy({ VERSION: "v1", BROKEN_BY: path }, { volumes });
    blow();

    const result = await stack.attempt({ VERSION: "v2", BROKEN_BY: path }, { volumes });

    expect(result).toMatchObject({ code: 1, output: expect.stringMatching(/failed.*roll(ing )?back.*failed/is) });
    const releases = await listed(stack.baton, "releases", stack.name);
    expect(releases.find(({ number }) => number === 2).state).toBe("failed");
    expect(releases).toHaveLength(2);
    expect(await stack.started("v2")).toHaveLength(1);
  });

  test("a failed first release stays, and a fixed one replaces it", async ({ stack }) => {
    expect((await stack.attempt(sick("v1"), { healthcheck: strictCheck })).code).toBe(1);
    expect(await succeeds(stack.baton.cli("ls"))).toContain(stack.name);

    await stack.deploy({ VERSION: "v2" });

    expect(versionsOf(await stack.running())).toEqual(["v2"]);
  });

  test("a service that no node can run is refused, naming the blocker", async ({ stack }) => {
    await stack.deploy({ VERSION: "v1" });

    const placement = { constraints: ["node.labels.disk == ssd"] };
    const result = await stack.attempt({ VERSION: "v2" }, { deploy: { placement } });

    expect(result).toMatchObject({ code: 1, output: expect.stringContaining("node.labels.disk") });
    expect(await listed(stack.baton, "releases", stack.name)).toHaveLength(1);
    expect(await stack.started()).toMatchObject([{ signals: [] }]);
  });
});

test.concurrent("`update` changes the image and `rollback` brings the last one back", async ({ stack }) => {
  const [one, two] = [await appVariant(["ENV VERSION=one"]), await appVariant(["ENV VERSION=two"])];
  await stack.deploy({ VERSION: "either" }, { image: one, environment: undefined });
  const traffic = stack.traffic();

  await succeeds(stack.baton.cli("update", stack.service, "--image", two));
  expect((await request(stack.port)).version).toBe("two");
  await succeeds(stack.baton.cli("rollback", stack.name));
  expect((await request(stack.port)).version).toBe("one");

  expect(await traffic.stop()).toEqual([]);
});

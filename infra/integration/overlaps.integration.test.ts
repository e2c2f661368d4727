import { appVariant, fewestServing, freePort, mostAtOnce, versionsOf } from "@baton/infra/bed";
import { describe, expect } from "vitest";
import { test } from "./testing/stack.ts";

describe.concurrent("in mid-rollout", () => {
  test("the last of twenty deploys wins inside one budget, and the first is told so", async ({ stack }) => {
    const keys = { replicas: 3 };
    await stack.deploy({ VERSION: "v0", BOOT_MS: 1000 }, keys);
    const traffic = stack.traffic();
    const first = stack.attempt({ VERSION: "v1", BOOT_MS: 1000 }, { ...keys, update: { monitor: "3m" } });
    await stack.untilStarted("v1");

    for (let n = 2; n < 20; n++) await stack.deploy({ VERSION: `v${n}`, BOOT_MS: 1000 }, keys, "--detach");
    await stack.deploy({ VERSION: "v20", BOOT_MS: 1000 }, keys);

    expect(await first).toMatchObject({ code: 1, output: expect.stringContaining("superseded") });
    expect(await traffic.stop()).toEqual([]);
    expect(versionsOf(await stack.running())).toEqual(["v20", "v20", "v20"]);
    expect(fewestServing(await stack.started(), 1000)).toBe(2);
    expect(mostAtOnce(await stack.started())).toBe(3);
  });

  test("an old task that crashes has its slot filled once", async ({ stack }) => {
    await stack.deploy({ VERSION: "v1" }, { replicas: 3 });
    const deploying = stack.deploy({ VERSION: "v2", BOOT_MS: 5000 }, { replicas: 3 });
    const [replacement] = await stack.untilStarted("v2");

    await stack.crashSlot(replacement.name.includes(".3.") ? 1 : 3);
    await deploying;

    expect(versionsOf(await stack.started())).toEqual(["v1", "v1", "v1", "v2", "v2", "v2"]);
    expect(await stack.running()).toHaveLength(3);
  });

  test("a killed CLI stops nothing and leaves no lock", async ({ stack }) => {
    await stack.deploy({ VERSION: "v1" }, { replicas: 2 });
    const deploying = stack.attempt({ VERSION: "v2", BOOT_MS: 2000 }, { replicas: 2 });
    await stack.untilStarted("v2");

    deploying.child.kill("SIGKILL");

    expect((await deploying).code).toBeNull();
    await stack.untilRunning("v2", "v2");
    await stack.deploy({ VERSION: "v3" }, { replicas: 2 });
    expect(versionsOf(await stack.running())).toEqual(["v3", "v3"]);
  });
});

test.concurrent("when image and count change together, no old container is added", async ({ stack }) => {
  await stack.deploy({ VERSION: "v1" }, { replicas: 1 });

  await stack.deploy({ VERSION: "v2" }, { replicas: 3, image: await appVariant(["ENV BUILD=2"]) });

  expect(versionsOf(await stack.started())).toEqual(["v1", "v2", "v2", "v2"]);
});

describe.concurrent("start-first", () => {
  const update = { order: "start-first" };

  test.for([
    ["a host port", async () => ({ ports: [{ target: 80, published: await freePort(), mode: "host" }] })],
    ["a cap per node", async () => ({ deploy: { placement: { max_replicas_per_node: 1 } } })],
  ] as const)("with %s goes stop-first and says so", async ([, obstacle], { stack }) => {
    const keys = { update, ...(await obstacle()) };
    await stack.deploy({ VERSION: "v1" }, keys);

    const result = await stack.attempt({ VERSION: "v2" }, keys);

    expect(result).toMatchObject({ code: 0, output: expect.stringContaining("stop-first") });
    expect(mostAtOnce(await stack.started())).toBe(1);
  });

  test("with a writable volume warns, and does as it was told", async ({ stack }) => {
    const keys = { update, volumes: ["/data"] };
    await stack.deploy({ VERSION: "v1" }, keys);

    const result = await stack.attempt({ VERSION: "v2" }, keys);

    expect(result).toMatchObject({ code: 0, output: expect.stringMatching(/warning.*start-first/i) });
    expect(mostAtOnce(await stack.started())).toBe(2);
  });
});

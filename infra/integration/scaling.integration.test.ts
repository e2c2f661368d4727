import {
  healthcheck,
  idsOf,
  localEngine,
  openStream,
  request,
  sleep,
  succeeds,
  until,
  versionsOf,
} from "@baton/infra/bed";
import { describe, expect } from "vitest";
import { fuse, test } from "./testing/stack.ts";

const autoscale = (settings, keys = {}) => ({ "x-baton": { autoscale: settings }, ...keys });

async function statesOf(stack) {
  const containers = await (
    await localEngine()
  ).docker.listContainers({ all: true, filters: { name: [stack.service] } });
  return containers.map(({ State }) => State).join();
}
const untilOnly = (stack, state) => until(`one ${state} container`, async () => (await statesOf(stack)) === state);

describe.concurrent("sleep", () => {
  test.for([
    ["stop", "created", 2],
    ["pause", "paused", 1],
  ])(
    "with %s, a burst wakes it once, a stream keeps it awake, and a deploy proves itself",
    async ([mode, resting, starts], { stack }) => {
      // The engine's own probe, once a second, would block a thaw.
      const keys = autoscale({ max: 1, idle: "3s", sleep: mode }, { healthcheck: healthcheck({ interval: "1s" }) });
      await stack.deploy({ VERSION: "v1" }, keys);
      await untilOnly(stack, resting);
      expect(await succeeds(stack.baton.cli("ls"))).toContain("asleep");

      const opening = openStream(stack.port);
      const burst = await Promise.all(Array.from({ length: 50 }, () => request(stack.port, { method: "POST" })));
      const { socket } = await opening;
      await sleep(6000);

      expect(burst.filter(({ failure }) => failure)).toEqual([]);
      expect(await statesOf(stack)).toBe("running");
      expect(await stack.started()).toHaveLength(starts);
      socket.destroy();
      await untilOnly(stack, resting);
      await stack.deploy({ VERSION: "v2" }, keys);
      expect(await stack.started("v2")).toHaveLength(1);
      expect(await request(stack.port)).toMatchObject({ version: "v2" });
    },
  );

  test.for(["stop", "pause"])(
    "with %s, requests that race the going to sleep are not lost",
    async (mode, { stack }) => {
      await stack.deploy({ VERSION: "v1" }, autoscale({ max: 1, idle: "100ms", sleep: mode }));
      const answers = [];
      for (let pauseMs = 100; pauseMs < 1600; pauseMs += 125) {
        answers.push(await request(stack.port, { method: "POST" }));
        await sleep(pauseMs);
      }
      expect(answers.filter(({ failure }) => failure)).toEqual([]);
    },
  );

  test("a wake that fails gives held requests a 503, and `why` the cause", async ({ stack }) => {
    const { path, volumes, blow } = fuse();
    await stack.deploy({ VERSION: "v1", BROKEN_BY: path }, autoscale({ idle: "1s" }, { volumes }));
    await untilOnly(stack, "created");
    blow();

    expect(await request(stack.port)).toMatchObject({ failure: "503" });
    expect((await stack.baton.cli("why", stack.service)).output).toContain(
      "last wake failed: the task exited with code 1",
    );
  });
});

describe.concurrent("autoscale", () => {
  test("replicas follow requests up and down, and none is lost", async ({ stack }) => {
    await stack.deploy({ VERSION: "v1" }, autoscale({ min: 1, max: 3, concurrency: 4, window: "4s" }));
    const trickle = stack.traffic({ clients: 2, path: "/slow?ms=1000" });
    const burst = stack.traffic({ clients: 20, path: "/slow?ms=2000", pauseMs: 0 });

    await until("three to answer", () => burst.containers.size === 3);
    expect(await burst.stop()).toEqual([]);
    await stack.untilRunning("v1");

    expect(await trickle.stop()).toEqual([]);
    expect(await stack.baton.cli("scale", `${stack.service}=2`)).toMatchObject({
      code: 1,
      output: expect.stringContaining("autoscale"),
    });
  });

  test("a service with no port follows its CPU", async ({ stack }) => {
    const busy = {
      ports: [],
      healthcheck: { disable: true },
      entrypoint: ["bash", "-c", "while :; do :; done"],
      stop_signal: "SIGKILL",
    };
    const settings = (cpu) =>
      autoscale({ max: 2, cpu, window: "4s" }, { ...busy, deploy: { resources: { limits: { cpus: "0.05" } } } });
    await stack.deploy({ VERSION: "v1" }, settings(0.005));
    await stack.untilRunning("v1", "v1");

    await stack.deploy({ VERSION: "v1" }, settings(4));

    expect(await stack.untilRunning("v1")).toHaveLength(1);
  });
});

describe.concurrent("a canary", () => {
  const canary = (settings) => ({ replicas: 2, "x-baton": { canary: { min_requests: 10, ...settings } } });

  test("that is healthy but answers 500 is rolled back at once, on its share of the traffic", async ({ stack }) => {
    const keys = canary({ steps: [20], interval: "1h" });
    await stack.deploy({ VERSION: "v1" }, keys);
    const traffic = stack.traffic();

    const result = await stack.attempt({ VERSION: "v2", STATUS: 500 }, keys);

    const failed = await traffic.stop();
    const meanwhile = traffic.answers.indexOf(failed.at(-1)) - traffic.answers.indexOf(failed[0]) + 1;
    expect(result).toMatchObject({ code: 1, output: expect.stringContaining("the canary failed") });
    expect(failed.length).toBeGreaterThanOrEqual(10);
    expect(failed.length).toBeLessThan(0.2 * meanwhile + 3);
    expect(await stack.started("v1")).toMatchObject([{ signals: [] }, { signals: [] }]);
  });

  test("that is good goes on to the ordinary rollout", async ({ stack }) => {
    const keys = canary({ steps: [20, 50], interval: "1s" });
    await stack.deploy({ VERSION: "v1" }, keys);
    const traffic = stack.traffic();

    await stack.deploy({ VERSION: "v2" }, keys);

    expect(await traffic.stop()).toEqual([]);
    expect(versionsOf(await stack.running())).toEqual(["v2", "v2"]);
  });

  test("stops with a scale to 0, has the share that is shown once it is back, and is promoted as previewed", async ({
    stack,
  }) => {
    const keys = { ...canary({ steps: [{ percent: 10, manual: true }] }), replicas: 1 };
    const shown = () => stack.get(`services/${stack.service}`);
    const untilShare = () => until("the canary's share", async () => (await shown()).canary?.percent === 10);
    await stack.deploy({ VERSION: "v1" }, keys);
    await stack.deploy({ VERSION: "v2" }, keys, "--detach");
    await untilShare();

    await stack.expectAsPlanned((await stack.preview("scale", { replicas: { web: 0 } })).plan, () => stack.scale(0));
    expect([await stack.running(), (await request(stack.port)).failure]).toEqual([[], "503"]);
    expect(await shown()).toMatchObject({ canary: { percent: 0 }, reasonDetails: [{ code: "canary-at-zero" }] });

    await stack.scale(1);
    await untilShare();
    await until("the edge to use the canary", async () => (await request(stack.port)).version === "v2");
    const versions: string[] = [];
    for (let count = 0; count < 50; count++) versions.push((await request(stack.port)).version);
    expect(versions.toSorted()).toEqual([...Array(45).fill("v1"), ...Array(5).fill("v2")]);

    const promote = (expected: string) => stack.baton.cli("promote", stack.service, "--expect", expected);
    expect(await promote("2,web=2")).toMatchObject({ code: 1, stderr: expect.stringContaining("decided on step 2") });
    await stack.expectAsPlanned((await stack.preview("promote")).plan, async () => {
      await succeeds(promote("2,web=1"));
      await until("the release to end", async () => (await stack.get(`stacks/${stack.name}`)).state === "succeeded");
    });
    expect(versionsOf(await stack.running())).toEqual(["v2"]);
  });

  test("at 0% is for testers alone, until it is aborted or promoted", async ({ stack }) => {
    const keys = canary({ steps: [{ percent: 0, manual: true }, 100], interval: "1s" });
    const tester = () => request(stack.port, { headers: { "baton-canary": "always" } });
    await stack.deploy({ VERSION: "v1" }, keys);
    const before = idsOf(await stack.running());
    const traffic = stack.traffic();

    await stack.deploy({ VERSION: "v2" }, keys, "--detach");
    await until("a tester to reach v2", async () => (await tester()).version === "v2");
    await succeeds(stack.baton.cli("abort", stack.name));
    expect(idsOf(await stack.running())).toEqual(before);

    const deploying = stack.deploy({ VERSION: "v3" }, keys);
    await until("a tester to reach v3", async () => (await tester()).version === "v3");
    expect(traffic.versions).toEqual(new Set(["v1"]));
    await succeeds(stack.baton.cli("promote", stack.service));
    await deploying;

    expect(await traffic.stop()).toEqual([]);
    const firstNew = traffic.answers.find(({ version }) => version === "v3");
    expect(traffic.answers.filter(({ version, sentAt }) => version === "v1" && sentAt > firstNew.answeredAt)).toEqual(
      [],
    );
  });
});

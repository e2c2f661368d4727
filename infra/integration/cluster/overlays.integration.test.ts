import { writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  appImage,
  localEngine,
  request,
  scratchFolder,
  sealed,
  startBaton,
  startRedisProcess,
  succeeds,
  until,
} from "@baton/infra/bed";
import { expect, test } from "vitest";
import { relay } from "../stacks/testing/relay.ts";
import { app, enginesOf, openStack, shell, startAppHost } from "./testing/cluster.ts";

test.runIf(sealed)(
  "a stack on overlays keeps its names, data and secret through a flush and a power cut of each host",
  { timeout: 600_000 },
  async () => {
    const [redis, local, host] = await Promise.all([startRedisProcess(), localEngine(), startAppHost(), appImage()]);
    const baton = await startBaton({ BATON_REDIS_URL: redis.url });
    await succeeds(baton.cli("network", "enable"));
    await succeeds(baton.cli("node", "add", host.name, host.endpoint));
    const stack = await openStack(baton, [local, host]);
    // As a node has that was away when an earlier stack of this name was removed.
    for (const { docker } of [local, host])
      await docker.createNetwork({ Name: `${stack.name}_default`, Labels: { "baton.stack": stack.name } });
    const key = join(scratchFolder(), "key");
    writeFileSync(key, "sesame");
    const file = (VERSION, on?) =>
      JSON.stringify({
        services: {
          db: app({ VERSION }, { on, volumes: ["data:/data"], secrets: ["key"] }),
          web: relay("web", { port: stack.port, on: local }),
        },
        volumes: { data: {} },
        secrets: { key: { file: key } },
      });
    const untilNewestAnswers = async (containers: number) => {
      await stack.untilStarted(containers);
      const newest = () => stack.history.started(`${stack.name}_db`).at(-1).id;
      await until(
        "a call by name",
        async () => (await request(stack.port, { path: "/call/db" })).container === newest(),
      );
      return newest();
    };
    await stack.deploy(file("v1", host));
    await shell(host, await untilNewestAnswers(2), "echo kept >/data/row");
    const before = structuredClone(await stack.created());
    const traffic = stack.traffic({ method: "GET", path: "/call/db" });

    await redis.cli("flushall");
    await stack.deploy(file("v1"));
    expect(await traffic.stop()).toEqual([]);
    expect(await stack.created()).toEqual(before);

    await host.crash();
    await host.start();
    await untilNewestAnswers(3);
    await local.crash();
    await local.start();
    await untilNewestAnswers(4);
    await stack.deploy(file("v2"));

    expect(await shell(host, await untilNewestAnswers(5), "cat /data/row /run/secrets/key")).toBe("kept\nsesame");
    expect(enginesOf(await stack.started("db"))).toEqual(["host1", "host1", "host1"]);
  },
);

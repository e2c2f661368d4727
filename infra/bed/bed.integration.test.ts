import { Redis } from "ioredis";
import { describe, expect, test } from "vitest";
import { followProgress } from "../images/local-image.ts";
import {
  appImage,
  appVariant,
  freePort,
  healthTest,
  History,
  localEngine,
  mostAtOnce,
  request,
  run,
  sealed,
  startHost,
  startRedis,
  startRegistry,
  startSentinelGroup,
  Traffic,
  uniqueName,
  until,
} from "./index.ts";

async function runApp(engine, Image, name, port) {
  const PortBindings = { "80/tcp": [{ HostIp: engine.address, HostPort: `${port}` }] };
  const container = await engine.docker.createContainer({ name, Image, HostConfig: { PortBindings } });
  await container.start();
  await until("the app", async () => !(await request(port, { host: engine.address })).failure);
  return container;
}

test("the bed sees the faults that the suite rules out: an overlap and failed requests", async () => {
  const engine = await localEngine();
  const history = await History.record(engine);
  const [stack, port] = [uniqueName("bare"), await freePort()];
  const check = `HEALTHCHECK --interval=200ms CMD ${JSON.stringify(healthTest.slice(1))}`;
  const image = await appVariant(["ENV VERSION=v1", check]);
  const first = await runApp(engine, image, `${stack}_web.1`, port);
  await runApp(engine, await appImage(), `${stack}_web.2`, await freePort());
  await until("a passed health check", async () => (await first.inspect()).State.Health.Status === "healthy");
  const traffic = new Traffic(port, { host: engine.address });
  await until("an answer", () => traffic.versions.has("v1"));

  await first.stop();
  await until("a failure", () => traffic.answers.some(({ failure }) => failure));
  await history.caughtUp();

  expect(await traffic.stop()).not.toEqual([]);
  expect(mostAtOnce(history.started(stack))).toBe(2);
  expect(history.started(stack)[0]).toMatchObject({ signals: [15], exitCode: 0 });
  expect(history.running(stack)).toHaveLength(1);
});

describe.concurrent("the bed's parts", () => {
  test("Redis runs in a container", async () => {
    const redis = new Redis(await startRedis());
    expect(await redis.config("GET", "appendonly")).toEqual(["appendonly", "yes"]);
    redis.disconnect();
  });

  test("the sentinels promote the replica", async () => {
    const { servers } = await startSentinelGroup({ password: "p@ss" });
    await servers[0].daemon.kill();
    await until("a failover", async () => !(await servers[1].cli("role")).startsWith("slave"));
    expect(await servers[1].cli("set", "key", "value")).toBe("OK");
  });

  test.runIf(sealed)("there is no route out", async () => {
    await localEngine();
    expect(await run("ip", "route", "show", "default")).toBe("");
  });

  test.runIf(sealed)("a host pulls from the registry, and can be cut off, restarted and crashed", async () => {
    const [host, registry, port] = await Promise.all([startHost(), startRegistry(), freePort()]);
    const history = await History.record(host);
    const image = await registry.push(await localEngine(), await appImage(), "app:1");
    await followProgress(await host.docker.pull(image));
    const container = await runApp(host, image, "far_web.1", port);
    const reach = () => request(port, { host: host.address, signal: AbortSignal.timeout(1000) });

    await host.cut();
    expect((await reach()).failure).toBe("ABORT_ERR");
    await host.mend();
    await until("the host", async () => !(await reach()).failure);

    await host.restart();
    await container.start();
    await host.crash();
    expect((await reach()).failure).toBeDefined();
    await host.start();
    expect((await container.inspect()).State.Running).toBe(false);
    await container.remove();
    await history.caughtUp();
    expect(history.running("far")).toEqual([]);

    const torn = await registry.push(await localEngine(), await appVariant(["ENV TORN=1"]), "app:2");
    registry.tear(torn);
    await expect(host.docker.pull(torn).then(followProgress)).rejects.toThrow(/unknown|not found/);
  });
});

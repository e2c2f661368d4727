// One pass over what depends on the engine, for the engines that do not run the whole suite.
import {
  appImage,
  installBaton,
  localEngine,
  scratchFolder,
  startRedisProcess,
  succeeds,
  until,
  versionsOf,
} from "@baton/infra/bed";
import { expect, test } from "vitest";
import { app, enginesOf, openStack, startAppHost, untilAnswering, untilNode } from "./cluster/testing/cluster.ts";
import { addressOf, clientOf, killEdge, vipTraces } from "./stacks/testing/calls.ts";
import { relay } from "./stacks/testing/relay.ts";

test("a service that is called by name from another host is deployed, updated, healed and rolled back", async () => {
  const [redis, local, host] = await Promise.all([
    startRedisProcess(),
    localEngine(),
    startAppHost({ plainTcp: false }),
    appImage(),
  ]);
  for (const { docker } of [local, host])
    expect(JSON.stringify((await docker.info()).DriverStatus)).not.toContain("io.containerd");
  const baton = await installBaton({ BATON_REDIS_URL: redis.url, BATON_SECRET_KEY: "one key for both of the hosts" });
  const [edge] = ["edge", "api", "worker"].map((role) => baton.serve([role]));
  const far = { on: host, env: { BATON_DATA_DIR: scratchFolder("data") } };
  for (const role of ["edge", "worker"]) baton.serve([role], far);
  await Promise.all([untilNode(baton, local, "ready"), untilNode(baton, host, "ready")]);
  const cli = (...args: string[]) => succeeds(baton.cli(...args));
  await cli("network", "enable");
  const stack = await openStack(baton, [local, host]);
  const api = `${stack.name}_api`;
  const order = { order: "start-first", monitor: "100ms" };
  const deploy = (VERSION) =>
    stack.deploy({
      api: app({ VERSION }, { on: host, update: order, deploy: { rollback_config: order } }),
      caller: relay("caller", { on: local }),
    });

  await deploy("v1");
  expect(enginesOf(await stack.running())).toEqual(["host1", "local"]);
  const caller = clientOf(await addressOf(local, (await stack.running("caller"))[0].id, `2_${stack.name}_default`));
  const withNoFailedCall = async (change: () => Promise<unknown>) => {
    const clients = [caller.traffic("/call/api"), caller.traffic("/kept/api")];
    await change();
    for (const traffic of clients) await untilAnswering(traffic, await stack.running("api"));
    expect(await Promise.all(clients.map((traffic) => traffic.stop()))).toEqual([[], []]);
  };

  await withNoFailedCall(() => deploy("v2"));
  expect(await cli("exec", api, "sh", "-c", "echo $VERSION")).toBe("v2\n");
  expect(await cli("logs", api)).toContain("| v2 is listening");

  const [victim] = await stack.running("api");
  await host.docker.getContainer(victim.id).kill();
  await stack.untilStarted(3, "api");
  const newest = () => stack.history.started(api).at(-1).id;
  const untilNewestAnswers = () =>
    until("the new task to answer", async () => (await caller.get("/call/api?limit=5000")).container === newest());
  await untilNewestAnswers();

  await withNoFailedCall(() => cli("rollback", stack.name));
  expect(versionsOf(await stack.running("api"))).toEqual(["v1"]);

  await killEdge(edge);
  expect(await caller.get("/call/api")).toMatchObject({ container: newest() });

  await cli("rm", stack.name);
  await until("its VIPs to go", async () => (await Promise.all([local, host].map(vipTraces))).flat().length === 0);
  const left = ({ docker }) => docker.listNetworks({ filters: { name: [stack.name] } });
  await until("its networks to go", async () => (await Promise.all([local, host].map(left))).flat().length === 0);
});

// One pass over what depends on the engine, for the engines that do not run the whole suite.
import { appImage, localEngine, request, startBaton, succeeds, until, versionsOf } from "@baton/infra/bed";
import { expect, test } from "vitest";
import { app, enginesOf, openStack, startAppHost, untilAnswering } from "./cluster/testing/cluster.ts";
import { relay } from "./stacks/testing/relay.ts";

test("a service that is called by name from another host is deployed, updated, healed and rolled back", async () => {
  const [baton, local, host] = await Promise.all([startBaton(), localEngine(), startAppHost(), appImage()]);
  for (const { docker } of [local, host])
    expect(JSON.stringify((await docker.info()).DriverStatus)).not.toContain("io.containerd");
  const cli = (...args: string[]) => succeeds(baton.cli(...args));
  await cli("network", "enable");
  await cli("node", "add", host.name, host.endpoint);
  const stack = await openStack(baton, [local, host]);
  const api = `${stack.name}_api`;
  const order = { order: "start-first", monitor: "100ms" };
  const deploy = (VERSION) =>
    stack.deploy({
      api: app({ VERSION }, { on: host, update: order, deploy: { rollback_config: order } }),
      caller: relay("caller", { port: stack.port, on: local }),
    });
  const calls = { method: "GET", path: "/call/api" };
  const withNoFailedCall = async (change: () => Promise<unknown>) => {
    const traffic = stack.traffic({ ...calls, clients: 2 });
    await change();
    await untilAnswering(traffic, await stack.running("api"));
    expect(await traffic.stop()).toEqual([]);
  };

  await deploy("v1");
  expect(enginesOf(await stack.running())).toEqual(["host1", "local"]);

  await withNoFailedCall(() => deploy("v2"));
  expect(await cli("exec", api, "sh", "-c", "echo $VERSION")).toBe("v2\n");
  expect(await cli("logs", api)).toContain("| v2 is listening");

  const [victim] = await stack.running("api");
  await host.docker.getContainer(victim.id).kill();
  await stack.untilStarted(3, "api");
  const newest = () => stack.history.started(api).at(-1).id;
  await until("the new task to answer", async () => (await request(stack.port, calls)).container === newest());

  await withNoFailedCall(() => cli("rollback", stack.name));
  expect(versionsOf(await stack.running("api"))).toEqual(["v1"]);
});

import {
  appImage,
  installBaton,
  localEngine,
  mostAtOnce,
  request,
  scratchFolder,
  sealed,
  startSentinelGroup,
  succeeds,
  until,
  versionsOf,
} from "@baton/infra/bed";
import { beforeAll, describe, expect, test } from "vitest";
import { killEdge } from "../stacks/testing/calls.ts";
import { relay } from "../stacks/testing/relay.ts";
import { app, enginesOf, openStack, startAppHost, untilAnswering, untilNode } from "./testing/cluster.ts";

describe.runIf(sealed)("a second host with its own worker and edge, and no Docker port, on Sentinel", () => {
  let baton, group, local, host, far, farEdge;
  const open = () => openStack(baton, [local, host]);
  const untilFarEdge = (port: number) =>
    until("the second edge", async () => !(await request(port, { host: host.address })).failure);

  beforeAll(async () => {
    [group, local, host] = await Promise.all([
      startSentinelGroup({ password: "sesame" }),
      localEngine(),
      startAppHost({ plainTcp: false }),
      appImage(),
    ]);
    baton = await installBaton({ BATON_REDIS_URL: group.url, BATON_SECRET_KEY: "one key for both of the hosts" });
    for (const role of ["api", "worker", "edge"]) baton.serve([role]);
    far = { on: host, env: { BATON_DATA_DIR: scratchFolder("data") } };
    [farEdge] = ["edge", "worker"].map((role) => baton.serve([role], far));
    await Promise.all([untilNode(baton, local, "ready"), untilNode(baton, host, "ready")]);
  });

  test("both edges reach the tasks of both hosts, through an update in which the master dies", async () => {
    const stack = await open();
    const keys = { port: stack.port, replicas: 4, update: { order: "start-first" } };
    await stack.deploy({ web: app({ VERSION: "v1" }, keys) });
    const first = await stack.running();
    const clients = [stack.traffic(), stack.traffic({ host: host.address })];
    await Promise.all(clients.map((traffic) => untilAnswering(traffic, first)));
    expect(enginesOf(first)).toEqual(["host1", "host1", "local", "local"]);

    const deploying = stack.deploy({ web: app({ VERSION: "v2", BOOT_MS: 500 }, keys) });
    await stack.untilStarted(6);
    await group.servers[0].daemon.kill();
    await deploying;

    expect(await group.servers[1].cli("role")).toMatch(/^master/);
    const last = await stack.running();
    await Promise.all(clients.map((traffic) => untilAnswering(traffic, last)));
    expect(await Promise.all(clients.map((traffic) => traffic.stop()))).toEqual([[], []]);
    expect(versionsOf(last)).toEqual(["v2", "v2", "v2", "v2"]);
    expect((await stack.created()).map(({ starts }) => starts)).toEqual(Array(8).fill(1));
    expect(mostAtOnce(await stack.started())).toBe(5);
  });

  test("a stop waits for what a lagging edge has in flight, and for a dead edge only until its lease ends", async () => {
    const stack = await open();
    // Longer than the test may take, so it cannot be what lets a stop through.
    await stack.deploy({
      web: app({ VERSION: "v1" }, { port: stack.port, replicas: 3, "x-baton": { drain_timeout: "1h" } }),
    });
    await untilFarEdge(stack.port);
    const slow = stack.traffic({ host: host.address, path: "/slow?ms=1000", clients: 6 });
    await untilAnswering(slow, await stack.running());

    farEdge.signal("SIGSTOP");
    // Not the command, which a loaded machine may be so slow to start that the frozen edge's lease ends.
    await baton.api(`/v1/stacks/${stack.name}/scale`, { method: "POST", body: { replicas: { web: 2 } } });
    await stack.untilReason("web", /has not confirmed/);
    const thawedAt = Date.now();
    farEdge.signal("SIGCONT");
    await until("a task to stop", () => stack.history.running(stack.name).length === 2);

    expect(await slow.stop()).toEqual([]);
    const signalled = (await stack.started()).flatMap(({ signalledAt }) => signalledAt ?? []);
    expect(signalled).toHaveLength(1);
    expect(signalled[0]).toBeGreaterThanOrEqual(thawedAt);

    const near = stack.traffic();
    await farEdge.kill();
    await succeeds(baton.cli("scale", `${stack.name}_web=1`));
    expect(await near.stop()).toEqual([]);
    expect(await stack.running()).toHaveLength(1);
  });

  test("a stack that began on bridges calls across hosts with no failed call, and also with an edge dead", async () => {
    farEdge = baton.serve(["edge"], far);
    const stack = await open();
    const update = { order: "start-first" };
    const deploy = (VERSION, on) =>
      stack.deploy({
        api: app({ VERSION }, { on, update }),
        caller: relay("caller", { port: stack.port, on: host, update }),
      });
    await deploy("v1", host);
    await untilFarEdge(stack.port);
    const clients = ["/call/api", "/kept/api"].map((path) => stack.traffic({ method: "GET", path, clients: 1 }));

    await succeeds(baton.cli("network", "enable"));
    await deploy("v1", host);
    await deploy("v2", local);

    await until("v2 to answer", () => clients.every(({ versions }) => versions.has("v2")));
    expect(await Promise.all(clients.map((traffic) => traffic.stop()))).toEqual([[], []]);
    expect(enginesOf(await stack.running())).toEqual(["host1", "local"]);
    await killEdge(farEdge);
    expect(await request(stack.port, { path: "/call/api" })).toMatchObject({ version: "v2" });
  });
});

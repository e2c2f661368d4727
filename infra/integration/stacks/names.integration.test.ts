import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import {
  appImage,
  appImageName,
  freePort,
  localEngine,
  request,
  sealed,
  startBaton,
  succeeds,
  uniqueName,
  until,
} from "@baton/infra/bed";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { app, enginesOf, openStack, startAppHost, untilAnswering } from "../cluster/testing/cluster.ts";
import { lookUp, relay } from "./testing/relay.ts";

let baton, local;

beforeAll(async () => {
  [baton, local] = await Promise.all([startBaton(), localEngine(), appImage()]);
});

/** The called service answers 503 for a second after it listens, and cuts every request when it is signalled. */
const pair = ({ port }, { api = "v1", caller = "v1" }, on: object[] = []) => ({
  api: app({ VERSION: api, WARM_MS: 1000 }, { replicas: 2, on: on[0], update: { order: "start-first" } }),
  caller: relay(caller, { port, on: on[1], update: { order: "start-first" } }),
});

/** No edge sees a direct call, so none is promised to survive its task's stop. But none may reach an unready task. */
const unreadyAnswers = async (traffic) => (await traffic.stop()).filter(({ failure }) => failure === "503");

/** When each container left a network, which is how it loses its names. */
async function recordDisconnects({ docker }) {
  const disconnects: { id: string; at: number }[] = [];
  const events = await docker.getEvents({ filters: { type: ["network"], event: ["disconnect"] } });
  onTestFinished(() => void events.destroy());
  const lines = createInterface({ input: events }).on("error", () => {});
  lines.on("line", (line) => {
    const { Actor, timeNano } = JSON.parse(line);
    disconnects.push({ id: Actor.Attributes.container.slice(0, 12), at: timeNano / 1e6 });
  });
  return disconnects;
}

describe("on bridges", () => {
  test.runIf(sealed)(
    "a name and its VIP work on the networks that their service has joined, and on no other",
    async () => {
      const [stack, backPort] = [await openStack(baton, [local]), await freePort()];
      const services = {
        front: relay("front", { port: stack.port, networks: ["front"] }),
        back: relay("back", { port: backPort, networks: ["back"] }),
        api: app({ VERSION: "api" }, { replicas: 2, networks: { front: { aliases: ["api.internal"] }, back: {} } }),
        db: relay("db", { networks: ["back"] }),
      };
      await stack.deploy(JSON.stringify({ services, networks: { front: {}, back: { internal: true } } }));
      const addressesOf = async (service: string, network: string) => {
        const details = (await stack.running(service)).map(({ id }) => local.docker.getContainer(id).inspect());
        const joined = (await Promise.all(details)).map(({ NetworkSettings }) => NetworkSettings.Networks);
        return new Set(joined.map((networks) => networks[`${stack.name}_${network}`].IPAddress));
      };

      const [holder] = await local.docker.listContainers({
        filters: { label: [`baton.vip.service=${stack.name}_api`] },
      });
      const vipOn = (network: string) =>
        new Set([holder.NetworkSettings.Networks[`${stack.name}_${network}`].IPAddress]);

      for (const name of ["api", "api.internal", `${stack.name}_api`])
        expect(await lookUp(stack.port, name), name).toEqual(vipOn("front"));
      for (const name of ["tasks.api", `tasks.${stack.name}_api`])
        expect(await lookUp(stack.port, name), name).toEqual(await addressesOf("api", "front"));
      expect(await lookUp(backPort, "api")).toEqual(vipOn("back"));
      expect(await lookUp(backPort, "tasks.api")).toEqual(await addressesOf("api", "back"));
      expect(await request(backPort, { path: "/call/db" })).toMatchObject({ version: "db" });
      const hidden = [lookUp(stack.port, "db"), lookUp(stack.port, "back"), lookUp(backPort, "api.internal")];
      expect((await Promise.all(hidden)).map(({ size }) => size)).toEqual([0, 0, 0]);

      const [[front], [back]] = [vipOn("front"), vipOn("back")];
      const failureOf = async (port: number, path: string) => (await request(port, { path })).failure;
      expect(await failureOf(backPort, `/call/db/call/${back}`)).toBeUndefined();
      const closed = [
        failureOf(stack.port, `/call/${back}?limit=2000`),
        failureOf(backPort, `/call/db/call/${front}?limit=2000`),
      ];
      expect(await Promise.all(closed)).toEqual(["502", "502"]);
    },
  );

  test.runIf(sealed)("an external network joins stacks and other containers, and outlives `rm`", async () => {
    const [one, two, name] = [await openStack(baton, [local]), await openStack(baton, [local]), uniqueName("shared")];
    const file = (services) => JSON.stringify({ services, networks: { default: { name, external: true } } });
    const api = file({ api: app({ VERSION: "api" }) });
    expect(await one.attempt(api)).toMatchObject({ code: 1, output: expect.stringContaining("docker network create") });
    const network = await local.docker.createNetwork({ Name: name });
    const legacy = await local.docker.createContainer({
      name: uniqueName("legacy"),
      Image: appImageName,
      Env: ["VERSION=legacy"],
      NetworkingConfig: { EndpointsConfig: { [name]: { Aliases: ["legacy"] } } },
    });
    await legacy.start();

    await Promise.all([one.deploy(api), two.deploy(file({ caller: relay("v1", { port: two.port }) }))]);

    expect(await request(two.port, { path: `/kept/${one.name}_api` })).toMatchObject({ version: "api" });
    const traffic = two.traffic({ method: "GET", path: `/kept/${one.name}_api`, clients: 2 });
    await one.deploy(file({ api: app({ VERSION: "v2" }) }));
    await until("a v2 to answer", () => traffic.versions.has("v2"));
    expect(await traffic.stop()).toEqual([]);
    await until(
      "the other container",
      async () => (await request(two.port, { path: "/call/legacy" })).version === "legacy",
    );
    await legacy.remove({ force: true });
    await succeeds(baton.cli("rm", one.name, two.name));
    expect((await network.inspect()).Containers).toEqual({});
  });

  test.runIf(sealed)("a running service gets its VIP with no failed call and no restart", async () => {
    const stack = await openStack(baton, [local]);
    const deploy = (endpoint_mode) =>
      stack.deploy({
        api: app({ VERSION: "v1" }, { deploy: { endpoint_mode } }),
        caller: relay("v1", { port: stack.port }),
      });
    await deploy("dnsrr");
    const traffic = stack.traffic({ method: "GET", path: "/call/api", pauseMs: 20 });

    await deploy("vip");

    await until("the name to lead to the VIP too", async () => (await lookUp(stack.port, "api")).size === 2);
    const { length: calls } = traffic.answers;
    await until("further calls", () => traffic.answers.length > calls + 20);
    expect(await traffic.stop()).toEqual([]);
    expect(await stack.started()).toHaveLength(2);
  });

  test("a worker with no check and no port is never off its network, so its first calls work", async () => {
    const stack = await openStack(baton, [local]);
    const since = Math.floor(Date.now() / 1000);

    await stack.deploy({
      worker: app({ VERSION: "worker" }, { healthcheck: undefined }),
      api: relay("v1", { port: stack.port }),
    });

    const filters = { network: [`${stack.name}_default`], event: ["disconnect"] };
    const events = await text(await local.docker.getEvents({ since, until: Date.now() / 1000, filters }));
    const [[worker], [api]] = [await stack.running("worker"), await stack.running("api")];
    expect([events.includes(worker.id), events.includes(api.id)]).toEqual([false, true]);
    expect((await lookUp(stack.port, "worker")).size).toBe(1);
  });
});

describe.runIf(sealed)("across two hosts", () => {
  let host;

  beforeAll(async () => {
    host = await startAppHost();
    await succeeds(baton.cli("node", "add", host.name, host.endpoint));
  });

  test("a drain moves services that share a bridge to one other node", async () => {
    const stack = await openStack(baton, [local, host]);
    await stack.deploy(pair(stack, {}));
    const [home] = enginesOf(await stack.running());
    onTestFinished(async () => void (await succeeds(baton.cli("node", "activate", home))));

    await succeeds(baton.cli("node", "drain", home));

    expect(enginesOf(await stack.running())).toEqual(Array(3).fill(home === "local" ? "host1" : "local"));
    expect(await request(stack.port, { path: "/call/api" })).toMatchObject({ version: "v1" });
  });

  test("a stack that began on bridges stays on one node, then moves to overlays and spreads", async () => {
    const stack = await openStack(baton, [local, host]);
    const first = await stack.attempt(pair(stack, {}));
    const engines = new Set(enginesOf(await stack.running()));
    expect(first).toMatchObject({ code: 0, output: expect.stringContaining("kept on one node") });
    expect(engines.size).toBe(1);
    const traffic = stack.traffic({ method: "GET", path: "/call/api" });

    await succeeds(baton.cli("network", "enable"));
    await stack.deploy(pair(stack, {}));
    await succeeds(baton.cli("scale", `${stack.name}_api=4`));

    const apis = await stack.running("api");
    await untilAnswering(traffic, apis);
    expect(await unreadyAnswers(traffic)).toEqual([]);
    expect(enginesOf(apis)).toEqual(["host1", "host1", "local", "local"]);
  });

  test("with a node that has no edge, a task has its names from when it is ready until well before its stop", async () => {
    const stack = await openStack(baton, [local, host]);
    await succeeds(baton.cli("network", "enable"));

    const on = [host, local];
    await stack.deploy(pair(stack, {}, on));
    const [old, disconnects] = [await stack.running("api"), await recordDisconnects(host)];
    const traffic = stack.traffic({ method: "GET", path: "/call/api" });

    await stack.deploy(pair(stack, { api: "v2" }, on));

    await until("a v2 to answer", () => traffic.versions.has("v2"));
    expect(await unreadyAnswers(traffic)).toEqual([]);
    await stack.history.caughtUp();
    for (const { id, signalledAt } of old)
      expect(disconnects.find((one) => one.id === id)?.at).toBeLessThanOrEqual(signalledAt - 1250);

    // These make their calls while their own task is being drained.
    const late = [100, 130, 170, 230].map((ms) =>
      stack.traffic({ method: "GET", path: `/call/api?after=${ms}`, clients: 1 }),
    );
    await stack.deploy(pair(stack, { api: "v2", caller: "v2" }, on));
    expect((await Promise.all(late.map((each) => each.stop()))).flat()).toEqual([]);

    expect(enginesOf(await stack.running("api"))).toEqual(["host1", "host1"]);
    await succeeds(baton.cli("rm", stack.name));
    const left = ({ docker }) => docker.listNetworks({ filters: { name: [stack.name] } });
    await until("its networks to go", async () => (await Promise.all([local, host].map(left))).flat().length === 0);
  });
});

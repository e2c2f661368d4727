import {
  appImageName,
  fewestServing,
  idsOf,
  localEngine,
  mostAtOnce,
  sealed,
  startBaton,
  succeeds,
  until,
  versionsOf,
} from "@baton/infra/bed";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { app, enginesOf, openStack, shell, untilAnswering, untilNode } from "./testing/cluster.ts";
import { startSshHost, startTlsHost } from "./testing/guarded-hosts.ts";

describe.runIf(sealed)("three nodes: on a socket, behind TLS and behind ssh", () => {
  let baton, local, host1, host2;
  const open = () => openStack(baton, [local, host1, host2]);
  const node = (...words: string[]) => succeeds(baton.cli("node", ...words));
  const addHosts = () => Promise.all([host1, host2].map(({ name, access }) => node("add", name, ...access)));
  const activateAfterwards = ({ name }) => onTestFinished(async () => void (await node("activate", name)));

  beforeAll(async () => {
    [baton, local, host1, host2] = await Promise.all([startBaton(), localEngine(), startTlsHost(), startSshHost()]);
  });

  test("adding nodes interrupts nothing, and later replicas go to them", async () => {
    const stack = await open();
    await stack.deploy({ web: app({ VERSION: "v1" }, { port: stack.port, replicas: 2 }) });
    const first = await stack.running();
    const traffic = stack.traffic();

    await addHosts();
    await stack.deploy({ web: app({ VERSION: "v1" }, { port: stack.port, replicas: 4 }) });

    await untilAnswering(traffic, await stack.running());
    expect(await traffic.stop()).toEqual([]);
    expect(first).toMatchObject([{ signals: [] }, { signals: [] }]);
    expect(enginesOf(await stack.created())).toEqual(["host1", "host2", "local", "local"]);
  });

  describe("once added", () => {
    beforeAll(async () => void (await addHosts()));

    test("a global update takes one node at a time, through new labels and a further version", async () => {
      const stack = await open();
      const version = (VERSION, BOOT_MS) => ({
        web: app({ VERSION, BOOT_MS }, { port: stack.port, deploy: { mode: "global" } }),
      });
      await stack.deploy(version("v1", 1500));
      const traffic = stack.traffic();

      await stack.deploy(version("v2", 600_000), "--detach");
      await stack.untilStarted(4);
      await Promise.all([local, host1, host2].map(({ name }) => node("update", "--label-add", "rack=a", name)));
      await stack.deploy(version("v3", 1500));

      const started = await stack.started();
      expect(await traffic.stop()).toEqual([]);
      expect(versionsOf(started)).toEqual(["v1", "v1", "v1", "v2", "v3", "v3", "v3"]);
      const served = started.filter((life) => life.version !== "v2");
      expect(fewestServing(served, 1500)).toBe(2);
      expect(mostAtOnce(started)).toBe(3);
      expect(enginesOf(await stack.running())).toEqual(["host1", "host2", "local"]);
    });

    test("a drain moves start-first tasks one by one, each after its replacement is up", async () => {
      const stack = await open();
      const keys = { port: stack.port, replicas: 6, update: { order: "start-first" } };
      await stack.deploy({ web: app({ VERSION: "v1", BOOT_MS: 500 }, keys) });
      const traffic = stack.traffic();
      activateAfterwards(host1);

      await node("drain", "host1");

      const started = await stack.started();
      expect(await traffic.stop()).toEqual([]);
      expect(enginesOf(await stack.running())).toEqual(["host2", "host2", "host2", "local", "local", "local"]);
      expect([started.length, fewestServing(started, 500), mostAtOnce(started)]).toEqual([8, 6, 7]);
    });

    test("a drain with no room waits, says why for each node, and ends once there is room", async () => {
      const stack = await open();
      const deploy = { placement: { constraints: ["node.labels.disk == ssd"], max_replicas_per_node: 1 } };
      await Promise.all(["host1", "host2"].map((name) => node("update", "--label-add", "disk=ssd", name)));
      await stack.deploy({ web: app({ VERSION: "v1" }, { port: stack.port, replicas: 2, deploy }) });
      const traffic = stack.traffic();
      activateAfterwards(host1);

      const draining = baton.cli("node", "drain", "host1");
      await stack.untilReason("web", /has no node/);
      const why = await succeeds(baton.cli("why", `${stack.name}_web`));
      expect(why).toMatch(/host1 is drained; host2 already has 1 replica.*; local does not meet node.labels.disk/);
      expect(await stack.created()).toMatchObject([{ signals: [] }, { signals: [] }]);
      expect(draining.child.exitCode).toBeNull();
      await node("update", "--label-add", "disk=ssd", "local");
      await succeeds(draining);

      expect(await traffic.stop()).toEqual([]);
      expect(enginesOf(await stack.running())).toEqual(["host2", "local"]);
    });

    test.for(["restart", "crash"])("an engine's %s uses up no max_attempts", async (fault) => {
      const stack = await open();
      const keys = (restart_policy) => ({ on: host2, deploy: { restart_policy } });
      await stack.deploy({
        web: app({ VERSION: "v1", SHUTDOWN_MS: 2000 }, { port: stack.port, ...keys({ max_attempts: 1 }) }),
        // It exits 0 while Docker still waits for the other, which must not pass for having completed.
        queue: app({ VERSION: "v1" }, keys({ condition: "on-failure", max_attempts: 1 })),
      });
      const untilServing = async (count: number) => {
        await stack.untilStarted(count, "web");
        const traffic = stack.traffic({ method: "GET", clients: 1 });
        await untilAnswering(traffic, stack.history.started(`${stack.name}_web`).slice(-1));
        await traffic.stop();
      };

      await (fault === "restart" ? host2.restart() : host2.crash().then(host2.start));
      await Promise.all([untilServing(2), stack.untilStarted(2, "queue")]);
      await host2.docker.getContainer((await stack.started("web")).at(-1).id).kill();
      await untilServing(3);

      const containers = () => host2.docker.listContainers({ all: true, filters: { name: [stack.name] } });
      await until("the stopped containers to be removed", async () => (await containers()).length === 2);
      expect((await stack.started()).map(({ starts }) => starts)).toEqual([1, 1, 1, 1, 1]);
    });

    test("a slot stays with its volume through a drain and `rm`, until `node rm --force`", async () => {
      const stack = await open();
      const file = (VERSION, on?) =>
        JSON.stringify({ services: { db: app({ VERSION }, { on, volumes: ["data:/data"] }) }, volumes: { data: {} } });
      await stack.deploy(file("v1", host1));
      await shell(host1, (await stack.running())[0].id, "echo kept >/data/row");

      const drain = await baton.cli("node", "drain", "host1");
      await succeeds(baton.cli("rm", stack.name));
      await stack.deploy(file("v2"));
      const removal = await baton.cli("node", "rm", "host1");

      expect(drain).toMatchObject({ code: 1, output: expect.stringContaining(`${stack.name}_db`) });
      expect(removal.code).not.toBe(0);
      expect(removal.output).toContain("--force");
      expect(enginesOf(await stack.created())).toEqual(["host1", "host1"]);
      expect(await shell(host1, (await stack.running())[0].id, "cat /data/row")).toBe("kept");

      await node("rm", "--force", "host1");
      await stack.untilStarted(3);
      expect(enginesOf(await stack.running())).not.toContain("host1");
      await host1.docker.getVolume(`${stack.name}_data`).inspect();
      await node("add", "host1", ...host1.access);
    });

    test("a lost host's tasks move or wait as told; on its return strays go and foreign containers stay", async () => {
      const [web, waiting] = [await open(), await open()];
      const cron = (on?) => ({ cron: app({ VERSION: "cron" }, { on, "x-baton": { on_node_loss: "wait" } }) });
      await Promise.all([
        web.deploy({ web: app({ VERSION: "v1" }, { port: web.port, replicas: 3 }) }),
        waiting.deploy(cron(host1)).then(() => waiting.deploy(cron())),
      ]);
      const stray = (await web.running()).find(({ engine }) => engine === "host1");
      // An image made from a task's container carries all of Baton's labels.
      const { Labels } = (await host1.docker.getContainer(stray.id).inspect()).Config;
      const foreign = await host1.docker.createContainer({ Image: appImageName, Cmd: ["sleep", "600"], Labels });
      await foreign.start();
      const whileCut = web.traffic({ method: "GET" });
      await untilAnswering(whileCut, [stray]);

      await host1.cut();
      await web.untilStarted(4);
      await untilAnswering(whileCut, (await web.started()).slice(-1));
      await waiting.untilReason("cron", /waits for host1, which is lost/);
      expect(await whileCut.stop()).toEqual([]);

      const afterwards = web.traffic();
      await host1.mend();
      await untilNode(baton, host1, "ready");
      await until("the stray to be removed", () => stray.removedAt);

      expect(await afterwards.stop()).toEqual([]);
      expect([...afterwards.containers].toSorted()).toEqual(idsOf(await web.running()));
      expect(await web.created()).toHaveLength(4);
      expect(await waiting.created()).toMatchObject([{ engine: "host1", signals: [] }]);
      expect((await foreign.inspect()).State.Running).toBe(true);
    });
  });
});

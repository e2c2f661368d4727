// What each fault costs the calls between services, as docs/calls.md lists it. The tests share one stack, in order.
import { join } from "node:path";
import { redirectPrefix } from "@baton/core";
import {
  appImage,
  appImageName,
  History,
  idsOf,
  installBaton,
  localEngine,
  run,
  scratchFolder,
  sealed,
  startRedisProcess,
  succeeds,
  uniqueName,
  until,
} from "@baton/infra/bed";
import { beforeAll, describe, expect, test } from "vitest";
import { shell, untilNode } from "../cluster/testing/cluster.ts";
import { addressOf, clientOf, killEdge, protocols, udpAnswer, vipTraces } from "./testing/calls.ts";
import { relay } from "./testing/relay.ts";

describe.runIf(sealed)("calls between services", () => {
  const stack = uniqueName("stack");
  const daemons: any = {};
  let baton, redis, local, history, web, peer, vips;

  const serve = (...roles: string[]) => roles.forEach((role) => (daemons[role] = baton.serve([role])));
  const stopBaton = () => Promise.all(Object.values<any>(daemons).map((daemon) => daemon.stop()));
  const services = (VERSION) => ({ api: protocols(VERSION), web: relay("web", {}), peer: protocols("peer") });
  const deploy = (VERSION) => succeeds(baton.deploy(stack, services(VERSION)));
  const running = async (service: string) => (await history.caughtUp(), history.running(`${stack}_${service}`));
  const addressOfTask = async (service: string) => addressOf(local, (await running(service))[0].id, `${stack}_default`);
  const findCallers = async () => {
    [web, peer] = [clientOf(await addressOfTask("web")), clientOf(await addressOfTask("peer"))];
  };
  const untilCalled = () => until("a call to succeed", async () => !(await web.get("/call/api?limit=5000")).failure);
  /** Only the edge passes a request on without its Connection header. */
  const passesEdge = async () => {
    const response = await fetch(`http://${await addressOfTask("web")}/call/api/headers?limit=5000`);
    return response.ok && !(await response.text()).includes("Connection");
  };
  const untilMore = async (traffic) => {
    const before = traffic.answers.length;
    await until("further calls", () => traffic.answers.length > before + 5);
  };

  beforeAll(async () => {
    [redis, local] = await Promise.all([startRedisProcess(), localEngine(), appImage()]);
    // As ufw sets it.
    await run("iptables", "-A", "INPUT", "-i", "lo", "-j", "ACCEPT");
    await run("iptables", "-A", "INPUT", "-m", "conntrack", "--ctstate", "ESTABLISHED,RELATED", "-j", "ACCEPT");
    await run("iptables", "-P", "INPUT", "DROP");
    [baton, history] = await Promise.all([installBaton({ BATON_REDIS_URL: redis.url }), History.record(local)]);
    serve("api", "worker", "edge");
    await untilNode(baton, local, "ready");
    await deploy("v1");
    await findCallers();
    vips = await web.lookUp("api");
  });

  test("pass the edge though the host drops input", async () => {
    await until("a call to pass the edge", passesEdge);
    expect(await udpAnswer(peer, "api")).toMatchObject({ version: "v1" });
    expect(vips).toHaveLength(1);
    expect(vips).not.toContain(await addressOfTask("api"));
  });

  test("cannot be made by a container on another network", async () => {
    const stranger = await local.docker.createContainer({ Image: appImageName, Cmd: ["sleep", "600"] });
    await stranger.start();
    const rule = (await run("nft", "list", "chain", "ip", "baton", "calls"))
      .split("\n")
      .find((line) => line.includes(`${vips[0]} `))!;
    const [, port] = /dport set (\d+)/.exec(rule)!;
    const redirected = [...redirectPrefix(`${stack}_api`), 0, 80].join(".");
    const { Gateway } = (await stranger.inspect()).NetworkSettings.Networks.bridge;
    const ask = (id: string, target: string) =>
      shell(
        local,
        id,
        `node -e 'http.get("http://${target}/", { signal: AbortSignal.timeout(3000) }, () => console.log("answered")).on("error", () => console.log("closed"))'`,
      );
    await run("iptables", "-P", "INPUT", "ACCEPT");

    const targets = [vips[0], `${redirected}:${port}`, `${Gateway}:${port}`];
    expect(await Promise.all(targets.map((target) => ask(stranger.id, target)))).toEqual([
      "closed",
      "closed",
      "closed",
    ]);
    // The host itself gets through, which shows that these are the right address and port.
    expect(await (await fetch(`http://${redirected}:${port}/`)).json()).toMatchObject({ version: "v1" });
    await run("iptables", "-P", "INPUT", "DROP");
    await stranger.remove({ force: true });
  });

  test("lose nothing to a reload of the edge, or while Redis is down", async () => {
    const clients = [
      web.traffic("/call/api"),
      web.traffic("/kept/api"),
      peer.traffic("/unary/api"),
      peer.traffic("/stream/api/tcp"),
    ];
    const children = async () => (await run("ps", "-o", "pid=", "--ppid", `${daemons.edge.pid}`)).trim().split(/\s+/);
    await Promise.all(clients.map(untilMore));
    const before = await children();

    process.kill(daemons.edge.pid, "SIGHUP");
    await until("the old process to stop listening", async () => {
      const listening = await run("ss", "-Htlnp");
      return (await children()).length > before.length && before.every((pid) => !listening.includes(`pid=${pid},`));
    });
    await Promise.all(clients.map(untilMore));
    await redis.daemon.kill();
    await Promise.all(clients.map(untilMore));
    await redis.start();

    expect(await Promise.all(clients.map((traffic) => traffic.stop()))).toEqual([[], [], [], []]);
    expect(await children()).toEqual(expect.arrayContaining(before));
    await peer.get("/close");
    await until("the old process to end", async () => (await children()).every((pid) => !before.includes(pid)));
  });

  test("go straight to a task while the edge is dead, and pass the next edge", async () => {
    await killEdge(daemons.edge);
    const traffic = web.traffic("/call/api");
    await untilMore(traffic);
    expect(await passesEdge()).toBe(false);

    serve("edge");
    await until("a call to pass the edge", passesEdge);

    expect(await traffic.stop()).toEqual([]);
  });

  test("keep their address when its holder is killed", async () => {
    const traffic = web.traffic("/kept/api");
    const holders = () => local.docker.listContainers({ filters: { label: [`baton.vip.service=${stack}_api`] } });
    const [{ Id }] = await holders();
    await untilCalled();

    await local.docker.getContainer(Id).kill();

    await until("the next holder", async () => (await holders()).some((holder) => holder.Id !== Id));
    await until("the name to resolve", async () => (await web.lookUp("api")).length > 0);
    expect(await web.lookUp("api")).toEqual(vips);
    await untilMore(traffic);
    expect(await traffic.stop()).toEqual([]);
  });

  test("lose nothing to an emptied Redis, the deploy that follows, or an update after that", async () => {
    const clients = [web.traffic("/call/api"), web.traffic("/kept/api")];
    const before = idsOf(history.running(stack));

    await redis.cli("flushall");
    await untilNode(baton, local, "ready");
    await deploy("v1");
    expect(idsOf(history.running(stack))).toEqual(before);
    await deploy("v2");

    await until("v2 to answer", () => clients.every(({ versions }) => versions.has("v2")));
    expect(await Promise.all(clients.map((traffic) => traffic.stop()))).toEqual([[], []]);
    expect(await web.lookUp("api")).toEqual(vips);
  });

  test("work while Baton is stopped, also after the firewall is flushed", async () => {
    await stopBaton();
    expect(await web.get("/call/api")).toMatchObject({ version: "v2" });

    await run("nft", "flush", "ruleset");

    await untilCalled();
    expect(await udpAnswer(peer, "api")).toMatchObject({ version: "v2" });
    serve("api", "worker", "edge");
    await until("a call to pass the edge", passesEdge);
  });

  test("resume at the same address after Docker has restarted", async () => {
    const before = history.started(stack).length;

    await local.restart();

    await until("the tasks to start again", () => history.started(stack).length >= before + 3);
    await until("a call to pass the edge", () => findCallers().then(passesEdge));
    expect(await web.lookUp("api")).toEqual(vips);
  });

  test("leave no container, rule or route after `rm`", async () => {
    expect((await vipTraces(local)).join()).toMatch(/router.*table ip baton.*INPUT.*DOCKER-USER.*dev br-/);

    await succeeds(baton.cli("rm", stack));

    expect(await vipTraces(local)).toEqual([]);
  });

  test("go by the tasks' own names on a host without nft, as `plan` says", async () => {
    await Promise.all([stopBaton(), local.stop()]);
    // Hides the program in this file's own mount namespace.
    const upper = scratchFolder("upper");
    await run("mknod", join(upper, "nft"), "c", "0", "0");
    await run("mount", "-t", "overlay", "-o", `lowerdir=${upper}:/usr/sbin`, "overlay", "/usr/sbin");
    await local.start();
    serve("api", "worker", "edge");
    await baton.ready();

    const { api, web: caller } = services("v3");
    const file = baton.file({ api, web: caller });
    await until("the warning", async () =>
      /go straight to tasks.*nft is missing/s.test((await baton.cli("plan", "-c", file, stack)).output),
    );
    await succeeds(baton.cli("deploy", "-c", file, stack));

    web = clientOf(await addressOfTask("web"));
    expect(await web.lookUp("api")).toEqual([await addressOfTask("api")]);
    expect(await web.get("/call/api")).toMatchObject({ version: "v3" });
    expect(await local.docker.listContainers({ all: true, filters: { label: ["baton.vip"] } })).toEqual([]);
  });
});

import { once } from "node:events";
import { appendFileSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import {
  atEnd,
  freePort,
  installBaton,
  listed,
  localEngine,
  programPath,
  request,
  scratchFolder,
  sealed,
  startBaton,
  succeeds,
  until,
} from "@baton/infra/bed";
import { describe, expect, test } from "vitest";
import { importImage } from "../images/local-image.ts";
import { Stack } from "./testing/stack.ts";

const childrenOf = (pid) => readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean);
const commandOf = (pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ");
const answers = (port) => until("an answer", async () => !(await request(port)).failure);

async function occupy(port) {
  const server = createServer().listen(port, "127.0.0.1");
  await once(server, "listening");
  atEnd(() => server.close());
}

describe.concurrent("restarts", () => {
  test.for(["SIGINT", "SIGKILL"] as const)("after %s, Baton adopts its containers as they are", async (signal) => {
    const baton = await startBaton();
    const stack = await Stack.on(baton);
    await stack.deploy({ VERSION: "v1" }, { replicas: 2 });

    const exit = await baton.daemon.stop(signal);
    expect(exit.code).toBe(signal === "SIGINT" ? 0 : null);
    await until("the edge to be gone", async () => (await request(stack.port)).failure === "ECONNREFUSED");
    const again = baton.serve();
    await baton.ready();
    await answers(stack.port);
    await stack.deploy({ VERSION: "v1" }, { replicas: 2 });
    await stack.scale(3);

    expect(await stack.started()).toMatchObject(Array.from({ length: 3 }, () => ({ starts: 1, signals: [] })));
    await again.stop();
  });

  // Where Redis runs from its image, or is older than 7, its files have other names.
  test.runIf(sealed)("after a power cut that took the last deploys, traffic goes to what runs", async () => {
    const baton = await startBaton();
    const [stack, young] = await Promise.all([Stack.on(baton), Stack.on(baton)]);
    const aof = join(baton.env.BATON_DATA_DIR!, "redis/appendonlydir/appendonly.aof.1.incr.aof");
    const memory = join(baton.env.BATON_DATA_DIR!, "cluster.json");
    await stack.deploy({ VERSION: "v1" });
    const [size, remembered] = [statSync(aof).size, readFileSync(memory)];
    await Promise.all([stack.deploy({ VERSION: "v2" }), young.deploy({ VERSION: "v2" })]);
    await baton.daemon.stop();
    truncateSync(aof, size + 5);
    appendFileSync(aof, Buffer.alloc(4096));
    writeFileSync(memory, remembered);

    const again = baton.serve();
    await again.unlessEnded(baton.ready());

    await until("the removed task to leave ps", async () => (await listed(baton, "ps", stack.name)).length === 0);
    for (const { port } of [stack, young]) await until("v2", async () => (await request(port)).version === "v2");
    expect(again.output()).toContain("had a damaged end");
    const traffic = [stack.traffic(), young.traffic()];
    await Promise.all([stack.deploy({ VERSION: "v2" }), young.deploy({ VERSION: "v2" })]);
    expect((await Promise.all(traffic.map((one) => one.stop()))).flat()).toEqual([]);
    expect([...(await stack.started("v2")), ...(await young.started())]).toMatchObject([{ starts: 1 }, { starts: 1 }]);
    expect(await listed(baton, "ps", stack.name)).toMatchObject([{ state: "ready" }]);
    await again.stop();
  });

  test.runIf(process.platform === "linux")(
    "a role or Redis that dies is started again, unseen by clients",
    async () => {
      const baton = await startBaton();
      const stack = await Stack.on(baton);
      await stack.deploy({ VERSION: "v1" });
      const find = (word) => childrenOf(baton.daemon.pid).find((pid) => commandOf(pid).includes(word));
      const killAndAwait = async (word) => {
        const pid = find(word);
        process.kill(Number(pid), "SIGKILL");
        await until(`a new ${word}`, () => find(word) && find(word) !== pid);
      };
      const traffic = stack.traffic();

      for (const word of ["redis-server", "serve api", "serve worker"]) await killAndAwait(word);
      await baton.ready();
      await stack.deploy({ VERSION: "v2" });
      const [carrier] = childrenOf(find("serve edge"));
      process.kill(baton.daemon.pid, "SIGHUP");
      await until("SIGHUP to replace the edge's process", () => !childrenOf(find("serve edge")).includes(carrier));
      expect(await traffic.stop()).toEqual([]);

      await killAndAwait("serve edge");
      await answers(stack.port);
      await baton.daemon.stop();
    },
  );

  // The stand-in takes the official image's name, which must not happen on a user's own engine.
  test.runIf(sealed)("with no Redis installed it runs the image, whose data outlives it", async () => {
    const { docker } = await localEngine();
    const programs = { "/usr/local/bin/redis-server": programPath("redis-server") };
    await importImage(docker, "redis:7.2-alpine", { programs, instructions: [] });
    const redisContainers = () => docker.listContainers({ all: true, filters: { name: ["baton-redis"] } });
    const baton = await startBaton({ PATH: scratchFolder() });
    const stack = await Stack.on(baton);
    await stack.deploy({ VERSION: "v1" });

    await baton.daemon.kill();
    const again = baton.serve();
    await again.unlessEnded(baton.ready());

    expect(await succeeds(baton.cli("ls"))).toContain(stack.name);
    expect(await redisContainers()).toHaveLength(1);
    expect((await again.stop()).code).toBe(0);
    expect(await redisContainers()).toEqual([]);
  });
});

describe.concurrent("a start that cannot work says why in one line", () => {
  const nowhere = "unix:///nonexistent/docker.sock";

  test.for([
    ["a bad Redis URL", { BATON_REDIS_URL: "http://:hunter2@redis" }, 2, /BATON_REDIS_URL/],
    ["a short key", { BATON_SECRET_KEY: "hunter2" }, 2, /BATON_SECRET_KEY/],
    ["a bad address", { BATON_LISTEN: "127.0.0.1:port" }, 2, /BATON_LISTEN/],
    ["a bad log level", { BATON_LOG_LEVEL: "loud" }, 2, /BATON_LOG_LEVEL/],
    ["a data folder that is a file", { BATON_DATA_DIR: process.execPath }, 2, /BATON_DATA_DIR/],
    ["neither Redis nor Docker", { PATH: "/nonexistent", DOCKER_HOST: nowhere }, 1, /install redis-server/i],
  ] as const)("%s", async ([, env, code, advice]) => {
    const result = await (await installBaton(env)).cli("serve");

    expect(result.code).toBe(code);
    expect(result.stderr.trim().split("\n")).toEqual([expect.stringMatching(advice)]);
    expect(result.output).not.toContain("hunter2");
  });

  test("a taken port", async () => {
    const port = await freePort();
    await occupy(port);

    const result = await (await installBaton({ BATON_LISTEN: `127.0.0.1:${port}` })).cli("serve");

    expect(result.code).toBe(1);
    expect(result.stderr.trim().split("\n")).toEqual([expect.stringMatching(`${port}.*BATON_LISTEN`)]);
  });

  test("no Docker: it waits for one, and a deploy says what is missing", async () => {
    const baton = await startBaton({ DOCKER_HOST: nowhere });

    const result = await baton.deploy("shop", { web: { image: "app" } });

    expect(baton.daemon.output()).toContain("/nonexistent/docker.sock");
    expect(result).toMatchObject({ code: 1, stderr: expect.stringMatching(/Docker|node add/) });
    await baton.daemon.stop();
  });

  test("a second Baton on one data folder, which leaves the first alone", async () => {
    const baton = await startBaton();

    const result = await baton.cli("serve");

    expect(result.code).toBe(1);
    expect(result.stderr.trim().split("\n")).toEqual([expect.stringContaining("already running")]);
    await succeeds(baton.cli("ls"));
    expect(statSync(join(baton.env.BATON_DATA_DIR, "run/redis.sock")).mode & 0o777).toBe(0o600);
    await baton.daemon.stop();
  });
});

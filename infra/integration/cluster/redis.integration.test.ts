import { cpSync, rmSync } from "node:fs";
import {
  appImage,
  freePort,
  idsOf,
  installBaton,
  listed,
  localEngine,
  mostAtOnce,
  run,
  scratchFolder,
  sealed,
  startRedisProcess,
  succeeds,
  until,
  versionsOf,
} from "@baton/infra/bed";
import { beforeAll, describe, expect, test } from "vitest";
import { app, openStack, startAppHost, untilAnswering } from "./testing/cluster.ts";

const password = "p@ss/word%";

/** Baton is given the TLS port. The plain one is for the test's own commands. */
async function startGuardedRedis() {
  const [folder, port] = [scratchFolder("tls"), await freePort()];
  const [cert, key] = [`${folder}/cert.pem`, `${folder}/key.pem`];
  const newKey = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key];
  const subject = ["-subj", "/CN=redis", "-addext", "subjectAltName=IP:192.168.250.1"];
  await run("openssl", "req", "-x509", ...newKey, ...subject, "-out", cert);
  const files = ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert];
  const redis = await startRedisProcess({ password, flags: ["--tls-port", `${port}`, ...files] });
  const url = `rediss://:${encodeURIComponent(password)}@${redis.host}:${port}?ca=${cert}&cert=${cert}&key=${key}`;
  return { redis, url };
}

describe.runIf(sealed)("each role apart, on a Redis with a password and TLS", () => {
  let baton, redis, api, engines;
  const open = () => openStack(baton, engines);
  const rolling = ({ port }, VERSION, replicas = 4) => ({
    web: app({ VERSION, BOOT_MS: 500 }, { port, replicas, update: { order: "start-first" } }),
  });

  async function expectCleanUpdate(stack, traffic) {
    expect(await traffic.stop()).toEqual([]);
    expect(versionsOf(await stack.running())).toEqual(["v2", "v2", "v2", "v2"]);
    expect((await stack.created()).map(({ starts }) => starts)).toEqual(Array(8).fill(1));
    expect(mostAtOnce(await stack.started())).toBe(5);
  }

  /** A deploy of another stack succeeds only once every node's containers have been compared with the store. */
  async function untilWorkerHasLooked() {
    await baton.ready();
    await (await open()).deploy({ web: app({ VERSION: "bystander" }, { deploy: { mode: "global" } }) });
  }

  beforeAll(async () => {
    const [guarded, local, host] = await Promise.all([startGuardedRedis(), localEngine(), startAppHost(), appImage()]);
    [redis, engines] = [guarded.redis, [local, host]];
    baton = await installBaton({ BATON_REDIS_URL: guarded.url });
    [api] = ["api", "worker", "edge"].map((role) => baton.serve([role]));
    await baton.ready();
    await succeeds(baton.cli("node", "add", host.name, host.endpoint));
  });

  test("a wrong password is named as such, and never printed", async () => {
    const BATON_REDIS_URL = baton.env.BATON_REDIS_URL.replace(encodeURIComponent(password), "not-this-one");
    const worker = baton.serve(["worker"], { env: { BATON_REDIS_URL } });

    await until("the complaint", () => worker.output().includes("Check the password in BATON_REDIS_URL"));

    await worker.stop();
    expect(worker.output()).not.toContain("not-this-one");
  });

  test("an update outlives the API and then Redis, whose absence is a 503, and `deploy` waits it out", async () => {
    const stack = await open();
    await stack.deploy(rolling(stack, "v1"));
    const traffic = stack.traffic();
    const deploying = stack.attempt(rolling(stack, "v2"));
    await until("the deploy to be following its release", () => stack.history.started(stack.name).length > 4);

    await api.kill();
    await stack.untilStarted(6);
    await redis.daemon.kill();
    api = baton.serve(["api"]);
    await until("the API", async () => (await baton.api("/healthz")).ok);
    // Redis stays away until these have been answered, so they cannot have waited for it.
    const answers = await Promise.all(["/readyz", "/v1/stacks", "/v1/nodes"].map((path) => baton.api(path)));
    const seen = traffic.answers.length;
    await until("the edge to serve on", () => traffic.answers.length > seen + 100);
    expect(answers.map(({ status }) => status)).toEqual([503, 503, 503]);
    expect(await answers[1].text()).toContain("Redis");
    expect(deploying.child.exitCode).toBeNull();
    await redis.start();

    await succeeds(deploying);
    await expectCleanUpdate(stack, traffic);
  });

  test("a Redis that hangs is a 503 too", async () => {
    redis.daemon.signal("SIGSTOP");
    const { status } = await baton.api("/v1/stacks").finally(() => redis.daemon.signal("SIGCONT"));

    expect(status).toBe(503);
    await baton.ready();
  });

  test("after a rewind nothing is removed or started, and a deploy adopts what runs", async () => {
    const stack = await open();
    await stack.deploy(rolling(stack, "v1", 2));
    const backup = scratchFolder("backup");
    redis.daemon.signal("SIGSTOP");
    cpSync(redis.folder, backup, { recursive: true });
    redis.daemon.signal("SIGCONT");
    await stack.deploy(rolling(stack, "v2", 3));
    const [before, running] = [structuredClone(await stack.created()), await stack.running()];
    const traffic = stack.traffic();

    await redis.daemon.kill();
    rmSync(redis.folder, { recursive: true });
    cpSync(backup, redis.folder, { recursive: true });
    await redis.start();
    await untilWorkerHasLooked();

    expect(await succeeds(baton.cli("why", `${stack.name}_web`))).toContain("Redis lost writes");
    expect((await baton.cli("ls", stack.name)).stderr).toMatch(
      /\(on-hold\): Redis lost writes.*To resume: baton deploy/,
    );
    expect(await stack.created()).toEqual(before);
    await untilAnswering(stack.traffic(), running);
    await stack.deploy(rolling(stack, "v2", 3));
    expect(await stack.created()).toEqual(before);
    await succeeds(baton.cli("scale", `${stack.name}_web=1`));
    expect(await stack.running()).toHaveLength(1);
    expect(await traffic.stop()).toEqual([]);
  });

  test("after a flush nothing is removed or started, and a deploy adopts what runs", async () => {
    const stack = await open();
    await stack.deploy(rolling(stack, "v1"));
    const before = structuredClone(await stack.created());
    const traffic = stack.traffic();

    await redis.cli("flushall");
    await untilWorkerHasLooked();

    const nodes = await listed<{ name: string }>(baton, "node", "ls");
    expect(nodes.map(({ name }) => name).toSorted()).toEqual(["host1", "local"]);
    await until("ls to tell of the containers", async () =>
      new RegExp(`containers of .*${stack.name}.*no record`).test((await baton.cli("ls")).stderr),
    );
    expect(await stack.created()).toEqual(before);
    await untilAnswering(stack.traffic(), before);
    await stack.deploy(rolling(stack, "v1"));
    expect(await stack.created()).toEqual(before);
    expect(idsOf(await stack.running())).toEqual(idsOf(before));
    await stack.deploy(rolling(stack, "v2"));
    await expectCleanUpdate(stack, traffic);
  });
});

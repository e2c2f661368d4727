import { createHmac, randomBytes } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import {
  appImage,
  appService,
  appVariant,
  freePort,
  History,
  installBaton,
  localEngine,
  request,
  scratchFolder,
  startBaton,
  startRedisProcess,
  startRegistry,
  succeeds,
  uniqueName,
  until,
  versionsOf,
} from "@baton/infra/bed";
import { expect, onTestFinished, test } from "vitest";

const deploy = { update_config: { monitor: "1s" } };

/** A Baton whose worker is a process of its own. `statusOf` answers its nth webhook call, or leaves it unanswered. */
async function startWithWebhook(statusOf: (count: number) => number | undefined) {
  const received: { headers: any; body: string }[] = [];
  const receiver = createServer((incoming, response) => {
    void text(incoming).then((body) => {
      const status = statusOf(received.push({ headers: incoming.headers, body }));
      if (status) response.writeHead(status).end();
    });
  });
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => receiver.close().closeAllConnections());
  const key = randomBytes(32);
  const [redis] = await Promise.all([startRedisProcess(), appImage()]);
  const baton = await installBaton({
    BATON_REDIS_URL: redis.url,
    BATON_WEBHOOK_URL: `http://127.0.0.1:${(receiver.address() as AddressInfo).port}/hook`,
    BATON_WEBHOOK_SECRET: `whsec_${key.toString("base64")}`,
  });
  baton.serve(["api"]);
  const worker = baton.serve(["worker"]);
  await baton.ready();
  return { baton, worker, received, key };
}

test("a token's release is announced, signed, although the worker is killed and the receiver fails", async () => {
  const { baton, worker, received, key } = await startWithWebhook((count) =>
    count === 1 ? undefined : count === 2 ? 503 : 204,
  );
  const stack = uniqueName("shop");
  const BATON_TOKEN = (await succeeds(baton.cli("token", "create", "ci", "--stack", stack))).trim();
  const ci = await installBaton({ ...baton.env, BATON_TOKEN });

  const refused = await ci.deploy(stack, { web: appService({ VERSION: "v1" }, { privileged: true }) });
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("--allow privileged") });
  const file = (settings) =>
    JSON.stringify({
      services: { web: appService(settings, { deploy, volumes: ["db_data:/data:ro"] }) },
      volumes: { db_data: {} },
    });
  await succeeds(ci.deploy(stack, file({ VERSION: "hunter2" })));
  await until("the first try", () => received.length === 1);
  await worker.kill();
  baton.serve(["worker"]);
  await until("the notice to be accepted", () => received.length === 3);
  expect((await ci.deploy(stack, file({ VERSION: "v2", BROKEN_BY: "/" }))).code).toBe(1);
  await until("the second notice", () => received.length === 4);

  for (const { headers, body } of received) {
    const signature = createHmac("sha256", key).update(
      `${headers["webhook-id"]}.${headers["webhook-timestamp"]}.${body}`,
    );
    expect(headers["webhook-signature"]).toBe(`v1,${signature.digest("base64")}`);
    expect(body).not.toContain("hunter2");
  }
  expect(new Set(received.map(({ headers }) => headers["webhook-id"])).size).toBe(2);
  expect(received.slice(2).map(({ body }) => JSON.parse(body))).toMatchObject([
    { type: "release.succeeded", data: { stack, release: 1, token: "ci" } },
    { type: "release.failed", data: { release: 2, state: "rolled-back" } },
  ]);
  await until("the steps to be counted", async () =>
    /step_duration_seconds_count\{step="start"\} [1-9]/.test(await (await baton.api("/metrics")).text()),
  );
  expect(await (await baton.api("/metrics")).text()).toContain(
    `baton_releases_total{stack="${stack}",state="rolled-back"} 1`,
  );
  expect(await succeeds(baton.cli("doctor"))).toMatch(/ok +Docker +The node .* runs Docker/);
  // Containers that its store does not know would keep the next test's Baton from cleaning up.
  await succeeds(baton.cli("rm", stack));
});

test("through an incident, what Baton shows is what Docker and real requests show", async () => {
  const [{ baton, worker, received }, engine, port] = await Promise.all([
    startWithWebhook(() => 204),
    localEngine(),
    freePort(),
  ]);
  baton.serve(["edge"]);
  const history = await History.record(engine);
  const stack = uniqueName("shop");
  const [web, db] = [`${stack}_web`, `${stack}_db`];
  const run = (...args: string[]) => succeeds(baton.cli(...args));
  const get = async (path: string): Promise<any> => (await baton.api(`/v1/${path}`)).json();
  const untilLabel = (service: string, label: string) =>
    until(`${service} to read ${label}`, async () => (await get(`services/${service}`)).health.label === label);
  const livesOf = async (service: string) => {
    await history.caughtUp();
    return history.started(stack).filter(({ name }) => name.startsWith(`${service}.`));
  };
  const runningOf = async (service: string) => (await livesOf(service)).filter(({ exitedAt }) => !exitedAt);
  const killWeb = async () => engine.docker.getContainer((await runningOf(web))[0]!.id).kill();
  const untilAnswering = () => until("an answer", async () => (await request(port)).version);
  const storeSecret = (value: string) => {
    const path = join(scratchFolder("secret"), "value");
    writeFileSync(path, value);
    return run("secret", "create", "--replace", "key", path);
  };
  const file = (settings, { name = "web", dbVersion = "v1", replicas = 1, update = {}, keys = {} } = {}) => {
    const webDeploy = { replicas, update_config: { monitor: "1s", ...update } };
    const services = {
      [name]: appService(settings, { port, secrets: ["key"], deploy: webDeploy, ...keys }),
      db: appService({ VERSION: dbVersion }, { deploy: { update_config: { monitor: "4s" } } }),
    };
    return JSON.stringify({ services, secrets: { key: { external: true } } });
  };
  const broken = { VERSION: "v2", BROKEN_BY: "/" };
  await storeSecret("old");
  await succeeds(baton.deploy(stack, file({ VERSION: "v1" })));
  expect((await baton.deploy(stack, file({ VERSION: "v1" }, { name: "app" }))).stderr).toContain(
    `${stack}_app wants port ${port}, which ${web} has. ${web} is deployed but not in the file.`,
  );

  // A release that was rolled back.
  expect((await baton.deploy(stack, file(broken))).code).toBe(1);
  expect([await untilAnswering(), (await livesOf(db)).length]).toEqual(["v1", 1]);
  await untilLabel(web, "rolled-back");
  expect(await get(`services?stack=${stack}`)).toMatchObject([{ release: 1, health: { level: "ok" } }, { release: 1 }]);

  // A crash of the release that runs, while the worker is frozen.
  worker.signal("SIGSTOP");
  await killWeb();
  await untilLabel(web, "unknown");
  const frozen = await baton.cli("ls");
  expect(frozen.stdout).toMatch(/_web +replicated +\?\/1 +unknown /);
  expect(frozen.stderr).toContain(`${stack} (unknown): No worker has answered since`);
  worker.signal("SIGCONT");
  await until("the restart", async () => (await livesOf(web)).at(-1)!.exitedAt === undefined);
  await untilAnswering();
  expect(await run("why", web)).toMatch(
    /1 restart in this version.*Release 1, ended.*Exit code: 137.*v1 is listening/s,
  );

  // A crash loop. Each task outlives `monitor`, and the first is the one that lives longest.
  await sleep(8000);
  const seen = new Set<string>();
  for (let crashes = 0; crashes < 3; crashes++) {
    const { length } = await livesOf(web);
    await killWeb();
    await until("the crash to be seen", async () => (await get(`services/${web}`)).restarts === crashes + 2);
    await until("the next task to pass monitor", async () => {
      const [{ state, health }, tasks] = [await get(`services/${web}`), await get(`services/${web}/tasks`)];
      if (crashes > 0) seen.add(`${state} ${health.label}`);
      return (
        (await livesOf(web)).length > length &&
        tasks.some(({ state, readyAt }) => state === "ready" && Date.now() > Date.parse(readyAt) + 2000)
      );
    });
  }
  const metrics = await (await baton.api("/metrics")).text();
  const restarts = (await livesOf(web)).filter(({ exitCode }) => exitCode === 137).length;
  expect([...seen, restarts]).toEqual(["degraded crash-loop", 4]);
  expect(await run("ps", web)).toContain(`(${restarts} restarts)`);
  expect(metrics).toContain(`baton_service_restarts_total{stack="${stack}",service="${web}"} ${restarts}\n`);
  const loopNotices = () =>
    received.map(({ body }) => JSON.parse(body)).filter(({ type }) => type === "service.crash-loop");
  await until("the notice", () => loopNotices().length > 0);
  expect(loopNotices()).toMatchObject([
    { text: expect.stringContaining("exited with code 137"), data: { service: web } },
  ]);

  // A secret that was replaced.
  expect(await storeSecret("new")).toContain(web);
  expect((await baton.cli("update", "--force", web)).stderr).toContain(
    `${web} keeps an earlier value of the secret key`,
  );
  expect(await run("exec", web, "cat", "/run/secrets/key")).toBe("old");
  expect(await run("secret", "ls")).toMatch(new RegExp(`^key .* ${web} +${web}$`, "m"));
  await succeeds(baton.deploy(stack, file({ VERSION: "v1" }, { replicas: 2 })));
  expect([await run("exec", web, "cat", "/run/secrets/key"), await get("secrets")]).toMatchObject([
    "new",
    [{ behind: [] }],
  ]);

  // A release that waits for its delay, and one that fails and is paused.
  await succeeds(baton.deploy(stack, file({ VERSION: "v3" }, { replicas: 2, update: { delay: "1h" } }), "--detach"));
  await until("the delay", async () =>
    /update_config.delay\), [\d.]+ min left/.test((await get(`services/${web}/why`)).reasons.join()),
  );
  expect(versionsOf(await runningOf(web))).toEqual(["v1", "v3"]);
  expect(await get(`services/${web}`)).toMatchObject({ release: 5, outdated: [{ release: 4, tasks: 1 }] });
  const pausing = { dbVersion: "v2", replicas: 3, update: { failure_action: "pause" }, keys: { depends_on: ["db"] } };
  expect((await baton.deploy(stack, file(broken, pausing))).output).toContain("is paused");
  await untilLabel(db, "ready");
  expect(versionsOf(await runningOf(db))).toEqual(["v2"]);
  await run("rm", stack);
});

test("what only expired releases used is removed, but no volume and no image that someone tagged", async () => {
  const [baton, engine, registry] = await Promise.all([startBaton(), localEngine(), startRegistry(), appImage()]);
  const { docker } = engine;
  const images: Record<string, string> = {};
  const ids: Record<string, string> = {};
  for (const name of ["expired", "tagged", "kept"]) {
    const variant = await appVariant([`ENV NAME=${name}`, 'ENTRYPOINT ["sleep", "900"]']);
    ids[name] = (await docker.getImage(variant).inspect()).Id;
    images[name] = await registry.push(engine, variant, `${name}:1`);
    await docker.getImage(variant).remove();
  }
  const stack = uniqueName("shop");
  const service = (name: string, rest: object) => ({
    image: images[name],
    stop_signal: "SIGKILL",
    deploy: { update_config: { monitor: "0s" } },
    ...rest,
  });
  const old = { networks: ["old"], volumes: ["data:/data"] };
  const services = { a: service("expired", old), b: service("tagged", old), c: service("kept", {}) };
  await succeeds(baton.deploy(stack, JSON.stringify({ services, networks: { old: {} }, volumes: { data: {} } })));
  await docker.getImage(ids.tagged!).tag({ repo: uniqueName("mine") });
  await succeeds(baton.deploy(stack, { c: service("kept", { deploy: { replicas: 0 } }) }, "--prune"));
  // Releases that only restart a service push no earlier version out of the history.
  for (const VERSION of ["3", "4"])
    await succeeds(baton.deploy(stack, { c: service("kept", { environment: { VERSION }, deploy: { replicas: 0 } }) }));
  for (let release = 5; release <= 21; release++) {
    const { id } = (await (
      await baton.api(`/v1/services/${stack}_c/update`, { method: "POST", body: { force: true } })
    ).json()) as any;
    await until(
      "the release",
      async () => ((await (await baton.api(`/v1/stacks/${stack}/changes/${id}`)).json()) as any).state === "succeeded",
    );
  }

  const oldest = ((await (await baton.api(`/v1/stacks/${stack}/releases`)).json()) as any[]).at(-1);
  expect(oldest.differences.services.at(-1)).toMatchObject({ name: `${stack}_c`, change: "changed" });

  // A worker cleans up as it starts.
  await baton.daemon.stop();
  baton.serve();
  const networks = async () => (await docker.listNetworks()).map(({ Name }) => Name);
  await until("the old network to go", async () => !(await networks()).includes(`${stack}_old`));
  expect(await networks()).toContain(`${stack}_default`);
  const present = (await docker.listImages()).map(({ Id }) => Id);
  expect(Object.keys(ids).filter((name) => present.includes(ids[name]!))).toEqual(["tagged", "kept"]);
  expect(await docker.getVolume(`${stack}_data`).inspect()).toMatchObject({ Driver: "local" });

  // A service at 0 replicas has no container that would keep its image from `docker image prune -a`.
  const guards = () => docker.listContainers({ all: true, filters: { label: ["baton.keeps-image"] } });
  await until("the image's guard", async () => (await guards()).some(({ ImageID }) => ImageID === ids.kept));
  const { RepoTags } = await docker.getImage(ids.kept!).inspect();
  expect(RepoTags).toContainEqual(expect.stringMatching(/^zz-baton\.invalid\/kept:/));
});

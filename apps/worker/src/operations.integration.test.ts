import { createHmac, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import {
  appImage,
  appService,
  appVariant,
  installBaton,
  localEngine,
  startBaton,
  startRedisProcess,
  startRegistry,
  succeeds,
  uniqueName,
  until,
} from "@baton/infra/bed";
import { expect, onTestFinished, test } from "vitest";

const deploy = { update_config: { monitor: "1s" } };

test("a token's release is announced, signed, although the worker is killed and the receiver fails", async () => {
  const received: { headers: any; body: string }[] = [];
  const receiver = createServer((request, response) => {
    void text(request).then((body) => {
      const count = received.push({ headers: request.headers, body });
      // The first is left unanswered.
      if (count > 1) response.writeHead(count === 2 ? 503 : 204).end();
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

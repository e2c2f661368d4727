import { writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  appImage,
  appImageName,
  appService,
  scratchFolder,
  appVariant,
  idsOf,
  listed,
  localEngine,
  request,
  sleep,
  startRegistry,
  succeeds,
  until,
  versionsOf,
} from "@baton/infra/bed";
import { describe, expect } from "vitest";
import { shell } from "./cluster/testing/cluster.ts";
import { fuse, strictCheck, test } from "./testing/stack.ts";

const sick = (VERSION) => ({ VERSION, HEALTHY: "false" });

describe.concurrent("a bad release", () => {
  test("an image that is missing, or whose pull fails midway, stops nothing", async ({ stack }) => {
    const [engine, registry] = await Promise.all([localEngine(), startRegistry()]);
    const image = await registry.push(engine, await appImage(), "app:1");
    const variant = await appVariant(["ENV TORN=1"]);
    const torn = await registry.push(engine, variant, "app:torn");
    await engine.docker.getImage(variant).remove();
    registry.tear(torn);
    await stack.deploy({ VERSION: "v1" }, { image, replicas: 2 });
    const traffic = stack.traffic();

    for (const [bad, reason] of [
      [image.replace(/1$/, "typo"), "app:typo"],
      [torn, "Could not pull"],
    ]) {
      const result = await stack.attempt({ VERSION: "v2" }, { image: bad, replicas: 2 });
      expect(result).toMatchObject({ code: 1, output: expect.stringContaining(reason) });
    }

    expect(await traffic.stop()).toEqual([]);
    expect(await stack.started()).toMatchObject([{ signals: [] }, { signals: [] }]);
  });

  test("one that never gets healthy gets no traffic and costs one old container", async ({ stack }) => {
    await stack.deploy({ VERSION: "v1" }, { replicas: 3 });
    const traffic = stack.traffic();

    const result = await stack.attempt(sick("v2"), { replicas: 3, healthcheck: strictCheck });

    expect(result).toMatchObject({ code: 1, output: expect.stringContaining("rolled back") });
    expect(await traffic.stop()).toEqual([]);
    expect(traffic.versions).toEqual(new Set(["v1"]));
    expect(versionsOf(await stack.running())).toEqual(["v1", "v1", "v1"]);
    expect(await stack.started("v1")).toHaveLength(4);
  });

  test("a crash inside `monitor` rolls back", async ({ stack }) => {
    await stack.deploy({ VERSION: "v1" });

    const deploying = stack.attempt({ VERSION: "v2" }, { update: { monitor: "3m" } });
    await until("an answer from v2", async () => (await request(stack.port)).version === "v2");
    await request(stack.port, { path: "/exit" });

    expect(await deploying).toMatchObject({ code: 1, output: expect.stringContaining("rolled back") });
    expect(versionsOf(await stack.running())).toEqual(["v1"]);
  });

  test("a crash after `monitor` is an ordinary restart, and what is shown follows the containers", async ({
    stack,
  }) => {
    const shown = () => stack.get(`services/${stack.service}`);
    const health = async () => (await stack.get(`stacks/${stack.name}`)).health;
    await stack.deploy({ VERSION: "v1" });
    await stack.deploy({ VERSION: "v2" }, { deploy: { restart_policy: { max_attempts: 1 } } });
    const leastUptimeMs = 3000;
    await sleep(leastUptimeMs);

    await request(stack.port, { path: "/exit" });
    const [, { startedAt }] = await stack.untilStarted("v2", 2);

    expect((await request(stack.port)).version).toBe("v2");
    await until("it to read ready", () => shown().then(({ state, restarts }) => state === "ready" && restarts === 1));
    expect(Date.now() - startedAt, "it reads ready only once it has outlived the last task").toBeGreaterThan(
      leastUptimeMs,
    );
    expect(versionsOf(await stack.started())).toEqual(["v1", "v2", "v2"]);

    await request(stack.port, { path: "/exit" });
    await stack.untilRunning();
    await until("the stack to read down", async () => (await health()).label === "down");
    expect([await health(), await request(stack.port)]).toMatchObject([{ level: "problem" }, { failure: "503" }]);
    await stack.scale(0);
    expect(await health()).toMatchObject({ level: "idle", label: "scaled-to-0" });
  });

  test("rolling back a start-first update keeps the old containers, and scaling then adds good ones", async ({
    stack,
  }) => {
    const keys = { replicas: 2, update: { order: "start-first" } };
    await stack.deploy({ VERSION: "v1" }, keys);
    const before = idsOf(await stack.running());

    expect((await stack.attempt(sick("v2"), { ...keys, healthcheck: strictCheck })).code).toBe(1);
    expect(idsOf(await stack.running())).toEqual(before);

    await stack.scale(3);
    expect(versionsOf(await stack.running())).toEqual(["v1", "v1", "v1"]);
  });

  test("when the old version cannot start either, the rollback fails for good and says so", async ({ stack }) => {
    const { path, volumes, blow } = fuse();
    await stack.deploy({ VERSION: "v1", BROKEN_BY: path }, { volumes });
    blow();

    const result = await stack.attempt({ VERSION: "v2", BROKEN_BY: path }, { volumes });

    expect(result).toMatchObject({ code: 1, output: expect.stringMatching(/failed.*roll(ing )?back.*failed/is) });
    const releases = await listed(stack.baton, "releases", stack.name);
    expect(releases.find(({ number }) => number === 2).state).toBe("failed");
    expect(releases).toHaveLength(2);
    expect(await stack.started("v2")).toHaveLength(1);
  });

  test("a failed first release stays, and a fixed one replaces it", async ({ stack }) => {
    expect((await stack.attempt(sick("v1"), { healthcheck: strictCheck })).code).toBe(1);
    expect(await succeeds(stack.baton.cli("ls"))).toContain(stack.name);

    await stack.deploy({ VERSION: "v2" });

    expect(versionsOf(await stack.running())).toEqual(["v2"]);
  });

  test("a service that no node can run is refused, naming the blocker", async ({ stack }) => {
    await stack.deploy({ VERSION: "v1" });

    const placement = { constraints: ["node.labels.disk == ssd"] };
    const result = await stack.attempt({ VERSION: "v2" }, { deploy: { placement } });

    expect(result).toMatchObject({ code: 1, output: expect.stringContaining("node.labels.disk") });
    expect(await listed(stack.baton, "releases", stack.name)).toHaveLength(1);
    expect(await stack.started()).toMatchObject([{ signals: [] }]);
  });
});

test.concurrent("`update` changes the image and `rollback` brings the last one back", async ({ stack }) => {
  const [one, two] = [await appVariant(["ENV VERSION=one"]), await appVariant(["ENV VERSION=two"])];
  await stack.deploy({ VERSION: "either" }, { image: one, environment: undefined });
  const traffic = stack.traffic();

  await succeeds(stack.baton.cli("update", stack.service, "--image", two));
  expect((await request(stack.port)).version).toBe("two");
  await succeeds(stack.baton.cli("rollback", stack.name));
  expect((await request(stack.port)).version).toBe("one");

  expect(await traffic.stop()).toEqual([]);
});

test.concurrent(
  "a rollback's preview is refused as the rollback is, for a volume with other settings",
  async ({ stack }) => {
    const { baton, name } = stack;
    const { docker } = await localEngine();
    const web = (volumes: string[]) => stack.services({ VERSION: "v1" }, { replicas: 0, volumes });
    const data = { driver_opts: { type: "tmpfs", device: "tmpfs" } };
    await succeeds(baton.deploy(name, JSON.stringify({ services: web(["data:/data"]), volumes: { data } })));
    await succeeds(baton.deploy(name, web([])));
    expect(await stack.preview("rollback")).toMatchObject({ restores: 1 });

    await docker.createVolume({ Name: `${name}_data` });

    const { detail } = await stack.preview("rollback");
    expect(detail).toMatch(/^The volume \S+_data on \S+ differs from release 1 in driver_opts/);
    expect(await baton.cli("rollback", name)).toMatchObject({ code: 1, stdout: "", stderr: `Error: ${detail}\n` });
  },
);

test.concurrent(
  "previews and the history name what Docker then does to a database, a secret and a job",
  async ({ stack }) => {
    const { baton, name, history } = stack;
    const secret = join(scratchFolder(), "password");
    const quickly = { update_config: { monitor: "100ms" } };
    const file = (VERSION: string, api = {}) => {
      writeFileSync(secret, `password of ${VERSION}`);
      const after = { depends_on: { db: { condition: "service_healthy" } }, deploy: quickly };
      const services = {
        db: appService({ VERSION }, { volumes: ["data:/data"], secrets: ["password"], deploy: quickly }),
        migrate: {
          image: appImageName,
          command: ["sh", "-c", `: ${VERSION}`],
          restart: "no",
          ...after,
          deploy: { mode: "replicated-job" },
        },
        api: appService({ VERSION, ...api }, after),
      };
      return JSON.stringify({ services, volumes: { data: {} }, secrets: { password: { file: secret } } });
    };
    async function carryOut(kind: string, ...flags: string[]) {
      const { plan } = await stack.preview(kind);
      const { code, output } = await stack.expectAsPlanned(plan, () => baton.cli(kind, name, ...flags));
      expect(code, output).toBe(0);
      return output;
    }
    const database = async () => {
      const [{ id, version }] = history.running(`${name}_db`);
      return [version, await shell(await localEngine(), id, "cat /run/secrets/password")];
    };
    await succeeds(baton.deploy(name, file("v1")));
    await succeeds(baton.deploy(name, file("v2", { HEALTHY: "false" }), "--detach"));
    await until("the new api to be probed", async () =>
      /waiting to be healthy/.test(await (await baton.api(`/v1/services/${name}_api/tasks`)).text()),
    );

    const abort = await baton.cli("abort", name, "--dry-run");
    expect(abort.stdout).toMatch(
      /would:\s+update \S+_api\s+version: release 2 -> 1.*Left as they are:\s+keep \S+_db.*--expect 2$/ms,
    );
    expect(abort.stderr).toMatch(/_migrate has run for release 2.*_db stays on its new version/s);
    await carryOut("abort", "--expect", "2");
    expect(await database()).toEqual(["v2", "password of v2"]);

    const started = await stack.started();
    const rollback = await baton.cli("rollback", name, "--dry-run");
    expect(rollback.stdout).toMatch(/update \S+_db\s+version: release 2 -> 1.*restarts 1 task.*keep \S+_api/s);
    const warnings = /_db goes back .* its data in \S+_data does not.*had for \/run\/secrets\/password/s;
    expect(rollback.stderr).toMatch(warnings);
    expect(await baton.cli("rollback", name, "--expect", "1")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("decided on release 1"),
    });
    expect(await stack.started()).toEqual(started);
    expect(await carryOut("rollback")).toMatch(warnings);
    expect(await database()).toEqual(["v1", "password of v1"]);

    const third = file("v3");
    await stack.expectAsPlanned(await listed(baton, "plan", "-c", baton.file(third), name), () =>
      succeeds(baton.deploy(name, third)),
    );
    const { plan } = await stack.preview("scale", { replicas: { api: 2 } });
    await stack.expectAsPlanned(plan, () => succeeds(baton.cli("scale", `${name}_api=2`)));

    // The file sets no count, so the one that was scaled to stays.
    const output = await carryOut("rollback");
    expect(output).toMatch(/_migrate runs again, in its version of release 3/);
    expect(output).not.toContain("replicas:");
    expect(versionsOf(history.running(`${name}_api`))).toEqual(["v1", "v1"]);

    await succeeds(baton.cli("update", "--force", `${name}_db`));
    const releases = await succeeds(baton.cli("releases", name));
    expect(releases).toMatch(/^6 +succeeded +restart .* db restarted$/m);
    expect(releases).toMatch(/^3 +succeeded +rollback to 1 .* db \(version: release 2 -> 1\)$/m);
    expect(await succeeds(baton.cli("releases", name, "4"))).toMatch(
      /_api changed\s+environment: VERSION\n.*labels\s+restarts 1 task\n/,
    );
  },
);

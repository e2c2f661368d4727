import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  appImage,
  appImageName,
  freePort,
  installBaton,
  localEngine,
  run,
  scratchFolder,
  sealed,
  startRedisProcess,
  succeeds,
  Traffic,
  until,
} from "@baton/infra/bed";
import { beforeAll, describe, expect, test } from "vitest";
import { describeTree, fillWithOddities } from "../../../packages/engine/src/testing/trees.ts";
import { followProgress } from "../../images/local-image.ts";
import { installDependencies, postgresImage } from "../stacks/testing/shop-images.ts";
import { startAppHost, untilNode } from "./testing/cluster.ts";

// The tests share one stack and its clients, and each goes on from the one before.
// The second host has no Docker port, so every byte to or from it passes through its worker.
describe.runIf(sealed)("PostgreSQL's volume, while an app on its bridge network writes to it", () => {
  let baton, redis, local, host, worker, port, traffic, file, disk, gate, oddities;
  const volumes = async (): Promise<any> => (await baton.api("/v1/volumes")).json();
  const copies = async () =>
    (await volumes()).map(({ name, node, state }) => `${name.replace(/-.*/, "")} ${node} ${state}`).toSorted();
  const untilCleanedUp = () =>
    until("the clean-up", async () => (await redis.cli("exists", "baton:documents:volume-operations")) === "0");
  const folderOn = async (engine, name = "shop_data") => (await engine.docker.getVolume(name).inspect()).Mountpoint;
  const volumeCommand = (...args: string[]) => baton.cli("volume", ...args);
  const runningOn = async (engine) =>
    (await engine.docker.listContainers({ filters: { label: ["baton.task"] } })).length;
  const rows = async () => new Set((await (await fetch(`http://127.0.0.1:${port}/rows`)).json()) as string[]);

  /** Waits for a further write, and checks that no request has failed and no acknowledged row is missing. */
  async function expectNothingLost() {
    const count = traffic.answers.length + 4;
    await until("more answers", () => traffic.answers.length > count);
    const acknowledged = [...traffic.versions];
    const stored = await rows();
    expect(traffic.answers.filter(({ failure }) => failure)).toEqual([]);
    expect(acknowledged.filter((id) => !stored.has(id))).toEqual([]);
  }

  /** Runs a command, and `fault` once the copy is made and the app is being drained. */
  async function interrupted(args: string[], fault: (command) => Promise<unknown>) {
    writeFileSync(join(gate, "closed"), "");
    const inFlight = await fetch(`http://127.0.0.1:${port}/wait`);
    const command = volumeCommand(...args);
    let ended: { output: string } | undefined;
    void command.then((result) => (ended = result));
    await until("the app to drain", async () => ended ?? /draining/.test(await (await baton.api("/v1/tasks")).text()));
    expect(ended?.output, "the command ended before the fault").toBeUndefined();
    await fault(command);
    rmSync(join(gate, "closed"));
    expect(await inFlight.json()).toHaveProperty("version");
    return command;
  }

  beforeAll(async () => {
    [disk, gate] = [scratchFolder("disk"), scratchFolder("gate")];
    await run("mount", "-t", "tmpfs", "-o", "size=2g", "tmpfs", disk);
    local = await localEngine();
    let image;
    [redis, host, image, port] = await Promise.all([
      startRedisProcess(),
      startAppHost({ plainTcp: false, flags: () => [`--data-root=${disk}`] }),
      postgresImage(local.docker),
      freePort(),
      appImage(),
    ]);
    baton = await installBaton({ BATON_REDIS_URL: redis.url, BATON_SECRET_KEY: "one key for both of the hosts" });
    [worker] = ["worker", "api", "edge"].map((role) => baton.serve([role]));
    baton.serve(["worker"], { on: host, env: { BATON_DATA_DIR: scratchFolder("data") } });
    await followProgress(await host.docker.loadImage(await local.docker.getImage(image).get()));
    await Promise.all([untilNode(baton, local, "ready"), untilNode(baton, host, "ready")]);

    const app = scratchFolder("app");
    cpSync(new URL("testing/ledger.mjs", import.meta.url), join(app, "ledger.mjs"));
    writeFileSync(join(app, "package.json"), JSON.stringify({ dependencies: { pg: "*" } }));
    installDependencies(app);
    writeFileSync(join(gate, "password"), "sesame");
    file = baton.file(`
      services:
        db:
          image: ${image}
          pull_policy: never
          environment: { POSTGRES_PASSWORD_FILE: /gate/password }
          volumes: ["data:/var/lib/postgresql/data", "${gate}:/gate:ro"]
          healthcheck: { test: [CMD, pg_isready, -h, 127.0.0.1], interval: 20s, timeout: 20s, start_period: 120s }
          deploy: { update_config: { monitor: 100ms } }
        web:
          image: ${appImageName}
          pull_policy: never
          command: [node, /app/ledger.mjs]
          ports: ["${port}:80"]
          volumes: ["${app}:/app:ro", "${gate}:/gate:ro"]
          depends_on: { db: { condition: service_healthy } }
          deploy: { update_config: { monitor: 100ms } }
          x-baton: { drain_timeout: 3m }
      volumes: { data: {} }`);
    await run("chmod", "755", gate);
    const setHost = (availability: string) => baton.api("/v1/nodes/host1", { method: "PATCH", body: { availability } });
    await setHost("drain");
    await succeeds(baton.cli("deploy", "-c", file, "shop"));
    await setHost("active");

    const folder = scratchFolder("odd");
    fillWithOddities(folder);
    await run("cp", "-a", join(folder, "odd"), await folderOn(local));
    oddities = describeTree(join(folder, "odd"));
    traffic = new Traffic(port, { clients: 2, pauseMs: 100 });
  });

  test("stays where it is if the target's disk is full, or the target dies, and is served again", async () => {
    const { blocks, bfree, bsize } = statfsSync(disk);
    await run("mount", "-o", `remount,size=${(blocks - bfree) * bsize + 20e6}`, disk);
    const full = await volumeCommand("move", "shop_data", "host1");
    expect(full).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("on host1, its disk is full. The volume is as it was."),
    });
    await untilCleanedUp();
    expect((await host.docker.listVolumes()).Volumes).toEqual([]);
    await run("mount", "-o", "remount,size=2g", disk);

    const crashed = interrupted(["move", "shop_data", "host1"], () => host.crash());
    await until(
      "the move to wait",
      async () => ((await (await baton.api("/v1/nodes/host1")).json()) as any).state !== "ready",
    );

    await expectNothingLost();
    await volumeCommand("cancel", "shop_data");
    expect(await crashed).toMatchObject({ code: 1, stderr: expect.stringContaining("The volume is as it was.") });
    await host.start();
    await untilNode(baton, host, "ready");
    await untilCleanedUp();
    expect((await host.docker.listVolumes()).Volumes).toEqual([]);
  });

  test("is served again, and no copy is left, if the client of a backup is killed", async () => {
    const path = join(scratchFolder(), "backup.tar.gz");

    await interrupted(["backup", "shop_data", path], async (command) => command.child.kill("SIGKILL") && command);

    await untilCleanedUp();
    expect(await copies()).toEqual(["shop_data local in-use"]);
    await expectNothingLost();
    expect(existsSync(path)).toBe(false);
  });

  test("moves with both services and every row, also if the worker is killed in the middle", async () => {
    const moved = interrupted(["move", "shop_data", "host1"], async () => {
      await worker.kill();
      worker = baton.serve(["worker"]);
    });

    expect(await succeeds(moved)).toContain("Moved shop_data to host1.");
    await expectNothingLost();
    expect([await runningOn(local), await runningOn(host)]).toEqual([0, 2]);
    expect(await copies()).toEqual(["shop_data host1 in-use", "shop_data local old-copy"]);
    expect(describeTree(join(await folderOn(host), "odd"))).toEqual(oddities);
    expect(readdirSync(await folderOn(local))).toContain("PG_VERSION");
  });

  test("is backed up, and restored with every row that was acknowledged before, but not from a damaged file", async () => {
    const [path, cut] = ["whole", "cut"].map((name) => join(scratchFolder(), `${name}.tar.gz`)) as [string, string];
    const before = [...traffic.versions];
    await succeeds(volumeCommand("backup", "shop_data", path));
    expect(await run("tar", "-tzf", path)).toContain("./PG_VERSION\n");
    writeFileSync(cut, readFileSync(path).subarray(0, -100));
    const refused = await volumeCommand("restore", "shop_data", cut);
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("the backup is cut short") });
    await expectNothingLost();
    const later = [...traffic.versions].at(-1);
    await untilCleanedUp();
    expect(await copies()).toEqual(["shop_data host1 in-use", "shop_data local old-copy"]);

    await succeeds(volumeCommand("restore", "shop_data", path));

    expect(await traffic.stop()).toEqual([]);
    const stored = await rows();
    expect(before.filter((id) => !stored.has(id))).toEqual([]);
    expect(stored).not.toContain(later);
    expect(describeTree(join(await folderOn(host), "odd"))).toEqual(oddities);
    const [, , kept] = await volumes();
    expect(kept).toMatchObject({ copyOf: "shop_data", node: "host1", state: "old-copy" });
    expect(readdirSync(await folderOn(host, kept.name))).toContain("PG_VERSION");
    traffic = new Traffic(port, { clients: 2, pauseMs: 100 });
  });

  test("is still known to have moved after Redis is emptied, and goes back so that its node can be retired", async () => {
    await redis.cli("flushall");
    await Promise.all([untilNode(baton, local, "ready"), untilNode(baton, host, "ready")]);
    await succeeds(baton.cli("deploy", "-c", file, "shop"));
    expect(await copies()).toEqual([
      "shop_data host1 in-use",
      "shop_data local old-copy",
      "shop_data.old host1 old-copy",
    ]);

    await succeeds(baton.cli("node", "drain", "--move-volumes", "host1"));

    await expectNothingLost();
    expect(await copies()).toEqual([
      "shop_data host1 old-copy",
      "shop_data local in-use",
      "shop_data.old host1 old-copy",
      "shop_data.old local old-copy",
    ]);
    await succeeds(volumeCommand("rm", "shop_data"));
    expect((await host.docker.listVolumes()).Volumes).toEqual([]);
    expect((await local.docker.listVolumes()).Volumes.map(({ Name }) => Name)).toEqual(["shop_data"]);
    expect(await volumeCommand("rm", "shop_data")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("mounted by shop_db"),
    });
    await succeeds(baton.cli("node", "rm", "host1"));
    await expectNothingLost();
  });
});

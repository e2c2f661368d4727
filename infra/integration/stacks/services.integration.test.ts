import { writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  appImage,
  appImageName,
  appVariant,
  idsOf,
  listed,
  localEngine,
  request,
  scratchFolder,
  sealed,
  startBaton,
  succeeds,
} from "@baton/infra/bed";
import { beforeAll, describe, expect, test } from "vitest";
import { login, startPrivateRegistry } from "../../../packages/engine/src/testing/servers.ts";
import { app, enginesOf, openStack, shell, startAppHost } from "../cluster/testing/cluster.ts";

let baton, local;
const open = () => openStack(baton, [local]);
const script = (text: string, keys = {}) => ({
  image: appImageName,
  pull_policy: "never",
  command: ["sh", "-c", text],
  ...keys,
});
const idle = (keys) => script("trap exit TERM; while sleep 0.2; do :; done", { ...keys, deploy: quickly(keys.deploy) });
const quickly = (deploy = {}) => ({ update_config: { monitor: "100ms", parallelism: 0 }, ...deploy });
/** What a command prints in each running container of a service, in the order of their slots. */
const inEach = async (stack, service: string, command: string) => {
  const lives = (await stack.running(service)).toSorted((a, b) => a.name.localeCompare(b.name));
  return Promise.all(lives.map(({ id }) => shell(local, id, command)));
};

beforeAll(async () => {
  [baton, local] = await Promise.all([startBaton(), localEngine(), appImage()]);
});

describe("data", () => {
  test("anonymous volumes, the image's volumes and those named after the slot pass to the slot's next task", async () => {
    const [stack, image] = [await open(), await appVariant(["VOLUME /declared"])];
    const file = (RELEASE) =>
      JSON.stringify({
        services: {
          db: idle({
            image,
            hostname: "db-{{.Task.Slot}}",
            environment: { RELEASE, WHO: "{{.Service.Name}} on {{.Node.Hostname}}" },
            volumes: ["/anonymous", "own:/own"],
            deploy: { replicas: 2 },
          }),
        },
        volumes: { own: { name: `${stack.name}-{{.Task.Slot}}` } },
      });
    await stack.deploy(file("1"));
    await inEach(stack, "db", "for folder in anonymous declared own; do cat /etc/hostname >>/$folder/row; done");

    await stack.deploy(file("2"));

    expect(await inEach(stack, "db", "echo $RELEASE $(cat /anonymous/row /declared/row /own/row)")).toEqual([
      "2 db-1 db-1 db-1",
      "2 db-2 db-2 db-2",
    ]);
    expect(await inEach(stack, "db", "echo $WHO")).toContain(`${stack.name}_db on ${local.name}`);
    await succeeds(baton.cli("rm", stack.name));
    expect((await local.docker.listVolumes({ filters: { name: [stack.name] } })).Volumes).toHaveLength(6);
  });

  test("a changed secret or config rolls only its users, and a rollback restores the old bytes", async () => {
    const [stack, folder] = [await open(), scratchFolder()];
    const [key, settings] = [join(folder, "key"), join(folder, "settings")];
    const file = JSON.stringify({
      services: { keyed: idle({ secrets: ["key"] }), configured: idle({ configs: ["settings"] }), plain: idle({}) },
      secrets: { key: { file: key } },
      configs: { settings: { file: settings } },
    });
    const counts = () =>
      Promise.all(["keyed", "configured", "plain"].map(async (name) => (await stack.started(name)).length));
    const contents = async () => [
      ...(await inEach(stack, "keyed", "cat /run/secrets/key")),
      ...(await inEach(stack, "configured", "cat /settings")),
    ];
    writeFileSync(key, "old-key");
    writeFileSync(settings, "old-settings");
    await stack.deploy(file);

    writeFileSync(key, "new-key");
    expect((await stack.attempt(file)).output).not.toMatch(/(old|new)-key/);
    expect(await counts()).toEqual([2, 1, 1]);
    writeFileSync(settings, "new-settings");
    await stack.deploy(file);
    expect([await counts(), await contents()]).toEqual([
      [2, 2, 1],
      ["new-key", "new-settings"],
    ]);

    await succeeds(baton.cli("rollback", stack.name, "--to", "1"));
    expect([await counts(), await contents()]).toEqual([
      [3, 3, 1],
      ["old-key", "old-settings"],
    ]);
  });
});

describe("changes", () => {
  test("a private tag is pinned: scale keeps the digest, deploy takes the new one, rollback restores the old", async () => {
    const [stack, registry] = [await open(), await startPrivateRegistry()];
    const auth = Buffer.from(`${login.username}:${login.password}`).toString("base64");
    baton.env.DOCKER_CONFIG = scratchFolder();
    writeFileSync(
      join(baton.env.DOCKER_CONFIG, "config.json"),
      JSON.stringify({ auths: { [registry.address]: { auth } } }),
    );
    const publish = async (build: string) =>
      registry.push(local, await appVariant([`ENV BUILD=${build}`]), "app:latest", login);
    const services = { web: idle({ image: await publish("old"), pull_policy: undefined }) };
    const builds = () => inEach(stack, "web", "echo $BUILD");
    await stack.deploy(services);

    await publish("new");
    await succeeds(baton.cli("scale", `${stack.name}_web=2`));
    expect(await builds()).toEqual(["old", "old"]);
    await stack.deploy(services);
    expect(await builds()).toEqual(["new", "new"]);
    await succeeds(baton.cli("rollback", stack.name));
    expect(await builds()).toEqual(["old", "old"]);
  });

  test("`plan` says what would change and changes nothing, nor does the same file written another way", async () => {
    const stack = await open();
    await stack.deploy({ web: idle({ environment: { A: "1", B: "2" }, labels: { tier: "web" } }), old: idle({}) });
    const before = structuredClone(await stack.created());
    const changed = { web: idle({ environment: { A: "hush", B: "2" }, labels: { tier: "web" } }), added: idle({}) };

    const plan = await succeeds(baton.cli("plan", "--prune", "-c", baton.file(changed), stack.name));
    await stack.deploy({ old: idle({}), web: idle({ labels: ["tier=web"], environment: ["B=2", "A=1"] }) });

    for (const line of [/create.*_added/, /update.*_web/, /remove.*_old/, /environment: A$/m])
      expect(plan).toMatch(line);
    expect(plan).not.toContain("hush");
    expect(await stack.created()).toEqual(before);
    expect(await listed(baton, "releases", stack.name)).toHaveLength(1);
  });

  test.runIf(process.platform === "linux")("a port on 127.0.0.1 is opened there alone", async () => {
    const stack = await open();

    await stack.deploy({ web: app({ VERSION: "v1" }, { ports: [`127.0.0.1:${stack.port}:80`] }) });

    expect(await request(stack.port)).toMatchObject({ version: "v1" });
    expect(await request(stack.port, { host: "127.0.0.2" })).toMatchObject({ failure: "ECONNREFUSED" });
    const [{ Ports }] = await local.docker.listContainers({ filters: { name: [stack.name] } });
    expect(Ports.filter(({ IP }) => ["0.0.0.0", "::"].includes(IP))).toEqual([]);
  });
});

describe("jobs", () => {
  test("one-shots and jobs run once for each release that changes them, and `deploy` shows their output", async () => {
    const stack = await open();
    const services = (word: string) => ({
      seed: script("echo seeded", { restart: "no" }),
      batch: script(`echo ${word} $$SLOT >&2`, {
        environment: { SLOT: "{{.Task.Slot}}" },
        deploy: { mode: "replicated-job", replicas: 2 },
      }),
    });

    const first = await stack.attempt(services("one"));
    await stack.deploy(services("one"));
    const second = await stack.attempt(services("two"));

    expect([first.code, second.code]).toEqual([0, 0]);
    for (const line of [/_seed\.1 +\| seeded/, /_batch\.1 +\| one 1/, /_batch\.2 +\| one 2/])
      expect(first.output).toMatch(line);
    expect(second.output).toMatch(/_batch\.2 +\| two 2/);
    expect([(await stack.started("seed")).length, (await stack.started("batch")).length]).toEqual([1, 4]);
  });

  test("pre_start steps run in order on the service's volume, and one that fails touches no task", async () => {
    const stack = await open();
    const file = (RELEASE, ...steps: string[]) =>
      JSON.stringify({
        services: {
          web: idle({
            environment: { RELEASE },
            volumes: ["data:/data"],
            pre_start: steps.map((step) => ({ command: ["sh", "-c", step] })),
          }),
        },
        volumes: { data: {} },
      });
    const first = await stack.attempt(file("1", "echo a >>/data/log", "echo b >>/data/log; echo prepared"));
    const serving = (await stack.running()).map(({ id }) => id);
    const [lastStep, web] = (await stack.started()).slice(-2);

    const failed = await stack.attempt(file("2", "echo no such table; exit 3", "echo c >>/data/log"));

    expect(first).toMatchObject({ code: 0, output: expect.stringMatching(/\| prepared/) });
    expect(web.startedAt).toBeGreaterThan(lastStep.exitedAt);
    expect(failed).toMatchObject({ code: 1, output: expect.stringMatching(/\| no such table[^]*code 3/) });
    expect(idsOf(await stack.running())).toEqual(serving);
    expect(await shell(local, web.id, "echo $RELEASE $(cat /data/log)")).toBe("1 a b");
  });

  test.runIf(sealed)(
    "a global job runs once on each node, and the next deploy runs it on a new node alone",
    async () => {
      const host = await startAppHost();
      const stack = await openStack(baton, [local, host]);
      const sweep = script("echo swept $$NODE", {
        environment: { NODE: "{{.Node.Hostname}}" },
        deploy: { mode: "global-job" },
      });

      expect(await stack.deploy({ sweep })).toContain("| swept local");
      await succeeds(baton.cli("node", "add", host.name, host.endpoint));
      expect(await stack.deploy({ sweep })).toContain("| swept host1");

      expect(enginesOf(await stack.started())).toEqual(["host1", "local"]);
      expect(await stack.started()).toMatchObject([{ exitCode: 0 }, { exitCode: 0 }]);
    },
  );
});

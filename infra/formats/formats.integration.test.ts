import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  Baton,
  batonProgram,
  History,
  installBaton,
  listed,
  localEngine,
  request,
  run,
  scratchFolder,
  sealed,
  succeeds,
  Traffic,
  until,
  useEngineKind,
} from "@baton/infra/bed";
import { expect, onTestFinished, test } from "vitest";
import { FORMAT } from "../../packages/store/src/keys.ts";
import { loadEngine } from "./engine-snapshot.ts";
import { fixturePath, listings, ports, provideApp, secrets } from "./fixture.ts";

// The fixtures name their image by its id in the classic store, and no host keeps its containers when it changes store.
useEngineKind("classic");

const formats = Array.from({ length: FORMAT }, (_, i) => i + 1);

/** The host as that format's Baton left it, and today's Baton, installed but not started. */
async function hostIn(format: number) {
  const [engine, folder] = [await localEngine(), scratchFolder("fixture")];
  const { docker } = engine;
  await run("tar", "-xzf", fixturePath(format), "-C", folder);
  const changed = await provideApp().then(() => loadEngine(engine, folder));
  const [baton, history] = await Promise.all([installBaton({ BATON_TOKEN: undefined }), History.record(engine)]);
  onTestFinished(async () => {
    for (const { Id } of await docker.listContainers({ all: true }))
      await docker.getContainer(Id).remove({ force: true });
    await docker.pruneNetworks();
    for (const { Name } of (await docker.listVolumes()).Volumes) await docker.getVolume(Name).remove();
  });

  const cli = (...args: string[]) => succeeds(baton.cli(...args));
  return {
    baton,
    cli,
    docker,
    changed,
    folder,
    dataDir: baton.env.BATON_DATA_DIR!,
    async start() {
      const daemon = baton.serve();
      onTestFinished(async () => void (await daemon.stop()));
      await daemon.unlessEnded(baton.ready());
    },
    deploy: () => cli("deploy", "-c", join(folder, "compose.yaml"), "shop"),
    /** The version that answers when a task of the service calls a name. */
    call: (service: string, name: string) =>
      cli(
        "exec",
        service,
        "node",
        "-e",
        `fetch("http://${name}/").then((answer) => answer.json()).then(({ version }) => console.log(JSON.stringify(version)))`,
      ),
    async made() {
      await history.caughtUp();
      return history.created("shop").map(({ name }) => name.split(".")[0]);
    },
    async running(...services: string[]) {
      const found = await docker.listContainers({ filters: { name: services } });
      const runs = found.map(async ({ Id }) => `${Id} ${(await docker.getContainer(Id).inspect()).State.StartedAt}`);
      return (await Promise.all(runs)).toSorted();
    },
  };
}

test.runIf(sealed).each(formats)("a host in format %i opens whole, and nothing restarts", async (format) => {
  const host = await hostIn(format);
  const { baton, cli, folder } = host;
  const before = await host.running("shop_web", "shop_db");
  expect(before).toHaveLength(3);
  cpSync(join(folder, "data"), host.dataDir, { recursive: true });
  // The copies' ids and start times are as long as the old ones, so Redis's log stays well formed.
  const logs = join(host.dataDir, "redis/appendonlydir");
  for (const path of readdirSync(logs).map((name) => join(logs, name))) {
    const renamed = readFileSync(path, "latin1").replace(/\b[\da-f]{13,64}\b/g, (old) => host.changed.get(old) ?? old);
    writeFileSync(path, renamed, "latin1");
  }
  await host.start();

  const recorded = JSON.parse(readFileSync(join(folder, "listings.json"), "utf8"));
  for (const [command, items] of Object.entries(await listings(baton))) {
    expect(items.slice(0, recorded[command].length), command).toMatchObject(recorded[command]);
  }
  const BATON_TOKEN = readFileSync(join(folder, "deploy-token.txt"), "utf8").trim();
  expect(await succeeds(new Baton(await batonProgram(), { ...baton.env, BATON_TOKEN }).cli("ls"))).toContain("shop_db");
  await until("the stored route", async () => (await request(ports.web)).version === "v2");
  const traffic = new Traffic(ports.web);

  await host.deploy();
  expect(await listed(baton, "releases", "shop")).toHaveLength(2);
  expect(await host.running("shop_web", "shop_db")).toEqual(before);
  expect(await host.made()).toEqual([]);
  expect([...host.changed.values()].map((id) => id.slice(0, 12))).toContain((await request(ports.sleeper)).container);

  await cli("rollback", "shop");
  expect(await traffic.stop()).toEqual([]);
  // The database still runs as that format made it, and its peers have been replaced.
  expect([await host.call("shop_db", "web"), await host.call("shop_web", "db")]).toEqual(['"v1"\n', '""\n']);
  expect((await request(ports.web)).version).toBe("v1");
  expect(before).toContain((await host.running("shop_db"))[0]);
  const files = ["/run/secrets/from_file", "/run/secrets/external"];
  expect(await cli("exec", "shop_web", "cat", ...files)).toBe(secrets.fromFile + secrets.external);
});

test.runIf(sealed).each(formats)("containers in format %i are adopted by an empty store", async (format) => {
  const host = await hostIn(format);
  const { cli, docker, folder } = host;
  const before = await host.running("shop_web", "shop_db");
  expect(before).toHaveLength(3);
  cpSync(join(folder, "data/secret-key"), join(host.dataDir, "secret-key"));
  await host.start();

  await cli("secret", "create", "external", join(folder, "external.txt"));
  await host.deploy();
  expect(await host.running("shop_web", "shop_db")).toEqual(before);
  expect((await request(ports.web)).version).toBe("v2");

  await cli("update", "shop_db", "--force");
  expect(await cli("exec", "shop_db", "cat", "/data/kept", "/cache/kept")).toBe("named\nanonymous\n");

  await cli("rm", "shop");
  expect(await docker.listContainers({ all: true })).toEqual([]);
  expect(await docker.listNetworks({ filters: { type: ["custom"] } })).toEqual([]);
  expect((await docker.listVolumes()).Volumes).toHaveLength(2);
});

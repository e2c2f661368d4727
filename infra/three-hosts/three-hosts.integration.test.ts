import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseEnv } from "node:util";
import {
  appImage,
  appService,
  Daemon,
  History,
  installBaton,
  run,
  scratchFolder,
  sealed,
  startHost,
  startRegistry,
  succeeds,
  Traffic,
  until,
} from "@baton/infra/bed";
import { expect, test } from "vitest";

const secrets = { REDIS_PASSWORD: "a".repeat(64), BATON_TOKEN: "b".repeat(64), BATON_SECRET_KEY: "c".repeat(64) };

/** Does on one host what docs/three-hosts.md says, with plain processes in the place of systemd's units. */
function setUp(baton, host, hosts) {
  const addresses = Object.fromEntries(hosts.map(({ address }, index) => [`HOST${index + 1}`, address]));
  const values = { ...secrets, ...addresses, THIS_HOST: host.address };
  const fill = (file) =>
    readFileSync(new URL(file, import.meta.url), "utf8").replaceAll(/\$\{(\w+)\}/g, (_, name) => values[name]);
  const folder = scratchFolder();
  for (const file of ["redis.conf", "sentinel.conf"])
    writeFileSync(join(folder, file), fill(file).replace("/var/lib/redis", folder));
  if (host !== hosts[0]) appendFileSync(join(folder, "redis.conf"), `replicaof ${hosts[0].address} 6379\n`);

  const env = { ...parseEnv(fill("baton.env")), BATON_DATA_DIR: scratchFolder(), BATON_LISTEN: `${host.address}:7700` };
  return [
    new Daemon("redis", host.inside(["redis-server", join(folder, "redis.conf")])),
    new Daemon("sentinel", host.inside(["redis-sentinel", join(folder, "sentinel.conf")])),
    ...["api", "worker", "edge"].map((role) => baton.serve([role], { on: host, env })),
  ];
}

test.runIf(sealed)(
  "three hosts set up from these files deploy on after losing the one with Redis's master",
  async () => {
    const hosts = await Promise.all([1, 2, 3].map(() => startHost({ plainTcp: false })));
    const [lost, survivor] = hosts;
    const image = await (await startRegistry()).push(lost, await appImage(lost), "app:1");
    const history = await History.record(...hosts.slice(1));
    const url = `http://${survivor.address}:7700`;
    const baton = await installBaton({
      DOCKER_HOST: survivor.endpoint,
      BATON_URL: url,
      BATON_TOKEN: secrets.BATON_TOKEN,
    });
    const [doomed] = hosts.map((host) => setUp(baton, host, hosts));
    for (const { name, address } of hosts) {
      await until(`${name} to join`, async () => (await (await baton.api("/v1/nodes")).text()).includes(name));
      const login = ["--no-auth-warning", "-a", secrets.REDIS_PASSWORD, "-h", address, "-p", "26379"];
      await until("Sentinel", async () => (await run("redis-cli", ...login, "info")).includes("slaves=2,sentinels=3"));
    }
    const deploy = (VERSION) => {
      const keys = {
        image,
        port: 8080,
        deploy: { replicas: 3, update_config: { order: "start-first", monitor: "1s" } },
      };
      return succeeds(baton.deploy("shop", { web: appService({ VERSION }, keys) }));
    };
    await deploy("v1");
    const traffic = new Traffic(8080, { host: survivor.address, method: "GET" });
    await until("all three hosts to answer", () => traffic.containers.size === 3);

    await lost.cut();
    await Promise.all([lost.crash(), ...doomed.map((daemon) => daemon.kill())]);
    await until("the lost task's replacement", () => history.running("shop").length === 3);
    await deploy("v2");

    expect(await traffic.stop()).toEqual([]);
    await history.caughtUp();
    expect(history.running("shop").map(({ version }) => version)).toEqual(["v2", "v2", "v2"]);
  },
);

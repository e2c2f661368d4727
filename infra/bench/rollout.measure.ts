// `npm run bench:rollout`: one update by Baton, by Swarm and by bare engine calls. docs/performance.md has the method.
import type Docker from "dockerode";
import { expect, test } from "vitest";
import {
  appImage,
  appImageName,
  appService,
  type AppSettings,
  freePort,
  healthcheck,
  healthTest,
  History,
  localEngine,
  sleep,
  startHost,
  succeeds,
  Traffic,
  until,
  versionLabel,
} from "../bed/index.ts";
import { createBare, removeBare, startBare } from "./bare.ts";
import { Delays } from "./delays.ts";
import { startBatonOnDisk } from "./on-disk.ts";
import { median, printTable, printTargets, quantile, type Target, timed } from "./table.ts";

const REPLICAS = 20;
const PARALLELISM = 5;
const ROUNDS = Number(process.env.ROUNDS ?? 3);
const INTERVALS = (process.env.INTERVALS ?? "10,1").split(",").map(Number);
const app = (VERSION: string): AppSettings => ({ VERSION, BOOT_MS: 500 });
const engineCheck = (seconds: number): Docker.HealthConfig => ({
  Test: healthTest,
  Interval: seconds * 1e9,
  Timeout: 20e9,
  Retries: 3,
  StartPeriod: 60e9,
});

/** Each update begins from this state. Containers younger than their interval would spare it the engine's checks. */
function untilAllChecked(docker: Docker): Promise<unknown> {
  const healthy = async (): Promise<number> =>
    (await docker.listContainers({ filters: { health: ["healthy"] } })).length;
  return until("the engine's own checks", async () => (await sleep(500), (await healthy()) === REPLICAS), 300_000);
}

/** The update is over when the new containers alone run. */
const untilOnly = (history: History, owner: string, version: string): Promise<unknown> =>
  until(
    `${version} alone`,
    () =>
      history
        .running(owner)
        .map((life) => life.version)
        .join() === Array(REPLICAS).fill(version).join(),
    300_000,
  );

/** `stops` gets the moment at which each old container was asked to stop, by its short id. */
async function bareUpdate(
  docker: Docker,
  seconds: number,
  NetworkMode: string,
  stops?: Map<string, number>,
): Promise<number> {
  const slots: Docker.Container[] = [];
  const replaceAll = (version: string): Promise<unknown> => {
    const turns = Array(REPLICAS).keys();
    return Promise.all(
      Array.from({ length: PARALLELISM }, async () => {
        for (const slot of turns) {
          const old = slots[slot];
          const options = { name: `bare.${slot}.${version}`, Healthcheck: engineCheck(seconds), NetworkMode };
          slots[slot] = await createBare(docker, app(version), options);
          await startBare(slots[slot], 25);
          if (!old) continue;
          stops?.set(old.id.slice(0, 12), Date.now());
          await removeBare(old);
        }
      }),
    );
  };
  await replaceAll("v1");
  await untilAllChecked(docker);
  return timed(() => replaceAll("v2")).finally(() => Promise.all(slots.map(removeBare)));
}

async function swarmUpdate(docker: Docker, history: History, Name: string, seconds: number): Promise<number> {
  const spec = (version: string): object => ({
    Name,
    Mode: { Replicated: { Replicas: REPLICAS } },
    UpdateConfig: { Parallelism: PARALLELISM, Order: "start-first" },
    TaskTemplate: {
      Networks: [{ Target: "bench" }],
      ContainerSpec: {
        Image: appImageName,
        Env: [`VERSION=${version}`, "BOOT_MS=500"],
        Labels: { [versionLabel]: version },
        Healthcheck: engineCheck(seconds),
      },
    },
  });
  await docker.createService(spec("v1"));
  const service = docker.getService(Name);
  await untilAllChecked(docker);
  const { Version } = (await service.inspect()) as { Version: { Index: number } };
  const time = await timed(() =>
    service.update({ ...spec("v2"), version: Version.Index }).then(() => untilOnly(history, Name, "v2")),
  );
  await service.remove();
  await until("Swarm's tasks to go", () => history.running(Name).length === 0);
  return time;
}

test("rollout", async () => {
  const [baton, local, host] = await Promise.all([startBatonOnDisk(), localEngine(), startHost()]);
  await Promise.all([
    appImage(),
    appImage(host),
    host.docker.swarmInit({ ListenAddr: "0.0.0.0:2377", AdvertiseAddr: host.address }),
  ]);
  await host.docker.createNetwork({ Name: "bench", Driver: "overlay" });
  const history = await History.record(local, host);
  await local.docker.createNetwork({ Name: "named" });
  const socket = `${baton.env.BATON_DATA_DIR}/run/redis.sock`;
  const [busy, calm] = [new Delays(socket), new Delays(socket)];

  async function batonUpdate(stack: string, seconds: number, parallelism: number, delays?: Delays): Promise<number> {
    const port = await freePort();
    const keys = {
      port,
      healthcheck: healthcheck({ interval: `${seconds}s` }),
      deploy: { replicas: REPLICAS, update_config: { parallelism, order: "start-first" } },
    };
    const deploy = (version: string, ...flags: string[]): Promise<string> =>
      succeeds(baton.deploy(stack, { web: appService(app(version), keys) }, ...flags));
    await deploy("v1");
    await untilAllChecked(local.docker);
    const traffic = new Traffic(port, { clients: 2 });
    const time = await timed(() => deploy("v2", "--detach").then(() => untilOnly(history, stack, "v2")));
    expect(await traffic.stop()).toEqual([]);
    await deploy("v2");
    await delays?.collect(`${stack}_web`, history);
    await succeeds(baton.cli("rm", stack));
    return time;
  }

  const rows: string[][] = [
    ["Check interval", "Baton s", "Swarm s", "Bare, named network s", "Bare, default bridge s"],
  ];
  const bareStops = new Map<string, number>();
  const targets: Target[] = [];
  for (const [seconds, timesSwarm] of [
    [10, 4],
    [1, 1.5],
  ] as const) {
    if (!INTERVALS.includes(seconds)) continue;
    const times: number[][] = [];
    for (let round = 0; round < ROUNDS; round++) {
      const name = `${seconds}-${round}`;
      times.push([
        await batonUpdate(`baton${name}`, seconds, PARALLELISM, seconds === 10 ? busy : undefined),
        await swarmUpdate(host.docker, history, `swarm${name}`, seconds),
        await bareUpdate(local.docker, seconds, "named", seconds === 10 ? bareStops : undefined),
        await bareUpdate(local.docker, seconds, "bridge"),
      ]);
    }
    const [own = 0, ...others] = times[0]!.map((_, column) => median(times.map((row) => row[column]!)) / 1000);
    const [swarm = 0, named = 0, bridge = 0] = others;
    targets.push([`Times as fast as Swarm, ${seconds} s interval`, swarm / own, "at least", timesSwarm]);
    if (seconds === 10) {
      targets.push(["Times the bare calls, named network", own / named, "at most", 1.5]);
      targets.push(["Times the bare calls, default bridge", own / bridge, "at most", 1.5]);
    }
    rows.push([
      `${seconds} s`,
      own.toFixed(1),
      ...others.map((time) => `${time.toFixed(1)} (${(time / own).toFixed(2)})`),
    ]);
  }
  printTable(
    `Updating ${REPLICAS} replicas, ${PARALLELISM} at a time: medians of ${ROUNDS}, and ratios to Baton's`,
    rows,
  );

  if (!INTERVALS.includes(10)) return printTargets(targets);
  for (let round = 0; round < ROUNDS; round++) await batonUpdate(`calm${round}`, 10, 1, calm);
  const engineAlone = history
    .created("bare")
    .flatMap(({ id, signalledAt }) => (bareStops.has(id) ? signalledAt! - bareStops.get(id)! : []));
  const delays: [string, number[]][] = [
    ["Seen ready to routed, 1 at a time", calm.routed],
    [`Seen ready to routed, ${PARALLELISM} at a time`, busy.routed],
    ["Drained to signalled, 1 at a time", calm.signalled],
    [`Drained to signalled, ${PARALLELISM} at a time`, busy.signalled],
  ];
  const spread = ([what, values]: [string, number[]]): (string | number)[] => [
    what,
    values.length,
    median(values).toFixed(0),
    quantile(values, 0.99).toFixed(0),
  ];
  printTable("Delays within updates with a 10 s interval", [
    ["Delay", "Samples", "Median ms", "p99 ms"],
    ...delays.map(spread),
    spread([`A bare call to signalled, ${PARALLELISM} at a time`, engineAlone]),
  ]);
  printTargets([
    ...targets,
    ...delays.map(([what, values]): Target => [`${what}: p99 ms`, quantile(values, 0.99), "at most", 50]),
  ]);
});

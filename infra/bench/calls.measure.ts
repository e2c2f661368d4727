// `npm run bench:calls`: what a call between services costs, beside a direct one. docs/performance.md has the method.
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";

import type Docker from "dockerode";
import { expect, test } from "vitest";
import {
  appImage,
  appImageName,
  appService,
  type Baton,
  freePort,
  localEngine,
  startHost,
  succeeds,
} from "../bed/index.ts";
import { createBare, removeBare } from "./bare.ts";
import { startBatonOnDisk } from "./on-disk.ts";
import { cpuMs, familyOf, nameOf } from "./proc.ts";
import { median, printTable, printTargets, timed } from "./table.ts";

const ROUNDS = Number(process.env.ROUNDS ?? 5);
const CPU_CALLS = Number(process.env.CALLS ?? 20_000);
const LATENCY_CALLS = Math.ceil(CPU_CALLS / 5);
const CONNECTIONS = 32;
const REPLICAS = 4;

interface Result {
  address: string;
  medianMs: number;
  p99Ms: number;
}

interface Task {
  container: Docker.Container;
  address: string;
  gateway: string;
}

type Caller = (connections: number, calls: number, ...targets: string[]) => Promise<Result[]>;

const client = ["--input-type=module", "-e", readFileSync(new URL("call-client.mjs", import.meta.url), "utf8")];
const idle = { image: appImageName, command: ["sleep", "1h"], stop_signal: "SIGKILL" };

function resultsIn(output: string): Result[] {
  if (!output.startsWith("[{")) throw new Error(`Calls failed:\n${output}`);
  return JSON.parse(output) as Result[];
}

const from =
  (container: Docker.Container): Caller =>
  async (...args) => {
    const Cmd = ["env", "NO_COLOR=1", "TERM=dumb", "node", ...client, ...args.map(String)];
    const exec = await container.exec({ Cmd, AttachStdout: true, AttachStderr: true, Tty: true });
    return resultsIn(await text(await exec.start({ Tty: true })));
  };

async function taskOf(docker: Docker, service: string): Promise<Task> {
  const [task] = await docker.listContainers({ filters: { label: [`baton.service=${service}`, "baton.task"] } });
  const { IPAddress, Gateway } = task!.NetworkSettings.Networks.calls_default!;
  return { container: docker.getContainer(task!.Id), address: IPAddress, gateway: Gateway };
}

/** A caller and a server named `api`, on a host that has none of Baton's rules. */
async function startWithoutBaton(): Promise<{ caller: Docker.Container; server: Docker.Container }> {
  const host = await startHost();
  await Promise.all([appImage(host), host.docker.createNetwork({ Name: "plain" })]);
  const server = await createBare(host.docker, { VERSION: "v1" }, { name: "api", NetworkMode: "plain" });
  const caller = await createBare(host.docker, { VERSION: "v1" }, { name: "caller", NetworkMode: "plain" });
  await Promise.all([server.start(), caller.start()]);
  return { caller, server };
}

/** Runs the measurements in turn, after one round that warms up, and gives each one's results. */
async function inRounds<Value>(...measurements: (() => Promise<Value>)[]): Promise<Value[][]> {
  const results = measurements.map((): Value[] => []);
  for (let round = 0; round <= ROUNDS; round++) {
    for (const [index, measure] of measurements.entries()) results[index]!.push(await measure());
  }
  return results.map((all) => all.slice(1));
}

/** Each call updates `api` once more, and the first deploys the stack. */
async function updater(baton: Baton, stack: string, peers: object): Promise<() => Promise<number>> {
  const deploy = { replicas: REPLICAS, update_config: { parallelism: 2, order: "start-first", monitor: "0s" } };
  const keys = { port: await freePort(), deploy };
  let version = 0;
  return () =>
    timed(() => succeeds(baton.deploy(stack, { api: appService({ VERSION: `v${++version}` }, keys), ...peers })));
}

test("calls", async () => {
  const [baton, { docker }, plain, port] = await Promise.all([
    startBatonOnDisk(),
    localEngine(),
    startWithoutBaton(),
    freePort(),
    appImage(),
  ]);
  const services = {
    front: idle,
    api: appService({ VERSION: "v1" }, { port }),
    direct: appService({ VERSION: "v1" }, { deploy: { endpoint_mode: "dnsrr" } }),
  };
  await succeeds(baton.deploy("calls", services));
  const [front, api, direct] = await Promise.all(
    ["front", "api", "direct"].map((name) => taskOf(docker, `calls_${name}`)),
  );
  const fromFront = from(front!.container);
  const [toApi, toDirect] = await fromFront(1, 2, "api:80", "direct:80");
  expect(toApi!.address).not.toBe(api!.address);
  expect(toDirect!.address).toBe(direct!.address);

  const edge = familyOf(familyOf(baton.daemon.pid).find((pid) => nameOf(pid) === "serve edge")!);
  const edgeCpuMs = (): number => edge.reduce((sum, pid) => sum + cpuMs(pid), 0);
  const cpuOf = (target: string) => async (): Promise<number> => {
    const before = edgeCpuMs();
    await fromFront(CONNECTIONS, CPU_CALLS, target);
    return ((edgeCpuMs() - before) * 1000) / CPU_CALLS;
  };
  // The published port is called from the same container, since loopback would spare the edge some of the kernel's work.
  const cpu = await inRounds(cpuOf("api:80"), cpuOf(`${front!.gateway}:${port}`), cpuOf("direct:80"));
  const [callCpu = 0, outsideCpu = 0, directCpu = 0] = cpu.map(median);
  printTable(`The edge's CPU on ${CONNECTIONS} connections, medians of ${ROUNDS}`, [
    ["Request", "CPU µs"],
    ["A call to a VIP", callCpu.toFixed(1)],
    ["A request to a published port", outsideCpu.toFixed(1)],
    ["A call to a dnsrr service", directCpu.toFixed(1)],
  ]);

  // The other servers have been warmed up by now.
  await from(plain.caller)(CONNECTIONS, CPU_CALLS * 3, "api:80");
  const latencyOf = (caller: Caller, target: string) => async (): Promise<Result> =>
    (await caller(1, LATENCY_CALLS, target))[0]!;
  const ways = {
    "To the VIP": latencyOf(fromFront, "api:80"),
    "To the same task's address": latencyOf(fromFront, `${api!.address}:80`),
    "To a dnsrr service": latencyOf(fromFront, "direct:80"),
    "On a host without Baton": latencyOf(from(plain.caller), "api:80"),
  };
  const latencies = await inRounds(...Object.values(ways));
  const medians = latencies.map((all) => median(all.map(({ medianMs }) => medianMs)));
  printTable(`Calls on one kept connection, medians of ${ROUNDS}`, [
    ["Call", "Median ms", "p99 ms"],
    ...Object.keys(ways).map((way, index) => [
      way,
      medians[index]!.toFixed(3),
      median(latencies[index]!.map(({ p99Ms }) => p99Ms)).toFixed(3),
    ]),
  ]);
  await Promise.all([succeeds(baton.cli("rm", "calls")), removeBare(plain.caller), removeBare(plain.server)]);

  const rollouts = await inRounds(await updater(baton, "alone", {}), await updater(baton, "pair", { front: idle }));
  const seconds = (ms: number): string => (ms / 1000).toFixed(2);
  printTable(`Updating ${REPLICAS} replicas, 2 at a time, ${ROUNDS} times`, [
    ["The service is", "Median s", "Range s"],
    ...rollouts.map((all, index) => [
      index === 0 ? "Alone" : "Beside a second service",
      seconds(median(all)),
      `${seconds(Math.min(...all))} to ${seconds(Math.max(...all))}`,
    ]),
  ]);
  printTargets([
    ["ms added at the median", medians[0]! - medians[1]!, "at most", 0.2],
    ["Times the CPU of a request from outside", callCpu / outsideCpu, "at most", 1],
    ["Times the rollout of the service alone", median(rollouts[1]!) / median(rollouts[0]!), "at most", 1],
  ]);
});

import { readdirSync, readFileSync } from "node:fs";
import {
  appImage,
  type Baton,
  type Daemon,
  type Host,
  installBaton,
  type RedisProcess,
  scratchFolder,
  startHost,
  startRedisProcess,
  startRegistry,
  succeeds,
  until,
  versionLabel,
} from "../bed/index.ts";
import type { Census } from "./record.ts";

/** One of Baton's processes, which can be started again. */
export interface Role {
  daemon: Daemon;
  start(): void;
}

export interface Cluster {
  baton: Baton;
  hosts: Host[];
  /** It has a worker and an edge of its own, and runs only the two-hop stack. */
  callHost: Host;
  image: string;
  redis: RedisProcess;
  /** The edge and `elder`, a worker, are never killed, so a leak would show in their memory. */
  roles: Record<"api" | "edge" | "elder" | "worker" | "callEdge" | "callWorker", Role>;
}

/** Three hosts that run nothing but an engine, one for calls between services, and Baton on a fifth machine. */
export async function startCluster(): Promise<Cluster> {
  const hosts = [await startHost(), await startHost(), await startHost()];
  const callHost = await startHost();
  const [redis, registry] = [await startRedisProcess(), await startRegistry()];
  const image = await registry.push(hosts[0]!, await appImage(hosts[0]), "app:1");
  const baton = await installBaton({
    DOCKER_HOST: hosts[0]!.endpoint,
    BATON_REDIS_URL: redis.url,
    BATON_SECRET_KEY: "a key for the soak alone",
  });
  const serve = (args: string[], on?: Host): Role => {
    const options = { env: { BATON_DATA_DIR: scratchFolder("data") }, on };
    const role = { daemon: baton.serve(args, options), start: () => void (role.daemon = baton.serve(args, options)) };
    return role;
  };
  const worker = (): Role => serve(["worker", "--no-local-node"]);
  const roles = {
    api: serve(["api"]),
    edge: serve(["edge"]),
    elder: worker(),
    worker: worker(),
    callEdge: serve(["edge"], callHost),
    callWorker: serve(["worker"], callHost),
  };
  await baton.ready();
  for (const { name, endpoint } of hosts) await succeeds(baton.cli("node", "add", name, endpoint));
  await until("the fourth node", async () => (await succeeds(baton.cli("node", "ls"))).includes(callHost.name));
  return { baton, hosts, callHost, image, redis, roles };
}

export async function takeCensus({ hosts, callHost }: Cluster): Promise<Census> {
  const census: Census = { containers: [], volumes: [] };
  for (const { name: engine, docker } of [...hosts, callHost]) {
    for (const { Id, Names, Labels, State } of await docker.listContainers({ all: true })) {
      const name = Names[0]?.slice(1) ?? "";
      census.containers.push({
        id: Id.slice(0, 12),
        name,
        engine,
        version: Labels[versionLabel],
        running: State === "running",
      });
    }
    census.volumes.push(...((await docker.listVolumes()).Volumes ?? []).map(({ Name }) => Name));
  }
  return census;
}

/** Resident memory of a process and its children. */
function megabytes(leader: number): number {
  let kilobytes = 0;
  for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
    try {
      const status = readFileSync(`/proc/${pid}/status`, "utf8");
      const field = (name: string): number => Number(new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(status)?.[1] ?? 0);
      if (field("Pid") === leader || field("PPid") === leader) kilobytes += field("VmRSS");
    } catch {
      // It ended meanwhile.
    }
  }
  return Math.round(kilobytes / 1024);
}

export async function measure({ roles, redis }: Cluster): Promise<Record<string, number>> {
  const used = Number(/used_memory:(\d+)/.exec(await redis.cli("info", "memory"))?.[1]);
  return {
    "edge, never killed (MB)": megabytes(roles.edge.daemon.pid),
    "worker, never killed (MB)": megabytes(roles.elder.daemon.pid),
    "other worker (MB)": megabytes(roles.worker.daemon.pid),
    "API (MB)": megabytes(roles.api.daemon.pid),
    "Redis, in use (kB)": Math.round(used / 1024),
    "Redis, keys": Number(await redis.cli("dbsize")),
  };
}

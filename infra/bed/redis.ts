import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { importImage } from "../images/local-image.ts";
import { localEngine } from "./engines.ts";
import { lanAddress, startLan } from "./network.ts";
import { Daemon, programPath, run } from "./processes.ts";
import { atEnd, memoize, runId, scratchFolder, sealed } from "./scope.ts";
import { freePort, until } from "./wait.ts";

const persistent = ["--appendonly", "yes", "--appendfsync", "always", "--save", "", "--protected-mode", "no"];

const redisImage = memoize(async (): Promise<string> => {
  const { docker } = await localEngine();
  if (process.platform !== "linux") return "redis:7-alpine";
  const image = `${runId}-redis:1`;
  const programs = { "/bin/redis-server": programPath("redis-server") };
  await importImage(docker, image, { programs, instructions: ["WORKDIR /tmp"] });
  return image;
});

/** Redis in a container on the local engine. Returns its URL. */
export async function startRedis(): Promise<string> {
  const image = await redisImage();
  // The reaper's own image would have to be pulled.
  process.env.TESTCONTAINERS_RYUK_DISABLED = "true";
  const { GenericContainer, Wait } = await import("testcontainers");
  const container = await new GenericContainer(image)
    .withCommand(["redis-server", ...persistent])
    .withExposedPorts(6379)
    .withWaitStrategy(Wait.forLogMessage("Ready to accept connections"))
    .start();
  atEnd(() => container.stop());
  return `redis://${await reachableAddress()}:${container.getMappedPort(6379)}`;
}

async function reachableAddress(): Promise<string> {
  return sealed ? startLan().then(() => lanAddress) : "127.0.0.1";
}

/** A plain child, for tests that kill, freeze, flush or rewind it. Hosts can reach it too. */
export interface RedisProcess {
  host: string;
  port: number;
  url: string;
  /** Holds its append-only files. */
  folder: string;
  /** The current run. */
  daemon: Daemon;
  /** Starts it again after `daemon.kill()`, on the same port and files. */
  start(): Promise<void>;
  /** Runs redis-cli against it. */
  cli(...args: string[]): Promise<string>;
}

async function startChild(
  program: string,
  args: (folder: string) => string[],
  password?: string,
): Promise<RedisProcess> {
  const [host, port, folder] = [await reachableAddress(), await freePort(), scratchFolder("redis")];
  const flags = [...args(folder), "--bind", host, "--port", `${port}`, "--dir", folder];
  const login = password ? ["--no-auth-warning", "-a", password] : [];
  const cli = async (...words: string[]): Promise<string> =>
    (await run("redis-cli", "-h", host, "-p", `${port}`, ...login, ...words)).trim();
  const launch = async (): Promise<Daemon> => {
    const daemon = new Daemon(program, [program, ...flags]);
    await daemon.unlessEnded(until(program, async () => (await cli("ping")) === "PONG"));
    return daemon;
  };
  const child: RedisProcess = {
    host,
    port,
    folder,
    cli,
    url: `redis://${password ? `:${encodeURIComponent(password)}@` : ""}${host}:${port}`,
    daemon: await launch(),
    start: async () => void (child.daemon = await launch()),
  };
  return child;
}

export function startRedisProcess({
  flags = [],
  password,
}: { flags?: string[]; password?: string } = {}): Promise<RedisProcess> {
  const login = password ? ["--requirepass", password, "--masterauth", password] : [];
  return startChild("redis-server", () => [...persistent, ...login, ...flags], password);
}

export interface SentinelGroup {
  url: string;
  /** The first is the master, until a failover. */
  servers: RedisProcess[];
  sentinels: RedisProcess[];
}

/** A master, a replica and three sentinels, which are ready to fail over when this resolves. */
export async function startSentinelGroup({ password }: { password?: string } = {}): Promise<SentinelGroup> {
  const master = await startRedisProcess({ password, flags: ["--repl-diskless-sync-delay", "0"] });
  const replica = await startRedisProcess({ password, flags: ["--replicaof", master.host, `${master.port}`] });
  await until("the replica to sync", async () => (await replica.cli("info")).includes("master_link_status:up"));
  const configure = (folder: string): string[] => {
    const lines = [
      "protected-mode no",
      `sentinel monitor baton ${master.host} ${master.port} 2`,
      "sentinel down-after-milliseconds baton 2000",
      "sentinel failover-timeout baton 5000",
      ...(password ? [`sentinel auth-pass baton ${JSON.stringify(password)}`] : []),
    ];
    writeFileSync(join(folder, "sentinel.conf"), `${lines.join("\n")}\n`);
    return [join(folder, "sentinel.conf")];
  };
  const sentinels = await Promise.all([1, 2, 3].map(() => startChild("redis-sentinel", configure)));
  for (const sentinel of sentinels) {
    await until("the sentinels to meet", async () => /slaves=1,sentinels=3/.test(await sentinel.cli("info")));
  }
  const hosts = sentinels.map(({ host, port }) => `${host}:${port}`).join(",");
  const url = `redis+sentinel://${password ? `:${encodeURIComponent(password)}@` : ""}${hosts}/baton`;
  return { url, servers: [master, replica], sentinels };
}

import { rmSync } from "node:fs";
import { join } from "node:path";
import Docker from "dockerode";
import { defaultEngineKind, dockerdOf, type EngineKind } from "./docker-versions.ts";
import { addLink, lanAddress, lanSubnet, type Link, startLan } from "./network.ts";
import { type Command, Daemon, programPath } from "./processes.ts";
import { atEnd, memoize, needSealed, runId, scratchFolder, sealed } from "./scope.ts";
import { until } from "./wait.ts";

export interface TestEngine {
  /** Also its host name. */
  name: string;
  /** What Baton is given. */
  endpoint: string;
  /** Its host's own address. */
  address: string;
  /** The test's own view of it, which works also while its link is cut. */
  docker: Docker;
  socketPath: string;
  /** What it sees as /etc/docker. The user's own engine has none. */
  configFolder?: string;
  /** Stops the engine in good order, which stops its containers. */
  stop(): Promise<void>;
  /** Kills the engine and its containers at once, as a loss of power does. */
  crash(): Promise<void>;
  start(): Promise<void>;
  restart(): Promise<void>;
  /** SIGSTOP freezes the engine and SIGCONT thaws it. Its containers run on. */
  signal(signal: NodeJS.Signals): void;
}

export type Host = TestEngine & Link;

export interface HostOptions {
  kind?: EngineKind;
  /** Further flags for dockerd, given the host's address. */
  flags?: (address: string) => string[] | Promise<string[]>;
  /** False leaves out the plain TCP listener on port 2375, so `endpoint` is the unix socket. */
  plainTcp?: boolean;
}

/** Process 1 of a namespace takes all the others with it, containers included. */
const ownMachine = ["unshare", "--uts", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"] as const;
/** Docker 20.10 keeps its id in /etc/docker, so each engine has its own, which outlives a restart. */
const boot =
  'echo "$0" >/proc/sys/kernel/hostname; [ ! -d /etc/docker ] || mount --bind "$1" /etc/docker; shift; "$@"; exit';

async function startEngine(name: string, kind: EngineKind, flags: string[], link?: Link): Promise<TestEngine> {
  const address = link?.address ?? lanAddress;
  const {
    command: [program = "", ...features],
    env,
  } = dockerdOf(kind);
  const folder = scratchFolder(name);
  const socketPath = join(folder, "docker.sock");
  const state = join(folder, "state");
  const docker = clientOf(socketPath);
  const dockerd = [
    programPath(program),
    ...features,
    `--host=unix://${socketPath}`,
    `--data-root=${folder}/data`,
    `--exec-root=${state}`,
    `--pidfile=${state}/docker.pid`,
    "--exec-opt=native.cgroupdriver=cgroupfs",
    `--cgroup-parent=/${process.env.BATON_BED_CGROUP}`,
    `--insecure-registry=${lanSubnet}`,
    ...flags,
  ];
  const configFolder = scratchFolder("etc");
  const command: Command = [...ownMachine, "sh", "-c", boot, name, configFolder, ...dockerd];
  let daemon: Daemon;
  const start = async (): Promise<void> => {
    rmSync(state, { recursive: true, force: true });
    daemon = new Daemon(`dockerd-${name}`, link?.inside(command) ?? command, env);
    await daemon.unlessEnded(until(`the engine ${name}`, () => docker.ping()));
  };
  const stop = async (): Promise<void> => void (await daemon.stop());
  const crash = async (): Promise<void> => {
    await daemon.kill();
    await until(`the engine ${name} to die`, () =>
      docker.ping().then(
        () => false,
        () => true,
      ),
    );
  };
  await start();
  const restart = (): Promise<void> => stop().then(start);
  const signal = (which: NodeJS.Signals): void => daemon.signal(which);
  const controls = { start, stop, crash, restart, signal };
  return { name, endpoint: `unix://${socketPath}`, address, docker, socketPath, configFolder, ...controls };
}

/** `host` must be named, or dockerode takes it from DOCKER_HOST. */
const clientOf = (socketPath: string): Docker => new Docker({ socketPath, host: undefined });

/** The engine of the machine that the test and its Baton run on. It is also put in DOCKER_HOST. */
export const localEngine = memoize(async (): Promise<TestEngine> => {
  const engine = sealed
    ? await startLan().then(() => startEngine("local", defaultEngineKind(), []))
    : await usersEngine();
  process.env.DOCKER_HOST = engine.endpoint;
  return engine;
});

let hosts = 0;

/** Another machine, named host1, host2 and so on, with an engine and a link that can be cut. */
export async function startHost({
  kind = defaultEngineKind(),
  flags,
  plainTcp = true,
}: HostOptions = {}): Promise<Host> {
  const name = `host${++hosts}`;
  const link = await addLink(name);
  const tcp = `tcp://${link.address}:2375`;
  const listener = plainTcp ? ["--tls=false", `--host=${tcp}`] : [];
  const engine = await startEngine(name, kind, [...listener, ...((await flags?.(link.address)) ?? [])], link);
  return { ...engine, ...link, endpoint: plainTcp ? tcp : engine.endpoint };
}

async function usersEngine(): Promise<TestEngine> {
  const endpoint = process.env.DOCKER_HOST || "unix:///var/run/docker.sock";
  if (!endpoint.startsWith("unix://")) throw new Error("The tests need a local engine: set DOCKER_HOST to its socket.");
  const socketPath = endpoint.slice("unix://".length);
  const docker = clientOf(socketPath);
  const { Name: name } = (await docker.info()) as { Name: string };
  atEnd(() => removeOwnVips(endpoint).finally(() => removeOwnObjects(docker)));
  const refuse = async (): Promise<void> => needSealed("Stopping an engine");
  const controls = { start: refuse, stop: refuse, crash: refuse, restart: refuse };
  const signal = (): void => needSealed("Freezing an engine");
  return { name, endpoint, address: "127.0.0.1", docker, socketPath, ...controls, signal };
}

/** Baton's own code removes the holders with their rules, and the router with the last of those. */
async function removeOwnVips(endpoint: string): Promise<void> {
  const engine = (await import("@baton/engine")).openEngine(endpoint);
  const nothing = { node: "", wanted: [], served: {}, reserved: [], taskLabel: "", pool: "", avoid: [] };
  await engine
    .syncVips({ ...nothing, at: Date.now(), mayRemove: (stack) => stack.includes(runId) })
    .finally(() => engine.close());
}

async function removeOwnObjects(docker: Docker): Promise<void> {
  const filters = { name: [runId] };
  for (const { Id } of await docker.listContainers({ all: true, filters })) {
    await docker.getContainer(Id).remove({ force: true, v: true });
  }
  for (const { Id } of await docker.listNetworks({ filters })) await docker.getNetwork(Id).remove();
  for (const { Name } of (await docker.listVolumes({ filters })).Volumes ?? []) await docker.getVolume(Name).remove();
  const names = (await docker.listImages()).flatMap(({ RepoTags, RepoDigests }) =>
    [RepoTags ?? [], RepoDigests ?? []].flat(),
  );
  for (const name of names.filter((each) => each.includes(runId))) {
    // Removing a tag can take its digest with it.
    await docker
      .getImage(name)
      .remove({ force: true })
      .catch((error: { statusCode?: number }) => {
        if (error.statusCode !== 404) throw error;
      });
  }
}

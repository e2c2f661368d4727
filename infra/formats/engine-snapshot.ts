// Copies what an engine holds through its API, so that the copy does not depend on Docker's own files.
import { cpSync, createReadStream, createWriteStream, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { TestEngine } from "@baton/infra/bed";
import type Docker from "dockerode";
import { followProgress } from "../images/local-image.ts";

interface Snapshot {
  id: string;
  dataRoot: string;
  networks: Docker.NetworkInspectInfo[];
  volumes: Docker.VolumeInspectInfo[];
  containers: Docker.ContainerInspectInfo[];
}

const infoOf = (docker: Docker): Promise<{ ID: string; DockerRootDir: string }> => docker.info();
const startOf = ({ State }: Docker.ContainerInspectInfo): string => `${Date.parse(State.StartedAt)}`;

export async function saveEngine({ docker, configFolder }: TestEngine, image: string, folder: string): Promise<void> {
  const { ID: id, DockerRootDir: dataRoot } = await infoOf(docker);
  const networks = await docker.listNetworks({ filters: { type: ["custom"] } });
  const { Volumes: volumes } = await docker.listVolumes();
  const listed = await docker.listContainers({ all: true });
  const containers = await Promise.all(listed.map(({ Id }) => docker.getContainer(Id).inspect()));
  const snapshot: Snapshot = { id, dataRoot, networks, volumes, containers };

  writeFileSync(join(folder, "engine.json"), JSON.stringify(snapshot, undefined, 2));
  for (const { Name, Mountpoint } of volumes) cpSync(Mountpoint, join(folder, "volumes", Name), { recursive: true });
  cpSync(configFolder!, join(folder, "etc"), { recursive: true });
  await pipeline(await docker.getImage(image).get(), createWriteStream(join(folder, "image.tar")));
}

/** Docker sets a container's id and its start time (in ms), so this returns the new value for each that was saved. */
export async function loadEngine(engine: TestEngine, folder: string): Promise<Map<string, string>> {
  const { docker } = engine;
  const text = readFileSync(join(folder, "engine.json"), "utf8");
  const saved = JSON.parse(text) as Snapshot;
  const { ID, DockerRootDir: dataRoot } = await infoOf(docker);
  const { networks, volumes, containers } = JSON.parse(text.replaceAll(saved.dataRoot, dataRoot)) as Snapshot;

  if (ID !== saved.id) {
    await engine.stop();
    // Docker 20.10 derives its id from a key in the first, and later versions read the second.
    if (existsSync(join(folder, "etc"))) cpSync(join(folder, "etc"), engine.configFolder!, { recursive: true });
    writeFileSync(join(dataRoot, "engine-id"), saved.id);
    await engine.start();
  }
  await followProgress(await docker.loadImage(createReadStream(join(folder, "image.tar"))));
  for (const { Name, Driver, IPAM, Internal, Options, Labels } of networks) {
    await docker.createNetwork({ Name, Driver, IPAM, Internal, Options, Labels });
  }
  for (const { Name, Labels, Mountpoint } of volumes) {
    await docker.createVolume({ Name, Labels });
    cpSync(join(folder, "volumes", Name), Mountpoint, { recursive: true });
  }
  const changed = new Map<string, string>();
  for (const container of containers) {
    const copy = await recreate(docker, container);
    changed.set(container.Id, copy.Id).set(startOf(container), startOf(copy));
  }
  return changed;
}

async function recreate(docker: Docker, saved: Docker.ContainerInspectInfo): Promise<Docker.ContainerInspectInfo> {
  const { Id, Name, Config, HostConfig, NetworkSettings, State } = saved;
  const { id } = await docker.createContainer({ ...Config, Hostname: undefined, name: Name.slice(1), HostConfig });
  // A container is made on one network, with no address or names.
  await docker.getNetwork(HostConfig.NetworkMode!).disconnect({ Container: id });
  for (const [network, { IPAMConfig, Aliases }] of Object.entries(NetworkSettings.Networks)) {
    const names = ((Aliases ?? []) as string[]).filter((alias) => !Id.startsWith(alias));
    await docker.getNetwork(network).connect({ Container: id, EndpointConfig: { IPAMConfig, Aliases: names } });
  }
  if (State.Running) await docker.getContainer(id).start();
  return docker.getContainer(id).inspect();
}

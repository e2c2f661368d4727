// The same work as Baton's, done with nothing but engine calls.
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import { appImageName, type AppSettings, request } from "../bed/index.ts";

export function createBare(
  docker: Docker,
  settings: AppSettings,
  { name, Healthcheck, NetworkMode }: { name?: string; Healthcheck?: Docker.HealthConfig; NetworkMode?: string } = {},
): Promise<Docker.Container> {
  const Env = Object.entries(settings).map(([name, value]) => `${name}=${value}`);
  return docker.createContainer({ name, Image: appImageName, Env, Healthcheck, HostConfig: { NetworkMode } });
}

export async function addressOf(container: Docker.Container): Promise<string> {
  return Object.values((await container.inspect()).NetworkSettings.Networks)[0]!.IPAddress;
}

export async function untilAnswer(host: string, pollMs: number): Promise<void> {
  for (const deadline = Date.now() + 60_000; (await request(80, { host })).failure; await sleep(pollMs)) {
    if (Date.now() > deadline) throw new Error(`The container at ${host} never answered.`);
  }
}

export async function startBare(container: Docker.Container, pollMs: number): Promise<string> {
  await container.start();
  const address = await addressOf(container);
  await untilAnswer(address, pollMs);
  return address;
}

export async function removeBare(container: Docker.Container): Promise<void> {
  await container.stop();
  await container.remove();
}

import { release } from "node:os";
import type { EngineFacts } from "@baton/core";
import { ignoring } from "./errors.ts";
import type { Client } from "./transport/client.ts";

interface Info {
  ID: string;
  Name: string;
  ServerVersion: string;
  OSType: string;
  OperatingSystem: string;
  KernelVersion: string;
  Architecture: string;
  SystemTime: string;
  DockerRootDir: string;
  LoggingDriver: string;
  DriverStatus: string[][] | null;
  NCPU: number;
  MemTotal: number;
  Labels?: string[] | null;
  SecurityOptions?: string[] | null;
  Swarm?: {
    NodeID: string;
    LocalNodeState: string;
    ControlAvailable: boolean;
    RemoteManagers?: { NodeID: string; Addr: string }[] | null;
  };
}

export const engineInfo = (client: Client): Promise<Info> =>
  client.call<Info>("describe itself", (docker) => docker.info());

export const isRootless = (info: Info): boolean => info.SecurityOptions?.includes("name=rootless") ?? false;

/** An engine behind a local socket that reports another kernel than this machine's runs in a virtual machine. */
export const isInVirtualMachine = (info: Info, endpoint: string): boolean =>
  info.OperatingSystem.includes("Docker Desktop") || (endpoint.startsWith("unix:") && info.KernelVersion !== release());

export async function facts(client: Client): Promise<EngineFacts> {
  const api = await client.negotiate();
  const info = await engineInfo(client);
  const labels = (info.Labels ?? []).map((label): [string, string] => {
    const [key = "", ...value] = label.split("=");
    return [key, value.join("=")];
  });
  return {
    id: info.ID,
    hostname: info.Name,
    version: info.ServerVersion,
    apiVersion: `1.${api}`,
    os: info.OSType,
    arch: info.Architecture,
    nanoCpus: info.NCPU * 1e9,
    memoryBytes: info.MemTotal,
    labels: Object.fromEntries(labels),
    routableContainers: info.OSType === "linux" && !isRootless(info) && !isInVirtualMachine(info, client.endpoint),
    swarm: info.Swarm?.LocalNodeState === "active" ? (info.Swarm.ControlAvailable ? "manager" : "worker") : "none",
  };
}

/**
 * The API does not say when the engine started. But a restart that stops its containers also recreates the default
 * bridge, so that network's creation time is used. Returns 0 if the engine has no such bridge.
 */
export async function startedAt(client: Client): Promise<number> {
  const bridge = await client
    .call("inspect its default network", (docker) => docker.getNetwork("bridge").inspect(), { fresh: true })
    .catch(ignoring(404));
  return bridge ? Date.parse(bridge.Created) : 0;
}

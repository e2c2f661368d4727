import type Docker from "dockerode";
import type { Attachment, ContainerDetails, ContainerSummary } from "../engine.ts";
import { ignoring } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { publishedOnLabel } from "./labels.ts";
import { logLimitOf } from "./log-limit.ts";

type Inspected = Docker.ContainerInspectInfo;

export const containerOf = (docker: Docker, idOrName: string): Docker.Container =>
  docker.getContainer(encodeURIComponent(idOrName));

export function inspectRaw(client: Client, idOrName: string): Promise<Inspected | undefined> {
  return client.call("inspect a container", (docker) => containerOf(docker, idOrName).inspect()).catch(ignoring(404));
}

/** Lists containers in any state. */
export const listRaw = (client: Client, filters: Record<string, string[]>): Promise<Docker.ContainerInfo[]> =>
  client.call("list containers", (docker) => docker.listContainers({ all: true, filters }));

function statusOf(state: string): ContainerSummary["status"] {
  if (state === "created" || state === "paused") return state;
  return state === "running" || state === "restarting" ? "running" : "exited";
}

const healthOf = (text: string | undefined): ContainerSummary["health"] =>
  text === "starting" || text === "healthy" || text === "unhealthy" ? text : undefined;

/** Docker gives the year 1 for something that has not happened yet. */
const timeOf = (text: string): number | undefined => (Date.parse(text) > 0 ? Date.parse(text) : undefined);

export async function listContainers(client: Client, label: string): Promise<ContainerSummary[]> {
  return (await listRaw(client, { label: [label] })).map(({ Id, Labels, State, Status, NetworkSettings, Ports }) => ({
    id: Id,
    labels: Labels,
    status: statusOf(State),
    health: healthOf(/\((?:health: )?(\w+)\)$/.exec(Status)?.[1]),
    attachments: Object.entries(NetworkSettings?.Networks ?? {}).map(([network, { IPAddress }]) => ({
      network,
      address: IPAddress || undefined,
    })),
    publishedPorts: publishedOn(Labels, Ports ?? []),
  }));
}

export async function inspectContainer(client: Client, idOrName: string): Promise<ContainerDetails | undefined> {
  const found = await inspectRaw(client, idOrName);
  if (!found) return undefined;
  const { State: state } = found;
  const config: Inspected["Config"] & { StopSignal?: string } = found.Config;
  const status = statusOf(state.Status);
  return {
    id: found.Id,
    labels: config.Labels ?? {},
    status,
    // The engine calls every stopped or paused container unhealthy.
    health: status === "running" ? healthOf(state.Health?.Status) : undefined,
    startedAt: timeOf(state.StartedAt),
    finishedAt: timeOf(state.FinishedAt),
    exitCode: status === "exited" ? state.ExitCode : undefined,
    outOfMemory: state.OOMKilled,
    healthOutput: state.Health?.Log?.at(-1)?.Output.trim(),
    healthcheck: healthcheckOf(config),
    stopSignal: config.StopSignal || "SIGTERM",
    logLimit: logLimitOf(found.HostConfig?.LogConfig),
    attachments: attachmentsIn(found),
    publishedPorts: publishedPortsOf(found),
  };
}

function healthcheckOf({
  Healthcheck: check,
  Shell,
}: Inspected["Config"] & { Shell?: string[] }): ContainerDetails["healthcheck"] {
  const [kind, ...command] = check?.Test ?? [];
  if (!check || (kind !== "CMD" && kind !== "CMD-SHELL")) return undefined;
  return {
    test: kind === "CMD-SHELL" && Shell?.length ? ["CMD", ...Shell, ...command] : [kind, ...command],
    intervalMs: (check.Interval ?? 0) / 1e6 || 30_000,
    timeoutMs: (check.Timeout ?? 0) / 1e6 || 30_000,
    startPeriodMs: (check.StartPeriod ?? 0) / 1e6,
    retries: check.Retries || 3,
  };
}

export function attachmentsIn({ Id, NetworkSettings }: Inspected): Attachment[] {
  return Object.entries(NetworkSettings.Networks ?? {}).map(([network, endpoint]) => {
    const fixed: { IPv4Address?: string } | undefined = endpoint.IPAMConfig;
    const aliases: string[] = endpoint.Aliases ?? [];
    return {
      network,
      address: endpoint.IPAddress || fixed?.IPv4Address || undefined,
      // Before API 1.45 the engine lists the short id as an alias.
      aliases: aliases.filter((alias) => alias !== Id.slice(0, 12)),
    };
  });
}

function publishedPortsOf({ Config, NetworkSettings }: Inspected): ContainerSummary["publishedPorts"] {
  const ports = Object.entries(NetworkSettings.Ports ?? {}).flatMap(([key, bindings]) => {
    const [port, Type = ""] = key.split("/");
    return (bindings ?? []).map(({ HostIp: IP, HostPort }) => ({
      IP,
      PrivatePort: Number(port),
      PublicPort: Number(HostPort),
      Type,
    }));
  });
  return publishedOn(Config.Labels ?? {}, ports);
}

function publishedOn(labels: Record<string, string>, ports: Docker.Port[]): ContainerSummary["publishedPorts"] {
  const published: ContainerSummary["publishedPorts"] = {};
  for (const { IP, PrivatePort, PublicPort, Type } of ports) {
    if (Type === "tcp" && IP && IP === labels[publishedOnLabel])
      (published[PrivatePort] ??= []).push({ address: IP, port: PublicPort });
  }
  return published;
}

/** Without `one-shot` the engine takes a second reading, a second later. */
export async function cpuTimeMs(client: Client, id: string): Promise<number | undefined> {
  const stats = await client
    .call("read the container's statistics", (docker) =>
      containerOf(docker, id).stats({ stream: false, "one-shot": true }),
    )
    .catch(ignoring(404, 409));
  const used = stats?.cpu_stats?.cpu_usage?.total_usage;
  return used ? Math.round(used / 1e6) : undefined;
}

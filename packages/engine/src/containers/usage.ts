import type { ContainerUsage } from "@baton/core";
import { ignoring } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { containerOf, listRaw } from "./inspect.ts";

/** Each measure holds a connection for the second between the engine's two readings. */
const AT_ONCE = 100;

async function measure(client: Client, container: string): Promise<ContainerUsage | undefined> {
  const stats = await client
    .call("read a container's statistics", (docker) => containerOf(docker, container).stats({ stream: false }))
    .catch(ignoring(404, 409));
  // A container that has stopped has no readings.
  if (!stats?.precpu_stats?.cpu_usage?.total_usage || !stats.cpu_stats.cpu_usage.total_usage) return undefined;
  const usedMs = (stats.cpu_stats.cpu_usage.total_usage - stats.precpu_stats.cpu_usage.total_usage) / 1e6;
  const elapsedMs = Math.max(1, Date.parse(stats.read) - Date.parse(stats.preread));
  // A kernel without the memory controller reports none.
  const { usage, stats: parts } = stats.memory_stats;
  // The first is the name in cgroup v1, and the second in v2.
  const cache = parts?.total_inactive_file ?? parts?.inactive_file ?? 0;
  return { container, cores: Math.max(0, usedMs / elapsedMs), memoryBytes: Math.max(0, (usage || 0) - cache) };
}

/** Those who ask at the same time share a measure, so that many open dashboards cost the engine no more than one. */
export function usageMeter(client: Client): (containers?: string[]) => Promise<ContainerUsage[]> {
  const underWay = new Map<string, Promise<ContainerUsage | undefined>>();
  const shared = (id: string): Promise<ContainerUsage | undefined> => {
    if (!underWay.has(id))
      underWay.set(
        id,
        measure(client, id).finally(() => underWay.delete(id)),
      );
    return underWay.get(id)!;
  };
  return async (containers) => {
    const ids = containers ?? (await listRaw(client, { status: ["running", "paused"] })).map(({ Id }) => Id);
    const found: (ContainerUsage | undefined)[] = [];
    for (let i = 0; i < ids.length; i += AT_ONCE)
      found.push(...(await Promise.all(ids.slice(i, i + AT_ONCE).map(shared))));
    return found.filter((usage) => usage !== undefined);
  };
}

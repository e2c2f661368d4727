import type { ServiceSpec, UpdateConfig } from "../model/spec.ts";
import { fixedHostPorts } from "./claims.ts";

/** What keeps two tasks of one slot from running together, if anything does. */
export function obstacleToStartFirst({ template, placement, job }: ServiceSpec): string | undefined {
  if (job) return "it is a job";
  if (fixedHostPorts(template).length > 0) return "it publishes a host port";
  if (template.options.networkMode === "host") return "it uses the host's network";
  if (template.networks.some(({ address }) => address)) return "it has a fixed address";
  return placement.maxPerNode ? "it has max_replicas_per_node" : undefined;
}

export const possibleConfig = (spec: ServiceSpec, config: UpdateConfig): UpdateConfig =>
  obstacleToStartFirst(spec) ? { ...config, order: "stop-first" } : config;

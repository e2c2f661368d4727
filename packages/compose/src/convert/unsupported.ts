import type { Report } from "../problems.ts";
import { isMapping, own } from "../records.ts";

export interface Unsupported {
  /** A warning where ignoring the key is harmless. */
  status: "warning" | "error";
  reason: string;
  /** A value that matches what Baton does anyway, and so is not reported. The default is `false`. */
  unless?: unknown;
}

const warning = (reason: string, unless?: unknown): Unsupported => ({ status: "warning", reason, unless });
const error = (reason: string, unless?: unknown): Unsupported => ({ status: "error", reason, unless });

const windowsOnly = "it is for Windows containers";
const noTemplates = error("Baton does not render files; render this one before the deploy");
const notLabelled = warning("Baton keeps no labels on secrets and configs");

/** The keys that Baton cannot honour. `*` stands for any name, or any entry of a list. */
const unsupportedKeys: Record<string, Unsupported> = {
  "services.*.annotations": warning("Baton sets no annotations; use labels"),
  "services.*.attach": warning("Baton does not attach to containers; use baton logs"),
  "services.*.blkio_config": warning("Baton does not limit block I/O"),
  "services.*.build.isolation": warning(windowsOnly, "default"),
  "services.*.container_name": warning(
    "Baton names containers itself, but other services can reach this one by that name",
  ),
  "services.*.cpu_count": warning(`${windowsOnly}; use cpus`),
  "services.*.cpu_percent": warning(`${windowsOnly}; use cpus`),
  "services.*.cpu_rt_period": error("Baton does not set up real-time scheduling"),
  "services.*.cpu_rt_runtime": error("Baton does not set up real-time scheduling"),
  "services.*.credential_spec": error(windowsOnly),

  "services.*.deploy.resources.reservations.generic_resources": error(
    "nodes declare none; use a node label and a constraint",
  ),
  "services.*.develop": warning("it is for docker compose watch"),
  "services.*.external_links": warning("a container is reached by its own name, over a shared external network"),
  "services.*.isolation": warning(windowsOnly, "default"),
  "services.*.models": error("Baton runs no models; run a model server as a service"),
  "services.*.networks.*.driver_opts": error("Baton sets no options on a container's interface"),
  "services.*.networks.*.gw_priority": warning("the engine picks the default gateway"),
  "services.*.networks.*.interface_name": error("the engine names interfaces"),
  "services.*.networks.*.ipv6_address": error("Baton's networks are IPv4"),
  "services.*.networks.*.link_local_ips": error("Baton assigns no link-local addresses"),
  "services.*.networks.*.mac_address": error("set mac_address on the service"),
  "services.*.networks.*.priority": warning("the engine orders a container's networks"),
  "services.*.pre_start.*.per_replica": error("a step runs once for the service; do this work in the entrypoint"),
  "services.*.provider": error("Baton runs only containers"),
  "services.*.pull_refresh_after": warning("each deploy asks the registry what the tag stands for"),
  "services.*.use_api_socket": error("mount /var/run/docker.sock under volumes instead"),
  "services.*.volumes.*.bind.recursive": error("a bind always includes the mounts below it", "enabled"),
  "services.*.volumes.*.consistency": warning("it has no effect on Linux"),
  "services.*.volumes.*.image": error("Baton mounts no images"),
  "services.*.volumes_from": error("tasks come and go; mount a named volume in both services"),
  "networks.*.enable_ipv4": error("Baton's networks are IPv4", true),
  "networks.*.enable_ipv6": warning("Baton's networks are IPv4; for IPv6, create the network and mark it external"),
  "networks.*.ipam.driver": error("create the network yourself and mark it external", "default"),
  "networks.*.ipam.options": error("create the network yourself and mark it external"),
  "networks.*.ipam.config.*.aux_addresses": error("create the network yourself and mark it external"),
  "networks.*.ipam.config.*.ip_range": error("create the network yourself and mark it external"),
  "secrets.*.driver": error("Baton has no secret drivers; use file, environment or baton secret"),
  "secrets.*.driver_opts": error("Baton has no secret drivers; use file, environment or baton secret"),
  "secrets.*.labels": notLabelled,
  "secrets.*.template_driver": noTemplates,
  "configs.*.labels": notLabelled,
  "configs.*.template_driver": noTemplates,
  models: warning("Baton runs no models"),
  "x-baton": error("it belongs under a service"),
};

function asksForNothing(value: unknown, { unless = false }: Unsupported): boolean {
  return (
    value === undefined ||
    value === null ||
    value === "" ||
    value === unless ||
    (typeof value === "object" && Object.keys(value).length === 0)
  );
}

function check(value: unknown, [step, ...rest]: string[], rule: Unsupported, report: Report): void {
  if (step === undefined) {
    if (asksForNothing(value, rule)) return;
    if (rule.status === "error") report.error(`not supported: ${rule.reason}`);
    else report.warn(`ignored: ${rule.reason}`);
  } else if (Array.isArray(value)) value.forEach((item, i) => check(item, rest, rule, report.at(i)));
  else if (isMapping(value))
    for (const key of step === "*" ? Object.keys(value) : [step]) check(own(value, key), rest, rule, report.at(key));
}

export function reportUnsupported(model: object, report: Report): void {
  for (const [pattern, rule] of Object.entries(unsupportedKeys)) check(model, pattern.split("."), rule, report);
}

import { isIPv4 } from "node:net";
import type { Network } from "@baton/core";
import { z } from "zod";
import { quote, type Report } from "../problems.ts";
import { cut, filled, own, sortedBy, sortedSet } from "../records.ts";
import type { Definition } from "../schema/file.ts";
import { replicasOf, type ServiceContext } from "./context.ts";

function addressing({ ipam }: Definition<"networks">, report: Report): Pick<Network, "subnet" | "gateway"> {
  const pools = ipam?.config ?? [];
  const { subnet, gateway } = pools.findLast((pool) => !pool.subnet?.includes(":")) ?? {};
  if (pools.some((pool) => pool.subnet !== subnet))
    report.warn("a network has one IPv4 subnet: the last; others are ignored");
  if (subnet && !z.cidrv4().safeParse(subnet).success)
    report.error(`expected a subnet such as 10.5.0.0/24, not ${quote(subnet)}`);
  if (gateway && !isIPv4(gateway)) report.error(`expected an IPv4 address as the gateway, not ${quote(gateway)}`);
  return { subnet: subnet || undefined, gateway: gateway || undefined };
}

function settingsOf(definition: Definition<"networks">, report: Report): Partial<Network> {
  const { external, internal, driver, driver_opts, labels, ipam } = definition;
  if (external) {
    if (driver ?? driver_opts ?? labels ?? internal ?? ipam)
      report.warn("it is external, so its other settings are ignored");
    return { external };
  }
  return {
    internal: internal || undefined,
    driver: driver === "bridge" || driver === "overlay" ? undefined : driver || undefined,
    driverOptions: filled(driver_opts),
    labels: filled(labels),
    ...addressing(definition, report.at("ipam", "config")),
  };
}

/** The other names that the file gives a service: its `container_name`, and those in others' `links`. */
function otherNames({ project, name, service }: ServiceContext, network: string): string[] {
  const linked = Object.values(project.model.services)
    .filter((other) => own(other.networks, network) !== undefined)
    .flatMap(({ links = [] }) => links.map((link) => cut(link, ":")))
    .flatMap(([target, alias]) => (target === name && alias ? [alias] : []));
  return [...linked, ...(service.container_name ? [service.container_name] : [])].filter((alias) => alias !== name);
}

export function networksOf(context: ServiceContext): Network[] {
  const { project, service, report } = context;
  const networks = Object.entries(service.networks ?? {}).map(([key, use]): Network => {
    const definition = own(project.model.networks, key) ?? {};
    const address = use?.ipv4_address || undefined;
    const here = report.at("networks", key, "ipv4_address");
    if (address && !isIPv4(address)) here.error(`expected an IPv4 address, not ${quote(address)}`);
    if (address && (replicasOf(service) ?? 1) > 1) here.error("several replicas cannot share one address");
    return {
      name: definition.name ?? key,
      aliases: sortedSet([...(use?.aliases ?? []), ...otherNames(context, key)]),
      address,
      ...settingsOf(definition, project.report.at("networks", key)),
    };
  });
  return sortedBy(networks, ({ name }) => name);
}

/** Swarm files reach the engine's own networks as external ones, since Swarm has no `network_mode`. */
export function builtInNetwork({ project, service, report }: ServiceContext): string | undefined {
  const definitions = Object.keys(service.networks ?? {}).map((key) => own(project.model.networks, key));
  const builtIn = definitions.find((network) => network?.external && /^(host|none|bridge)$/.test(network.name ?? ""));
  if (builtIn && definitions.length > 1)
    report.at("networks").error(`the network ${builtIn.name} cannot be combined with others`);
  return builtIn?.name;
}

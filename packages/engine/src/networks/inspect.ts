import { type FoundNetwork, parseBlock } from "@baton/core";
import type Docker from "dockerode";
import { listRaw } from "../containers/inspect.ts";
import type { NetworkDetails } from "../engine.ts";
import { ignoring } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { optionsLabel, stackLabel, subnetLabel } from "./labels.ts";
import { layoutOf } from "./subnets.ts";

type Inspected = Docker.NetworkInspectInfo;

export const ipamOf = (network: Inspected): NonNullable<Docker.IPAM["Config"]> => network.IPAM?.Config ?? [];

export async function inspectRawNetwork(client: Client, name: string): Promise<Inspected | undefined> {
  const found = await client
    .call(`inspect the network ${name}`, (docker) => docker.getNetwork(encodeURIComponent(name)).inspect())
    .catch(ignoring(404));
  // The engine also returns a network whose id begins with this name.
  return found && (found.Name === name || found.Id === name) ? found : undefined;
}

export async function inspectNetwork(client: Client, name: string): Promise<NetworkDetails | undefined> {
  const found = await inspectRawNetwork(client, name);
  return found && detailsOf(found);
}

export function detailsOf(network: Inspected): NetworkDetails {
  // An engine that turns IPv6 on by default lists a second subnet.
  const subnet = ipamOf(network).find(({ Subnet }) => parseBlock(Subnet ?? ""))?.Subnet;
  return {
    name: network.Name,
    driver: network.Driver,
    internal: network.Internal,
    assignable: network.Labels?.[subnetLabel] === "baton" && subnet ? layoutOf(subnet).assignable : undefined,
    inUse: Object.values(network.Containers ?? {}).flatMap(({ IPv4Address }) => IPv4Address.split("/")[0] || []),
  };
}

export function foundNetwork(network: Inspected): FoundNetwork {
  return {
    name: network.Name,
    driver: network.Driver,
    internal: network.Internal,
    options: network.Options ?? {},
    declaredOptions: network.Labels?.[optionsLabel]?.split(",") ?? [],
    subnets: ipamOf(network).map(({ Subnet, Gateway }) => ({ subnet: Subnet, gateway: Gateway })),
    stack: network.Labels?.[stackLabel],
  };
}

/** Counts containers in any state. The engine itself protects only the networks of running ones. */
export async function isNetworkUsed(client: Client, name: string): Promise<boolean> {
  return (await listRaw(client, { network: [name] })).length > 0;
}

import { addressAfter, type AddressBlock, parseBlock } from "@baton/core";
import type Docker from "dockerode";
import { ipamOf } from "../networks/inspect.ts";
import { subnetLabel } from "../networks/labels.ts";
import { iccOption } from "../networks/networks.ts";
import { Client } from "../transport/client.ts";

/** A bridge on which containers can call one another. */
export interface Bridge {
  name: string;
  network: Docker.NetworkInspectInfo;
  /** Its interface on the host. */
  device: string;
  /** Set if the engine lets a container's address be chosen. */
  subnet?: AddressBlock;
  /** The addresses that must not be chosen. */
  taken: Set<string>;
}

function bridgeOf(network: Docker.NetworkInspectInfo): Bridge | undefined {
  const { Name: name, Id, Driver, Options, Labels } = network;
  const device = Options?.["com.docker.network.bridge.name"] ?? `br-${Id.slice(0, 12)}`;
  const ipv4 = ipamOf(network).find(({ Subnet }) => Subnet?.includes("."));
  // A holder would get an IPv6 address too, which clients prefer and which leads nowhere.
  if (network.EnableIPv6) return undefined;
  // The name is written into rules, so one with other characters is not used.
  if (Driver !== "bridge" || !ipv4 || Options?.[iccOption] === "false" || !/^[\w.-]+$/.test(device)) return undefined;
  const subnet = Labels?.[subnetLabel] ? parseBlock(ipv4.Subnet!) : undefined;
  return { name, network, device, subnet, taken: new Set(ipv4.Gateway ? [ipv4.Gateway] : []) };
}

/** By name, every network of the engine. One that cannot have VIPs maps to nothing. */
export async function listBridges(client: Client): Promise<Map<string, Bridge | undefined>> {
  const networks = await client.call("list networks", (docker) => docker.listNetworks());
  return new Map(networks.map((network) => [network.Name, bridgeOf(network)]));
}

/** From the top of the subnet down, since the engine and most files begin at the bottom. */
export function takeAddress({ subnet, taken }: Bridge): string | undefined {
  for (let offset = (subnet?.count ?? 0) - 2; offset > 1; offset--) {
    const address = addressAfter(subnet!.first, offset);
    if (taken.has(address)) continue;
    taken.add(address);
    return address;
  }
  return undefined;
}

import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import type { NetworkDetails, NetworkRequest } from "../engine.ts";
import type { OwnNetwork } from "../engine-tools.ts";
import { hasStatus, ignoring, refused, saysThat } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { chooseSubnet, isUsablePool, layoutOf } from "./subnets.ts";

export const stackLabel = "baton.stack";
/** Who chose the subnet: `baton` or `file`. */
const subnetLabel = "baton.subnet";

const attempts = 12;
/** A subnet that is refused this often, with no network in sight that has it, is stepped past. */
const triesPerSubnet = 4;

const ipamOf = (network: Docker.NetworkInspectInfo): NonNullable<Docker.IPAM["Config"]> => network.IPAM?.Config ?? [];

export async function inspectNetwork(client: Client, name: string): Promise<NetworkDetails | undefined> {
  const found = await client
    .call(`inspect the network ${name}`, (docker) => docker.getNetwork(encodeURIComponent(name)).inspect())
    .catch(ignoring(404));
  // The engine also takes a name for the start of another network's id.
  if (!found || (found.Name !== name && found.Id !== name)) return undefined;
  const [ipam] = ipamOf(found);
  const chooser = found.Labels?.[subnetLabel];
  return {
    name: found.Name,
    driver: found.Driver,
    internal: found.Internal,
    assignable: chooser === "baton" && ipam?.Subnet ? layoutOf(ipam.Subnet).assignable : undefined,
    // Only a subnet that was asked for allows them. One that the engine picked always shows a gateway and no range.
    allowsFixedAddresses: Boolean(chooser ?? (found.Name !== "bridge" && ipam && (ipam.IPRange || !ipam.Gateway))),
    inUse: Object.values(found.Containers ?? {}).flatMap(({ IPv4Address }) => IPv4Address.split("/")[0] || []),
  };
}

export async function ensureNetwork(client: Client, request: NetworkRequest): Promise<NetworkDetails> {
  const { name, external } = request.network;
  const refusals: string[] = [];
  for (let attempt = 1; ; attempt++) {
    const existing = await inspectNetwork(client, name);
    // An overlay has no driver until the swarm has allocated it.
    if (existing?.driver) return existing;
    if (!existing && external) {
      throw refused(`The external network ${name} does not exist. Create it with \`docker network create ${name}\`.`);
    }
    if (attempt > attempts) {
      throw refused(
        `The network ${name} got no subnet. Remove it with \`docker network rm ${name}\` and deploy again.`,
      );
    }
    if (existing || !(await tryToCreate(client, request, refusals, attempt === attempts))) await sleep(50 * attempt);
  }
}

/** False when another caller may be making the same network. Adds a subnet that the engine refused to `refusals`. */
async function tryToCreate(
  client: Client,
  request: NetworkRequest,
  refusals: string[],
  last: boolean,
): Promise<boolean> {
  const { network } = request;
  const driver = network.driver ?? (request.kind === "overlay" ? "overlay" : "bridge");
  let subnet: string | undefined;
  if (!network.subnet && (driver === "bridge" || driver === "overlay")) {
    const others = await client.call("list networks", (docker) => docker.listNetworks());
    if (others.some(({ Name }) => Name === network.name)) return true;
    const taken = others.flatMap(ipamOf).flatMap(({ Subnet }) => Subnet ?? []);
    const hopeless = refusals.filter((one) => refusals.filter((other) => other === one).length >= triesPerSubnet);
    subnet = freeSubnet(request, driver === "overlay", [...taken, ...hopeless]);
  }
  try {
    await client.call(`create the network ${network.name}`, (docker) =>
      docker.createNetwork(networkBody(request, driver, subnet)),
    );
    return true;
  } catch (error) {
    if (!hasStatus(error, 409) && !saysThat(error, /overlap|already exists|conflicts with/i)) throw error;
    if (last) throw refused(`${error.message} Remove the network that is in its way, or give it another subnet.`);
    if (subnet) refusals.push(subnet);
    return false;
  }
}

function freeSubnet({ network, pool, avoid }: NetworkRequest, overlay: boolean, taken: string[]): string {
  if (!isUsablePool(pool)) throw refused(`The network pool ${pool} must be an IPv4 block of /21 or larger.`);
  const subnet = chooseSubnet(network.name, pool, overlay, [...taken, ...avoid]);
  if (subnet) return subnet;
  throw refused(
    `The pool ${pool} has no free subnet for ${network.name}. Remove unused networks, or set another pool.`,
  );
}

function networkBody(
  { network, stack, kind }: NetworkRequest,
  driver: string,
  chosen: string | undefined,
): Docker.NetworkCreateOptions {
  const layout = chosen === undefined ? undefined : layoutOf(chosen);
  const subnet = chosen ?? network.subnet;
  // Old engines let racing callers make two networks of one name, but never two of one interface.
  const interfaceName = `br-${createHash("sha256").update(network.name).digest("hex").slice(0, 12)}`;
  return {
    Name: network.name,
    CheckDuplicate: true,
    Driver: driver,
    Internal: network.internal,
    Attachable: driver === "overlay",
    IPAM: {
      Driver: "default",
      Config: subnet
        ? [{ Subnet: subnet, Gateway: layout?.gateway ?? network.gateway, IPRange: layout?.engineRange }]
        : [],
    },
    Options: {
      ...(driver === "bridge" && { "com.docker.network.bridge.name": interfaceName }),
      ...(kind === "edge" && { "com.docker.network.bridge.enable_icc": "false" }),
      ...network.driverOptions,
    },
    Labels: { ...network.labels, [stackLabel]: stack, ...(subnet && { [subnetLabel]: chosen ? "baton" : "file" }) },
  };
}

export async function removeNetworks(
  client: Client,
  stack: string,
  isMeant: (network: Docker.NetworkInspectInfo) => boolean = () => true,
): Promise<void> {
  const networks = await client.call("list networks", (docker) =>
    docker.listNetworks({ filters: { label: [`${stackLabel}=${stack}`] } }),
  );
  for (const { Id: id, Name: name } of networks.filter(isMeant)) await removeNetwork(client, { id, name, stack });
}

export async function removeNetwork(client: Client, { id, name }: OwnNetwork): Promise<void> {
  // The engine itself protects only the networks of running containers.
  const users = await client.call("list containers", (docker) =>
    docker.listContainers({ all: true, filters: { network: [name] } }),
  );
  if (users.length > 0) return;
  await client
    .call(`remove the network ${name}`, (docker) => docker.getNetwork(id).remove())
    .catch((error: unknown) => {
      if (!saysThat(error, /active endpoints|in use|not found|no such network|not a swarm manager/i)) throw error;
    });
}

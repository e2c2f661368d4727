import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { networkDrift } from "@baton/core";
import type Docker from "dockerode";
import type { NetworkDetails, NetworkRequest } from "../engine.ts";
import type { OwnNetwork } from "../engine-tools.ts";
import { hasStatus, ignoring, refused, saysThat } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { detailsOf, foundNetwork, inspectRawNetwork, ipamOf, isNetworkUsed } from "./inspect.ts";
import { optionsLabel, stackLabel, subnetLabel } from "./labels.ts";
import { chooseSubnet, isUsablePool, layoutOf } from "./subnets.ts";

export const iccOption = "com.docker.network.bridge.enable_icc";

const attempts = 12;
/** After this many refusals a subnet is skipped, even though no listed network has it. */
const triesPerSubnet = 4;

const listNetworks = (client: Client, filters?: Record<string, string[]>): Promise<Docker.NetworkInspectInfo[]> =>
  client.call("list networks", (docker) => docker.listNetworks(filters && { filters }));

export async function ensureNetwork(client: Client, request: NetworkRequest): Promise<NetworkDetails> {
  const { name, external } = request.network;
  const refusals: string[] = [];
  let outdated: string | undefined;
  for (let attempt = 1; ; attempt++) {
    const existing = await inspectRawNetwork(client, name);
    if (attempt === 1 && existing && isOutdated(request, existing)) outdated = existing.Id;
    // A swarm counts an overlay as in use for a moment after its last container has gone.
    if (existing && existing.Id === outdated && attempt < attempts - 2 && !(await isNetworkUsed(client, name))) {
      await sleep(50 * (attempt - 1));
      await removeNetwork(client, { id: existing.Id, name, stack: request.stack });
      continue;
    }
    // An overlay has no driver until the swarm has allocated it.
    if (existing?.Driver) return detailsOf(existing);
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

export function isOutdated(
  { network, stack }: Pick<NetworkRequest, "network" | "stack">,
  existing: Docker.NetworkInspectInfo,
): boolean {
  const found = foundNetwork(existing);
  const isOwn = !network.external && found.stack === stack;
  return isOwn && found.driver !== "" && networkDrift(stack, network, found).length > 0;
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
    const others = await listNetworks(client);
    if (others.some(({ Name }) => Name === network.name)) return true;
    const taken = others.flatMap(ipamOf).flatMap(({ Subnet }) => Subnet ?? []);
    const skipped = refusals.filter((one) => refusals.filter((other) => other === one).length >= triesPerSubnet);
    subnet = freeSubnet(request, driver === "overlay", [...taken, ...skipped]);
  }
  try {
    await create(client, request, driver, subnet);
    return true;
  } catch (error) {
    if (!hasStatus(error, 409) && !saysThat(error, /overlap|already exists|conflicts with/i)) throw error;
    if (last) throw refused(`${error.message} Remove the network that is in its way, or give it another subnet.`);
    if (subnet) refusals.push(subnet);
    return false;
  }
}

async function create(client: Client, request: NetworkRequest, driver: string, subnet?: string): Promise<void> {
  try {
    await client.call(`create the network ${request.network.name}`, (docker) =>
      docker.createNetwork(networkBody(request, driver, subnet)),
    );
  } catch (error) {
    // Keeping containers apart takes the br_netfilter module, which a rootless engine cannot load.
    if (request.kind !== "edge" || !saysThat(error, /cannot restrict inter-container communication/)) throw error;
    await create(client, { ...request, kind: "bridge" }, driver, subnet);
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
      ...(kind === "edge" && { [iccOption]: "false" }),
      ...network.driverOptions,
    },
    Labels: {
      ...network.labels,
      [stackLabel]: stack,
      ...(network.driverOptions && { [optionsLabel]: Object.keys(network.driverOptions).join(",") }),
      ...(subnet && { [subnetLabel]: chosen ? "baton" : "file" }),
    },
  };
}

export async function listOwnNetworks(client: Client): Promise<OwnNetwork[]> {
  return (await listNetworks(client, { label: [stackLabel] })).map(({ Id, Name, Labels, Options }) => ({
    id: Id,
    name: Name,
    stack: Labels?.[stackLabel] ?? "",
    isolates: Options?.[iccOption] === "false",
  }));
}

export async function removeNetworks(
  client: Client,
  stack: string,
  isSelected: (network: Docker.NetworkInspectInfo) => boolean = () => true,
): Promise<void> {
  const networks = await listNetworks(client, { label: [`${stackLabel}=${stack}`] });
  for (const { Id: id, Name: name } of networks.filter(isSelected)) await removeNetwork(client, { id, name, stack });
}

export async function removeNetwork(client: Client, { id, name }: OwnNetwork): Promise<void> {
  if (await isNetworkUsed(client, name)) return;
  await client
    .call(`remove the network ${name}`, (docker) => docker.getNetwork(id).remove())
    .catch(ignoring(/active endpoints|in use|not found|no such network|not a swarm manager/i));
}

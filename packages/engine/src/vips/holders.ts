// A holder keeps one service's names in Docker's DNS, so they resolve also while Baton is stopped. It only sleeps.
// A gateway joins an overlay and the bridge beside it, and so gives the host a way to tasks on other nodes.
import { digest, shortNameOf, vipBridgeName } from "@baton/core";
import { disconnect, setAttachment } from "../containers/attachments.ts";
import { inspectContainer, listContainers } from "../containers/inspect.ts";
import type { Attachment, ContainerSummary } from "../engine.ts";
import { ignoring, isRefusal } from "../errors.ts";
import { Client } from "../transport/client.ts";
import { type Bridge, takeAddress } from "./bridges.ts";
import { removeSystemContainer, roleLabel, runSystemContainer, type SystemContainer } from "./system-container.ts";
import type { VipRequest } from "./types.ts";

export const serviceLabel = "baton.vip.service";
export const ownerLabel = "baton.vip.stack";
export const overlayLabel = "baton.vip.overlay";

/** A container that has stopped is made anew, since its network may have been too. */
async function replace(client: Client, wanted: SystemContainer): Promise<ContainerSummary> {
  const found = await inspectContainer(client, wanted.name);
  // Another worker may have just made it.
  if (found && found.status !== "running" && found.status !== "created") await removeSystemContainer(client, found.id);
  return runSystemContainer(client, wanted).catch(async (error: unknown) => {
    if (!isRefusal(error)) throw error;
    await removeSystemContainer(client, wanted.name);
    if (!wanted.attachments.some(({ address }) => address)) throw error;
    // The address is taken, or the network accepts no chosen one.
    const attachments = wanted.attachments.map((attachment) => ({ ...attachment, address: undefined }));
    return replace(client, { ...wanted, attachments });
  });
}

export function startHolder(
  client: Client,
  { service, stack }: VipRequest,
  attachments: Attachment[],
): Promise<ContainerSummary> {
  return replace(client, {
    name: `baton-vip-${shortNameOf({ service, stack })}-${digest(service).slice(0, 8)}`,
    labels: { [roleLabel]: "holder", [serviceLabel]: service, [ownerLabel]: stack },
    script: "exec sleep infinity",
    attachments,
    // It answers no ARP request, since the host does.
    options: { user: "65534", readOnly: true, sysctls: { "net.ipv4.conf.all.arp_ignore": "8" } },
  });
}

/** Changes a running holder's networks and names. It keeps its addresses where the network accepts chosen ones. */
export async function updateHolder(
  client: Client,
  holder: ContainerSummary,
  attachments: Attachment[],
): Promise<ContainerSummary> {
  for (const attachment of attachments) {
    await setAttachment(client, holder.id, attachment).catch((error: unknown) => {
      if (!isRefusal(error) || !attachment.address) throw error;
      return setAttachment(client, holder.id, { ...attachment, address: undefined });
    });
  }
  for (const { network } of holder.attachments) {
    if (!attachments.some((wanted) => wanted.network === network)) await disconnect(client, holder.id, network);
  }
  return (await inspectContainer(client, holder.id)) ?? holder;
}

const gatewayScript = `nft 'add table ip nat; add chain ip nat out { type nat hook postrouting priority 100; }; add rule ip nat out masquerade' && exec sleep infinity`;

/** Returns nothing while the overlay does not exist. */
export function startGateway(
  client: Client,
  stack: string,
  overlay: string,
  bridge: Bridge,
): Promise<ContainerSummary | undefined> {
  return replace(client, {
    name: `baton-vip-gateway-${digest(overlay).slice(0, 8)}`,
    labels: { [roleLabel]: "gateway", [overlayLabel]: overlay, [ownerLabel]: stack },
    script: gatewayScript,
    attachments: [
      { network: bridge.name, address: takeAddress(bridge), aliases: [] },
      { network: overlay, aliases: [] },
    ],
    options: { capAdd: ["NET_ADMIN"], readOnly: true, sysctls: { "net.ipv4.ip_forward": "1" } },
  }).catch(ignoring(/not found/));
}

/** Connects the tasks that were on an overlay before it had VIPs. The bridge is internal, so no route of theirs changes. */
export async function joinVipBridges(client: Client, taskLabel: string, overlays: string[]): Promise<void> {
  const bridges = new Map(overlays.map((overlay) => [overlay, vipBridgeName(overlay)]));
  for (const { id, status, attachments } of await listContainers(client, taskLabel)) {
    const joined = attachments.map(({ network }) => network);
    for (const network of status === "exited" ? [] : joined.flatMap((name) => bridges.get(name) ?? [])) {
      if (!joined.includes(network)) await setAttachment(client, id, { network, aliases: [] });
    }
  }
}

/** Whether any container that could use a holder's names shares a network with it. */
export async function hasCallers(client: Client, { attachments }: ContainerSummary): Promise<boolean> {
  const filters = { network: attachments.map(({ network }) => network) };
  const members = await client.call("list containers", (docker) => docker.listContainers({ all: true, filters }));
  return members.some(({ Labels }) => !(roleLabel in Labels));
}

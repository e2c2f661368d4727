import { type Network, shortNameOf, type Task, type Template, twinName, vipBridgeName } from "@baton/core";
import type { Attachment, NetworkRequest } from "@baton/engine";

export type TaskNetwork = Pick<NetworkRequest, "network" | "kind">;

/** Docker publishes ports on, and routes through, the network whose name sorts first. The 0 makes it this one. */
export const edgeNetworkName = (stack: string): string => `0_${stack}`;

function declaredNetworks({ networks, networking }: Template): TaskNetwork[] {
  return networks.flatMap((network): TaskNetwork[] => {
    if (network.external || network.driver || networking === "bridge") return [{ network, kind: "bridge" }];
    if (networking === "overlay") return [{ network, kind: "overlay" }];
    const twin: Network = {
      name: twinName(network.name),
      aliases: network.aliases,
      internal: network.internal,
      driverOptions: network.driverOptions,
    };
    return [
      { network, kind: "bridge" },
      { network: twin, kind: "overlay" },
    ];
  });
}

/**
 * The networks that a task joins, the edge's first. To get or lose its DNS names, a task leaves a network for a moment.
 * Its published ports and outgoing connections must survive that, so they then use a separate network.
 */
export function networksOf({ stack, template, wiring }: Task): TaskNetwork[] {
  const declared = declaredNetworks(template);
  const [first] = declared;
  if (!first) return [];
  const hasPorts = template.routedPorts.length + template.hostPorts.length > 0;
  const { internal, external, driver } = first.network;
  const isPlainBridge = declared.length === 1 && first.kind === "bridge" && !internal && !external && !driver;
  const hasWayOut = declared.some(({ network }) => !network.internal);
  const needsOwn = hasPorts ? wiring.movesNames || !isPlainBridge : wiring.movesNames && hasWayOut;
  return needsOwn ? [{ network: { name: edgeNetworkName(stack), aliases: [] }, kind: "edge" }, ...declared] : declared;
}

/** Every network of the stack's own that a task of this template might have joined. */
export function networkNamesOf(stack: string, template: Template): string[] {
  const names = declaredNetworks(template).flatMap(({ network }) => (network.external ? [] : network.name));
  return [edgeNetworkName(stack), ...names, ...names.map(vipBridgeName)];
}

export function attachmentOf(task: Task, { network, kind }: TaskNetwork, { named }: { named: boolean }): Attachment {
  const names = [shortNameOf(task), task.service];
  const hasVip = task.vipBridges?.some(
    (bridge) => [bridge, twinName(bridge)].includes(network.name) || bridge === vipBridgeName(network.name),
  );
  const direct = names.map((name) => `tasks.${name}`);
  const aliases = hasVip ? direct : [...names, ...direct, ...network.aliases];
  // Most engines drop a chosen MAC address when a container rejoins, so that network has the names from the start.
  const macAddress = task.template.networks[0]?.name === network.name ? task.template.options.macAddress : undefined;
  return {
    ...(macAddress && { macAddress }),
    network: network.name,
    address: task.addresses?.[network.name],
    aliases: (named || macAddress) && kind !== "edge" && !task.run ? [...new Set(aliases)] : [],
  };
}

export const attachmentsOf = (task: Task, options: { named: boolean }): Attachment[] =>
  networksOf(task).map((network) => attachmentOf(task, network, options));

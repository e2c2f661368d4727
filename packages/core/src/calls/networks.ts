import type { CallBackend, CallNetwork } from "../model/calls.ts";
import type { Template } from "../model/template.ts";

/** The overlay beside a bridge. It sorts first, so DNS answers from the overlay, which has the tasks of all nodes. */
export const twinName = (bridge: string): string => `1_${bridge}`;

/** The host has no interface on an overlay, so each node keeps the VIPs on a bridge of this name. */
export const vipBridgeName = (overlay: string): string => `2_${overlay}`;

/** Where a service of this template has VIPs. `names` are its own, to which each network adds its aliases. */
export function callNetworksOf({ networks, networking }: Template, names: string[]): CallNetwork[] {
  return networks.flatMap(({ aliases, ...settings }): CallNetwork[] => {
    const all = [...new Set([...names, ...aliases])];
    const bridge = { ...settings, aliases: [] };
    const { name, driver, external } = bridge;
    if (driver) return [];
    if (external || networking === "bridge") return [{ bridge, names: all }];
    if (networking === "both") return [{ bridge, overlay: twinName(name), names: all }];
    return [{ bridge: { name: vipBridgeName(name), aliases: [], internal: true }, overlay: name, names: all }];
  });
}

/** A task on the caller's own node is reached over the bridge, and any other over the overlay. */
export function callAddress(networks: CallNetwork[], { addresses }: CallBackend, isLocal: boolean): string | undefined {
  const usable = [...(isLocal ? networks.map(({ bridge }) => bridge.name) : []), ...networks.map((one) => one.overlay)];
  return usable.map((name) => name && addresses[name]).find(Boolean);
}

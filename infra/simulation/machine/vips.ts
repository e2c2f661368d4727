import { callAddress, digest, type ServiceVips } from "@baton/core";
import type { VipSync, VipSyncResult } from "@baton/engine";

/** What a host has for one service: its holder, and its rules. */
export interface Vip {
  stack: string;
  at: number;
  /** By bridge. */
  names: Record<string, string[]>;
  tasks: string[];
  edgePorts: number[];
  /** A restart of Docker stops the holder, and leaves the rules. */
  isHolderRunning: boolean;
}

/** One host's VIPs. A sync is one step here, and several on Docker. */
export class Vips {
  /** By service. */
  readonly services = new Map<string, Vip>();
  /** Why the host cannot have any. */
  problem: string | undefined;
  readonly #hasBridge: (name: string) => boolean;
  readonly #hasMembers: (bridge: string) => boolean;

  constructor(hasBridge: (name: string) => boolean, hasMembers: (bridge: string) => boolean) {
    this.#hasMembers = hasMembers;
    this.#hasBridge = hasBridge;
  }

  /** A holder keeps its networks from being removed. */
  uses(bridge: string): boolean {
    return [...this.services.values()].some(({ names }) => bridge in names);
  }

  resolves(name: string): boolean {
    return [...this.services.values()].some(
      ({ names, isHolderRunning }) => isHolderRunning && Object.values(names).flat().includes(name),
    );
  }

  sync({ node, at, wanted, mayRemove }: VipSync): VipSyncResult {
    if (this.problem && wanted.length > 0) return { served: {}, problem: this.problem };
    for (const [service, { stack, names }] of this.services) {
      const isRemovable = mayRemove(stack, service) || !Object.keys(names).some(this.#hasMembers);
      if (!wanted.some((one) => one.service === service) && isRemovable) this.services.delete(service);
    }
    const served: Record<string, ServiceVips> = {};
    for (const { service, stack, calls, edgePorts } of wanted) {
      const networks = calls.networks.filter(({ bridge, overlay }) => overlay ?? this.#hasBridge(bridge.name));
      const names = Object.fromEntries(networks.map(({ bridge, names }) => [bridge.name, names]));
      const reached = calls.backends.filter((backend) => callAddress(networks, backend, backend.node === node));
      const before = this.services.get(service);
      const rules = before && before.at > at ? before : { at, edgePorts, tasks: reached.map(({ task }) => task) };
      this.services.set(service, { ...rules, stack, names, isHolderRunning: true });
      served[service] = {
        addresses: Object.fromEntries(Object.keys(names).map((bridge) => [bridge, `the VIP of ${service}`])),
        names: digest(names),
        rules: digest([reached, edgePorts]),
        tasks: calls.backends.map(({ task }) => task),
        edgePorts,
      };
    }
    return { served };
  }
}

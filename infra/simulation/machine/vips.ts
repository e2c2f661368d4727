import { callAddress, digest, type ServiceVips } from "@baton/core";
import { VIP_LABEL, type VipSync } from "@baton/engine";
import type { Container } from "./container.ts";
import type { Machine } from "./machine.ts";

/** The container that has a service's names. */
interface Holder {
  stack: string;
  /** By bridge. */
  names: Record<string, string[]>;
  isRunning: boolean;
}

/** Where the kernel sends a service's calls: to the first of the ports that listens, or else to one of the tasks. */
export interface Rules {
  tasks: string[];
  edgePorts: number[];
}

/** By service. Nothing removes its rules. */
export type RuleChanges = Map<string, Rules | undefined>;

/** One host's VIPs. As in packages/engine/src/vips/sync.ts, a sync changes the holders first and the rules after. */
export class Vips {
  /** By service. */
  readonly holders = new Map<string, Holder>();
  /** By service. They outlast their holder and a restart of Docker. */
  readonly rules = new Map<string, Rules & { at: number }>();
  /** Why the host cannot have any. */
  problem: string | undefined;
  /** When a holder last died. */
  diedAt = -Infinity;
  readonly #machine: Machine;

  constructor(machine: Machine) {
    this.#machine = machine;
  }

  /** A running holder keeps its networks from being removed. */
  uses(bridge: string): boolean {
    return [...this.holders.values()].some(({ names, isRunning }) => isRunning && bridge in names);
  }

  /** The caller's own address on the bridge where the service's name leads to its VIP, if it does on any. */
  sourceFor({ attachments }: Container, service: string): string | undefined {
    const holder = this.holders.get(service);
    const shared = attachments.find(({ network }) => holder?.isRunning && holder.names[network]?.includes(service));
    return shared && (shared.address ?? "");
  }

  kill(service: string): void {
    this.holders.get(service)!.isRunning = false;
    this.diedAt = this.#machine.world.clock.now;
    this.#machine.announce("die", { id: service, labels: { [VIP_LABEL]: "holder" } });
  }

  /** Like the real one, it leaves out the rules that `served` says are there already. */
  syncHolders(request: VipSync): { served: Record<string, ServiceVips>; changes: RuleChanges } {
    const changes: RuleChanges = new Map(this.#removeUnwanted(request).map((service) => [service, undefined]));
    const served: Record<string, ServiceVips> = {};
    for (const { service, stack, calls, edgePorts, expected } of this.problem ? [] : request.wanted) {
      for (const { bridge, overlay } of calls.networks) if (overlay) this.#bridgeBeside(overlay, bridge.name, stack);
      const networks = calls.networks.filter(({ bridge }) => this.#machine.networks.has(bridge.name));
      const names = Object.fromEntries(networks.map(({ bridge, names }) => [bridge.name, names]));
      const reached = calls.backends.filter((backend) => callAddress(networks, backend, backend.node === request.node));
      const rules = networks.length > 0 ? { tasks: reached.map(({ task }) => task), edgePorts } : undefined;
      if (rules) this.holders.set(service, { stack, names, isRunning: true });
      else this.holders.delete(service);
      served[service] = {
        addresses: Object.fromEntries(Object.keys(names).map((bridge) => [bridge, `the VIP of ${service}`])),
        names: digest(names),
        rules: digest([rules, Object.keys(names), expected || reached.length > 0]),
        tasks: calls.backends.map(({ task }) => task),
        edgePorts,
      };
      if (served[service].rules !== request.served[service]?.rules) changes.set(service, rules);
    }
    return { served, changes };
  }

  /** Rules that were set from a later reading stay. */
  setRules(at: number, changes: RuleChanges): void {
    const { world, name } = this.#machine;
    for (const [service, rules] of changes) {
      if (at < (this.rules.get(service)?.at ?? 0)) continue;
      if (rules) this.rules.set(service, { ...rules, at });
      else this.rules.delete(service);
      const tasks = rules?.tasks.map((task) => task.slice(0, 4)).join(" ");
      world.note(
        `${name} has ${rules ? `[${tasks}] and ports [${rules.edgePorts.join()}]` : "no rules"} for ${service}`,
      );
      world.observer?.ruled(this.#machine, rules?.tasks ?? []);
    }
  }

  #removeUnwanted({ wanted, served, mayRemove }: VipSync): string[] {
    const isUnwanted = (service: string): boolean => !wanted.some((one) => one.service === service);
    const removed = Object.keys(served).filter(isUnwanted);
    for (const [service, { stack, names }] of this.holders) {
      const hasCallers = this.#machine.containers.some(({ attachments }) =>
        attachments.some(({ network }) => network in names),
      );
      if (!isUnwanted(service) || (hasCallers && !mayRemove(stack, service))) continue;
      this.holders.delete(service);
      removed.push(service);
    }
    return removed;
  }

  /** Creates the bridge, and connects the tasks that are on the overlay. */
  #bridgeBeside(overlay: string, bridge: string, stack: string): void {
    const machine = this.#machine;
    machine.ensureNetwork(bridge, stack, "bridge");
    for (const container of machine.containers) {
      const joined = container.attachments.map(({ network }) => network);
      if (container.status === "exited" || !joined.includes(overlay) || joined.includes(bridge)) continue;
      const attachment = { network: bridge, aliases: [] };
      if (container.isRunning) machine.connect(container, attachment);
      container.attachments = [...container.attachments, attachment];
    }
  }
}

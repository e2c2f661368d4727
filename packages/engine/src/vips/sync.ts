// Makes one engine's holders, gateways and rules match what is wanted.
import { callAddress, type CallNetwork, digest, type ServiceVips } from "@baton/core";
import { listContainers } from "../containers/inspect.ts";
import type { ContainerSummary } from "../engine.ts";
import { isRefusal, messageOf } from "../errors.ts";
import { inspectRawNetwork, ipamOf } from "../networks/inspect.ts";
import { ensureNetwork } from "../networks/networks.ts";
import { Client } from "../transport/client.ts";
import { type Bridge, listBridges, takeAddress } from "./bridges.ts";
import {
  hasCallers,
  joinVipBridges,
  overlayLabel,
  ownerLabel,
  serviceLabel,
  startGateway,
  startHolder,
  updateHolder,
} from "./holders.ts";
import { HostUnfitError, startRouter, updateRouter } from "./router.ts";
import { rulesOf, type Vip, type VipRules } from "./rules.ts";
import { removeSystemContainer, roleLabel } from "./system-container.ts";
import type { VipRequest, VipSync, VipSyncResult } from "./types.ts";

const HOLDERS_AT_ONCE = 8;

const addressOn = (container: ContainerSummary | undefined, name: string): string | undefined =>
  container?.attachments.find(({ network }) => network === name)?.address;

class Sync {
  readonly #client: Client;
  readonly #request: VipSync;
  readonly #present: ContainerSummary[];
  #bridges = new Map<string, Bridge | undefined>();
  /** By overlay. */
  readonly #gateways = new Map<string, Vip["gateway"]>();
  readonly #changes: Record<string, VipRules> = {};

  constructor(client: Client, request: VipSync, present: ContainerSummary[]) {
    this.#client = client;
    this.#request = request;
    this.#present = present;
  }

  async run(): Promise<Record<string, ServiceVips>> {
    const { wanted, at } = this.#request;
    const removed = await this.#removeUnwanted();
    if (wanted.length + removed === 0) return {};
    const router = this.#running(roleLabel, "router")?.id ?? (await startRouter(this.#client));
    if (wanted.length > 0) await this.#prepareNetworks();
    const served: Record<string, ServiceVips> = {};
    const queue = wanted.values();
    const work = async (): Promise<void> => {
      for (const one of queue) served[one.service] = await this.#serve(one, router);
    };
    await Promise.all(Array.from({ length: HOLDERS_AT_ONCE }, work));
    if (Object.keys(this.#changes).length > 0) await updateRouter(this.#client, router, at, this.#changes);
    return served;
  }

  #running(label: string, value: string): ContainerSummary | undefined {
    return this.#present.find(({ labels, status }) => labels[label] === value && status === "running");
  }

  /** Returns how many services it removed. */
  async #removeUnwanted(): Promise<number> {
    const { wanted, served, mayRemove } = this.#request;
    const isUnwanted = (service: string): boolean => !wanted.some((one) => one.service === service);
    const holders = this.#present.filter(({ labels }) => labels[roleLabel] === "holder");
    const unwanted: ContainerSummary[] = [];
    for (const holder of holders.filter(({ labels }) => isUnwanted(labels[serviceLabel]!))) {
      const { [ownerLabel]: stack = "", [serviceLabel]: service = "" } = holder.labels;
      if (mayRemove(stack, service) || !(await hasCallers(this.#client, holder))) unwanted.push(holder);
    }
    const inUse = new Set([
      ...holders.flatMap((holder) =>
        unwanted.includes(holder) ? [] : holder.attachments.map(({ network }) => network),
      ),
      ...wanted.flatMap(({ calls }) => calls.networks.map(({ bridge }) => bridge.name)),
    ]);
    const gateways = this.#present.filter(
      ({ labels, attachments }) =>
        labels[roleLabel] === "gateway" && !attachments.some(({ network }) => inUse.has(network)),
    );
    await Promise.all([...unwanted, ...gateways].map(({ id }) => removeSystemContainer(this.#client, id)));
    for (const service of [...unwanted.map(({ labels }) => labels[serviceLabel]!), ...Object.keys(served)]) {
      if (isUnwanted(service)) this.#changes[service] = { rules: "", routes: "" };
    }
    return Object.keys(this.#changes).length;
  }

  /** A plain bridge is left for a task to create, since until then nobody could call. */
  async #prepareNetworks(): Promise<void> {
    const { wanted, served, reserved, taskLabel, pool, avoid } = this.#request;
    const overlaid = wanted.flatMap(({ stack, calls }) =>
      calls.networks.flatMap((network) => (network.overlay ? { ...network, overlay: network.overlay, stack } : [])),
    );
    this.#bridges = await listBridges(this.#client);
    for (const { bridge: network, stack } of overlaid) {
      if (this.#bridges.has(network.name)) continue;
      await ensureNetwork(this.#client, { network, stack, kind: "bridge", pool, avoid });
      this.#bridges = await listBridges(this.#client);
    }
    for (const [name, bridge] of this.#bridges) {
      const known = [
        ...this.#present.map((one) => addressOn(one, name)),
        ...Object.values(served).map(({ addresses }) => addresses[name]),
      ];
      for (const address of [...known, ...reserved]) if (address) bridge?.taken.add(address);
    }
    for (const {
      overlay,
      stack,
      bridge: { name },
    } of overlaid) {
      const bridge = this.#bridges.get(name);
      if (!bridge || this.#gateways.has(overlay)) continue;
      const gateway =
        this.#running(overlayLabel, overlay) ?? (await startGateway(this.#client, stack, overlay, bridge));
      const network = gateway && (await inspectRawNetwork(this.#client, overlay));
      const [subnet, address] = [network && ipamOf(network)[0]?.Subnet, addressOn(gateway, name)];
      this.#gateways.set(overlay, subnet && address ? { subnet, address } : undefined);
    }
    if (overlaid.length > 0) await joinVipBridges(this.#client, taskLabel, overlaid);
  }

  async #serve(request: VipRequest, router: string): Promise<ServiceVips> {
    const { service, calls, edgePorts, expected } = request;
    const before = this.#request.served[service];
    const networks = calls.networks.filter(({ bridge }) => this.#bridges.get(bridge.name));
    const names = digest(networks.map(({ bridge, names }) => [bridge.name, names]));
    let holder: ContainerSummary | undefined;
    let problem: string | undefined;
    try {
      holder = await this.#ensureHolder(request, networks, names === before?.names);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      problem = messageOf(error);
    }
    const addresses: Record<string, string> = {};
    const vips = networks.flatMap((network): Vip[] => {
      const { name, device } = this.#bridges.get(network.bridge.name)!;
      const address = addressOn(holder, name);
      if (!address) return [];
      addresses[name] = address;
      const backends = calls.backends.flatMap(
        (backend) => callAddress([network], backend, backend.node === this.#request.node) ?? [],
      );
      return [{ address, device, backends, gateway: this.#gateways.get(network.overlay ?? "") }];
    });
    const change = rulesOf(service, vips, edgePorts, expected);
    const rules = digest([router, change]);
    if (rules !== before?.rules) this.#changes[service] = change;
    return { addresses, names, rules, tasks: calls.backends.map(({ task }) => task), edgePorts, problem };
  }

  async #ensureHolder(
    request: VipRequest,
    networks: CallNetwork[],
    hasItsNames: boolean,
  ): Promise<ContainerSummary | undefined> {
    const holder = this.#running(serviceLabel, request.service);
    if (networks.length === 0) return holder && void (await removeSystemContainer(this.#client, holder.id));
    if (holder && hasItsNames && networks.every(({ bridge }) => addressOn(holder, bridge.name))) return holder;
    const attachments = networks.map(({ bridge: { name }, names }) => ({
      network: name,
      aliases: names,
      address:
        addressOn(holder, name) ??
        this.#request.served[request.service]?.addresses[name] ??
        takeAddress(this.#bridges.get(name)!),
    }));
    return holder ? updateHolder(this.#client, holder, attachments) : startHolder(this.#client, request, attachments);
  }
}

export async function syncVips(client: Client, request: VipSync): Promise<VipSyncResult> {
  try {
    return { served: await new Sync(client, request, await listContainers(client, roleLabel)).run() };
  } catch (error) {
    if (error instanceof HostUnfitError) return { served: {}, problem: error.message };
    throw error;
  }
}

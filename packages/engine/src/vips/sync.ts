// Makes one engine's holders, gateways and rules match what is wanted.
import {
  callAddress,
  type CallNetwork,
  digest,
  isInRange,
  parseBlock,
  type ServiceVips,
  vipBridgeName,
} from "@baton/core";
import pMap from "p-map";
import { listContainers } from "../containers/inspect.ts";
import type { ContainerSummary } from "../engine.ts";
import { isRefusal, messageOf, refused } from "../errors.ts";
import { inspectRawNetwork, ipamOf, isNetworkUsed } from "../networks/inspect.ts";
import { ensureNetwork, isOutdated } from "../networks/networks.ts";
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
import { HostUnfitError, startCheckedRouter, startRouter, updateRouter } from "./router.ts";
import { rulesOf, type Vip, type VipRules } from "./rules.ts";
import { removeSystemContainer, roleLabel } from "./system-container.ts";
import type { VipRequest, VipSync, VipSyncResult } from "./types.ts";

const HOLDERS_AT_ONCE = 8;

const addressOn = (container: ContainerSummary | undefined, name: string): string | undefined =>
  container?.attachments.find(({ network }) => network === name)?.address;

const hasRules = (served: ServiceVips | undefined): boolean => Object.keys(served?.addresses ?? {}).length > 0;

class Sync {
  hasWithheldNames = false;
  readonly #client: Client;
  readonly #request: VipSync;
  readonly #present: ContainerSummary[];
  #bridges = new Map<string, Bridge | undefined>();
  /** By overlay. */
  readonly #gateways = new Map<string, Vip["gateway"]>();
  /** By overlay: why the host has no way to it. */
  readonly #problems = new Map<string, string>();
  readonly #changes: Record<string, VipRules> = {};

  constructor(client: Client, request: VipSync, present: ContainerSummary[]) {
    this.#client = client;
    this.#request = request;
    this.#present = present;
  }

  async run(): Promise<Record<string, ServiceVips>> {
    const { wanted, at } = this.#request;
    await this.#removeUnwanted();
    if (wanted.length > 0) await this.#findBridges();
    const networks = wanted.flatMap(({ calls }) => calls.networks);
    // The host is checked as its router starts, which must be before a holder takes any name.
    const hasVips = networks.some(({ bridge, overlay }) => overlay ?? this.#bridges.get(bridge.name));
    const router = hasVips ? await this.#router() : undefined;
    if (hasVips) await this.#prepareNetworks();
    const served: Record<string, ServiceVips> = {};
    await pMap(wanted, async (one) => (served[one.service] = await this.#serve(one, router)), {
      concurrency: HOLDERS_AT_ONCE,
    });
    // A worker that died may have left a router with no rules. An update removes such a one.
    const isAlone = !hasVips && this.#present.length === 1 && this.#present[0]!.labels[roleLabel] === "router";
    if (isAlone || Object.keys(this.#changes).length > 0)
      await updateRouter(this.#client, router ?? (await this.#router()), at, this.#changes);
    return served;
  }

  /** A host that has holders is not checked again: running tasks depend on them, so it could not go back anyway. */
  async #router(): Promise<string> {
    const start = this.#running(roleLabel, "holder") ? startRouter : startCheckedRouter;
    return this.#running(roleLabel, "router")?.id ?? start(this.#client);
  }

  #running(label: string, value: string): ContainerSummary | undefined {
    return this.#present.find(({ labels, status }) => labels[label] === value && status === "running");
  }

  async #removeUnwanted(): Promise<void> {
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
    const ruled = Object.keys(served).filter((service) => hasRules(served[service]));
    for (const service of [...unwanted.map(({ labels }) => labels[serviceLabel]!), ...ruled]) {
      if (isUnwanted(service)) this.#changes[service] = { rules: "", routes: "" };
    }
  }

  /** A plain bridge is left for a task to create, or to create anew with other settings. Until then nobody could call. */
  async #findBridges(): Promise<void> {
    this.#bridges = await listBridges(this.#client);
    for (const { stack, calls } of this.#request.wanted) {
      for (const { bridge: network } of calls.networks) {
        const found = this.#bridges.get(network.name)?.network;
        if (found && isOutdated({ network, stack }, found) && !(await isNetworkUsed(this.#client, network.name)))
          this.#bridges.set(network.name, undefined);
      }
    }
  }

  async #prepareNetworks(): Promise<void> {
    const { wanted, served, reserved, taskLabel, pool, avoid } = this.#request;
    const overlaid = wanted.flatMap(({ stack, calls }) =>
      calls.networks.flatMap((network) => (network.overlay ? { ...network, overlay: network.overlay, stack } : [])),
    );
    const missing = new Map(
      overlaid.filter(({ bridge }) => !this.#bridges.has(bridge.name)).map((one) => [one.bridge.name, one]),
    );
    for (const { bridge: network, stack } of missing.values())
      await ensureNetwork(this.#client, { network, stack, kind: "bridge", pool, avoid });
    if (missing.size > 0) await this.#findBridges();
    for (const [name, bridge] of this.#bridges) {
      const known = [
        ...this.#present.map((one) => addressOn(one, name)),
        ...Object.values(served).map(({ addresses }) => addresses[name]),
      ];
      for (const address of [...known, ...reserved]) if (address) bridge?.taken.add(address);
    }
    for (const { overlay, stack, bridge: network } of overlaid) {
      const bridge = this.#bridges.get(network.name);
      if (!bridge || this.#gateways.has(overlay)) continue;
      this.#gateways.set(overlay, undefined);
      // One overlay's trouble must not keep the tasks of other stacks from starting.
      await this.#ensureGateway(stack, overlay, bridge).catch((error: unknown) => {
        if (!isRefusal(error)) throw error;
        this.#problems.set(overlay, messageOf(error));
      });
    }
    // A task that has a bridge of its stack's own is not touched: it may be off that bridge to get its names.
    const unbridged = overlaid.filter(({ overlay, bridge }) => bridge.name === vipBridgeName(overlay));
    if (unbridged.length > 0)
      await joinVipBridges(
        this.#client,
        taskLabel,
        unbridged.map(({ overlay }) => overlay),
      );
  }

  async #ensureGateway(stack: string, overlay: string, bridge: Bridge): Promise<void> {
    const gateway = this.#running(overlayLabel, overlay) ?? (await startGateway(this.#client, stack, overlay, bridge));
    const network = gateway && (await inspectRawNetwork(this.#client, overlay));
    const [subnet, address] = [network && ipamOf(network)[0]?.Subnet, addressOn(gateway, bridge.name)];
    const block = parseBlock(subnet ?? "");
    if (!subnet || !block || !address) return;
    const hidden = this.#request.avoid.find((node) => isInRange(node, block));
    if (hidden)
      throw refused(
        `A route to ${overlay} (${subnet}) would hide the node at ${hidden}. Give that network another subnet, or set deploy.endpoint_mode: dnsrr.`,
      );
    this.#gateways.set(overlay, { subnet, address });
  }

  async #serve(request: VipRequest, router: string | undefined): Promise<ServiceVips> {
    const { service, calls, edgePorts, expected } = request;
    const before = this.#request.served[service];
    const networks = calls.networks
      .filter(({ bridge }) => this.#bridges.get(bridge.name))
      .map((network) => (this.#withholdsNames(request, network) ? { ...network, names: [] } : network));
    const names = digest(networks.map(({ bridge, names }) => [bridge.name, names]));
    let holder: ContainerSummary | undefined;
    let problem = networks.map(({ overlay = "" }) => this.#problems.get(overlay)).find(Boolean);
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
    const hadRules = hasRules(before) || this.#running(serviceLabel, service) !== undefined;
    // Else a router would start only to find no rules and be removed, which wakes the next sync.
    if (rules !== before?.rules && (vips.length > 0 || hadRules)) this.#changes[service] = change;
    return { addresses, names, rules, tasks: calls.backends.map(({ task }) => task), edgePorts, problem };
  }

  /** Callers of a running service would use a new VIP at once, so it gets its names only after its rules. */
  #withholdsNames({ service, calls }: VipRequest, { bridge: { name } }: CallNetwork): boolean {
    const isNew =
      !addressOn(this.#running(serviceLabel, service), name) && !this.#request.served[service]?.addresses[name];
    const withholds = isNew && calls.backends.length > 0;
    this.hasWithheldNames ||= withholds;
    return withholds;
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
    const first = new Sync(client, request, await listContainers(client, roleLabel));
    const served = await first.run();
    if (!first.hasWithheldNames) return { served };
    return { served: await new Sync(client, { ...request, served }, await listContainers(client, roleLabel)).run() };
  } catch (error) {
    if (error instanceof HostUnfitError) return { served: {}, problem: error.message };
    throw error;
  }
}

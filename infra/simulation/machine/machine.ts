import type { EngineFacts, SocketAddress } from "@baton/core";
import { type Attachment, type ContainerEvent, EngineError, type NetworkRequest } from "@baton/engine";
import type { Process } from "../process.ts";
import type { World } from "../world.ts";
import type { Container } from "./container.ts";
import { Vips } from "./vips.ts";
import { Volumes } from "./volumes.ts";

export interface Network extends Pick<NetworkRequest, "stack" | "kind"> {
  id: string;
  name: string;
  /** The first two numbers of its addresses, and a dot. */
  prefix: string;
}

export interface Watcher {
  owner: Process;
  hear(event: ContainerEvent): void;
  end(): void;
}

export const refused = (message: string): EngineError => new EngineError("refused", message);

/** A host and the state of its Docker engine. */
export class Machine {
  readonly world: World;
  readonly name: string;
  readonly address: string;
  readonly networks = new Map<string, Network>();
  /** Pinned references. */
  readonly images = new Set<string>();
  readonly watchers = new Set<Watcher>();
  readonly vips = new Vips(this);
  readonly volumes = new Volumes(this);
  containers: Container[] = [];
  swarm: EngineFacts["swarm"] = "none";
  engineStartedAt = 0;
  isEngineUp = true;
  /** No other host reaches it, and its containers run on. */
  isCutOff = false;
  /** When it could last not be reached. */
  troubledAt = -Infinity;
  #handedOut = 0;

  constructor(world: World) {
    const number = world.machines.push(this);
    this.world = world;
    this.name = `n${number}`;
    this.address = `10.0.0.${number}`;
  }

  facts(): EngineFacts {
    return {
      id: `engine-${this.name}`,
      hostname: this.name,
      version: "27.0.0",
      apiVersion: "1.46",
      os: "linux",
      arch: "x86_64",
      nanoCpus: 4e9,
      memoryBytes: 2 ** 33,
      labels: {},
      routableContainers: true,
      swarm: this.swarm,
    };
  }

  isReachedBy(process: Process): boolean {
    return process.host === this.name || !(this.isCutOff || process.machine?.isCutOff);
  }

  find(idOrName: string): Container | undefined {
    return this.containers.find(({ id, request }) => id === idOrName || request.name === idOrName);
  }

  network(name: string): Network | undefined {
    return this.networks.get(name) ?? (this.swarm === "none" ? undefined : this.world.overlays.get(name));
  }

  ensureNetwork(name: string, stack: string, kind: Network["kind"]): void {
    const { world } = this;
    if (this.network(name)) return;
    const networks = kind === "overlay" ? world.overlays : this.networks;
    const taken = [...networks.values()].map(({ prefix }) => prefix);
    let number = kind === "overlay" ? 200 : 100;
    while (taken.includes(`10.${number}.`)) number++;
    networks.set(name, { id: `${world.clock.steps}`, name, stack, kind, prefix: `10.${number}.` });
  }

  /** The networks that its engine may remove, by name. */
  removable(): Map<string, Network>[] {
    return this.swarm === "manager" ? [this.networks, this.world.overlays] : [this.networks];
  }

  /** On this network, wherever they are. */
  members({ name, kind }: Network): Container[] {
    const near = kind === "overlay" ? this.world.containers() : this.containers;
    return near.filter(({ attachments }) => attachments.some(({ network }) => network === name));
  }

  addressesInUse(network: Network, except?: Container): string[] {
    return this.members(network)
      .filter((container) => container.isRunning && container !== except)
      .flatMap(({ attachments }) => attachments.find((each) => each.network === network.name)!.address ?? []);
  }

  connect(container: Container, attachment: Attachment): void {
    const network = this.network(attachment.network);
    if (!network) throw refused(`network ${attachment.network} not found`);
    attachment.address ??= `${network.prefix}3.${1 + (this.#handedOut++ % 254)}`;
    if (!attachment.address.startsWith(network.prefix)) throw refused(`no subnet contains ${attachment.address}`);
    if (this.addressesInUse(network, container).includes(attachment.address)) throw refused("Address already in use");
  }

  start(container: Container): void {
    const { template, publishOn } = container.request;
    const isTaken = (port: number | undefined): boolean =>
      this.containers.some(
        ({ isRunning, request }) => isRunning && request.template.hostPorts.some(({ published }) => published === port),
      );
    if (template.hostPorts.some(({ published }) => isTaken(published))) throw refused("port is already allocated");
    for (const attachment of container.attachments) this.connect(container, attachment);
    this.world.observer?.acting("start", container);
    for (const port of template.routedPorts) {
      if (publishOn) container.publishedPorts[port] = [{ address: publishOn, port: 32768 + this.#handedOut++ }];
    }
    this.volumes.mount(container);
    container.start();
  }

  remove(container: Container): void {
    this.containers = this.containers.filter((other) => other !== container);
    container.removedAt = this.world.clock.now;
    this.announce("destroy", container);
  }

  announce(action: ContainerEvent["action"], { id, labels }: Pick<Container, "id" | "labels">): void {
    const { random, noise } = this.world;
    for (const watcher of this.watchers) {
      if (!this.isReachedBy(watcher.owner) || random.chance(noise.lostMessage)) continue;
      watcher.owner.after(this.world.latency(3), () => watcher.hear({ id, action, labels }));
    }
  }

  stopEngine(): void {
    this.isEngineUp = false;
    for (const watcher of this.watchers) watcher.end();
    for (const container of this.containers) container.exit(255);
    this.volumes.copiers.clear();
    for (const service of this.vips.holders.keys()) this.vips.kill(service);
  }

  startEngine(): void {
    this.isEngineUp = true;
    this.engineStartedAt = this.troubledAt = this.world.clock.now;
  }
}

/** What a connection from `caller` to this address would meet. */
export function containerAt(caller: Process, { address, port }: SocketAddress): Container | "silence" | undefined {
  const { machines } = caller.world;
  const remote = machines.find((machine) => machine.address === address);
  if (remote && !remote.isReachedBy(caller)) return "silence";
  const containers = (remote ?? caller.machine)?.containers ?? [];
  return containers.find(({ isRunning, publishedPorts, attachments }) =>
    remote
      ? Object.values(publishedPorts).some(([binding]) => binding!.port === port)
      : isRunning && attachments.some((attachment) => attachment.address === address),
  );
}

import type { EngineFacts, Hook, ImageLookup, Inventory, VolumeTools } from "@baton/core";
import {
  type Attachment,
  type ContainerDetails,
  type ContainerEvent,
  type ContainerRequest,
  type ContainerSummary,
  type Engine,
  EngineError,
  type FoundImage,
  type HookResult,
  type LookUpOptions,
  type VolumeLocation,
  type NetworkDetails,
  type NetworkRequest,
  type SwarmInvitation,
  type VipSync,
  type VipSyncResult,
} from "@baton/engine";
import { ORIGIN } from "../clock.ts";
import type { Process } from "../process.ts";
import type { App, Image } from "../world.ts";
import { Container } from "./container.ts";
import { type Machine, type Network, refused, type Watcher } from "./machine.ts";
import { volumeTools } from "./volume-tools.ts";

const DEADLINE_MS = 3000;

const unreachable = (): EngineError => new EngineError("unreachable", "Docker does not answer.");

/** One process's client for one machine. A command, if there is one, is an `App` as JSON and overrides the image's. */
export class SimulatedEngine implements Engine {
  readonly #caller: Process;
  readonly #machine: Machine | undefined;
  #isClosed = false;

  constructor(caller: Process, machine: Machine | undefined) {
    this.#caller = caller;
    this.#machine = machine;
  }

  ping(): Promise<void> {
    return this.#call(2, () => {});
  }

  /** A simulated machine has no disk. */
  measureDisk(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  facts(): Promise<EngineFacts> {
    return this.#call(5, (machine) => machine.facts());
  }

  startedAt(): Promise<number> {
    return this.#call(5, (machine) => ORIGIN + machine.engineStartedAt);
  }

  lookUpImage(image: string, { localOnly, skipsRegistry }: LookUpOptions): Promise<ImageLookup> {
    return this.#call(50, ({ world, images }): ImageLookup => {
      const pinned = world.registry.get(image)?.pinned;
      if (pinned?.includes("@") && !localOnly && !skipsRegistry) return { found: "registry", pinned };
      if (pinned && images.has(pinned)) return { found: "local", pinned, fingerprint: pinned };
      return { found: "nowhere", message: `The image ${image} was not found.` };
    });
  }

  async ensureImage(pinned: string): Promise<{ volumePaths: string[] }> {
    if (await this.#call(5, ({ images }) => images.has(pinned))) return { volumePaths: [] };
    const image = this.#image(pinned);
    if (!image || !pinned.includes("@")) throw refused(`The image ${pinned} is not on this engine.`);
    await this.#call(image.pullMs, ({ images }) => {
      if (image.isTorn) throw refused("unexpected EOF");
      images.add(pinned);
    });
    return { volumePaths: [] };
  }

  findImage(pinned: string): Promise<FoundImage | undefined> {
    return this.#call(5, ({ images }) => (images.has(pinned) ? { fingerprint: pinned } : undefined));
  }

  /** Nothing here rebuilds or prunes an image, so tags and guards have no effect. */
  keepImage(): Promise<void> {
    return this.#call(5, () => {});
  }

  guardImage(): Promise<void> {
    return this.#call(30, () => {});
  }

  unguardImage(): Promise<void> {
    return this.#call(30, () => {});
  }

  releaseImage(): Promise<boolean> {
    return this.#call(30, () => true);
  }

  /** Simulated volumes hold no files. */
  unpackFiles(pin: string): Promise<VolumeLocation> {
    return this.#call(30, () => ({ name: pin, path: `/volumes/${pin}` }));
  }

  /** Only volume operations leave marks, so other histories spend no step on this. */
  async listMovedVolumes(): ReturnType<Engine["listMovedVolumes"]> {
    return this.#caller.world.hasVolumeOperations
      ? this.#call(5, ({ volumes }) => Object.fromEntries(volumes.marks))
      : {};
  }

  /** Nor on this, since they have no copiers. */
  async fenceVolumes(): Promise<void> {
    if (this.#caller.world.hasVolumeOperations) await this.#call(10, ({ volumes }) => volumes.copiers.clear());
  }

  volumeTools(): VolumeTools {
    return volumeTools(this.#caller, (ms, effect) => this.#call(ms, effect));
  }

  locateVolume(name: string): Promise<VolumeLocation | undefined> {
    return this.#call(5, () => ({ name, path: `/volumes/${name}` }));
  }

  fillVolume(): Promise<void> {
    return this.#call(30, () => {});
  }

  /** A simulated hook is `[MILLISECONDS, EXIT_CODE]`, and its time counts from its creation. */
  createHook(_id: string, { command: [ms, exitCode] }: Hook): Promise<string> {
    return this.#call(5, ({ world }) => `${world.clock.now + Number(ms)} ${exitCode}`);
  }

  runHook(hookId: string): Promise<HookResult | undefined> {
    const [endsAt = 0, exitCode] = hookId.split(" ").map(Number);
    return this.#call(20, ({ world }) => (world.clock.now < endsAt ? undefined : { exitCode, output: "" }));
  }

  inspectNetwork(name: string): Promise<NetworkDetails | undefined> {
    return this.#call(5, (machine) => {
      const network = machine.network(name);
      return network && describe(machine, network);
    });
  }

  /** Simulated networks and volumes have no settings that could differ. */
  inventory(): Promise<Inventory> {
    return this.#call(5, () => ({ networks: [], volumes: [] }));
  }

  ensureNetwork({ network: { name, external }, stack, kind }: NetworkRequest): Promise<NetworkDetails> {
    return this.#call(20, (machine) => {
      if (!machine.network(name)) {
        if (external) throw refused(`The network ${name} does not exist. Make it with: docker network create ${name}`);
        if (kind === "overlay" && machine.swarm !== "manager") throw refused("This node is not a swarm manager.");
        machine.ensureNetwork(name, stack, kind);
      }
      return describe(machine, machine.network(name)!);
    });
  }

  listOwnNetworks(): Promise<Network[]> {
    return this.#call(5, (machine) => machine.removable().flatMap((networks) => [...networks.values()]));
  }

  /** Two calls, as with Docker, which itself protects only the networks of running containers. */
  async removeNetwork({ id, name }: Pick<Network, "id" | "name">): Promise<void> {
    const holderOn = (machine: Machine): Map<string, Network> | undefined =>
      machine.removable().find((networks) => networks.get(name)?.id === id);
    const usersOn = (machine: Machine): Container[] => {
      const network = holderOn(machine)?.get(name);
      return network ? machine.members(network) : [];
    };
    if ((await this.#call(5, usersOn)).length > 0) return;
    await this.#call(20, (machine) => {
      if (!usersOn(machine).some(({ isRunning }) => isRunning) && !machine.vips.uses(name))
        holderOn(machine)?.delete(name);
    });
  }

  async removeNetworks(stack: string): Promise<void> {
    for (const network of await this.listOwnNetworks()) if (network.stack === stack) await this.removeNetwork(network);
  }

  async removeBridge(stack: string, name: string): Promise<void> {
    const network = await this.#call(5, (machine) => machine.networks.get(name));
    if (network?.stack === stack) await this.removeNetwork(network);
  }

  createContainer(request: ContainerRequest): Promise<string> {
    return this.#call(30, (machine) => {
      const { name, labels, template } = request;
      const existing = machine.find(name);
      if (existing && Object.keys(labels).some((key) => !(key in existing.labels))) {
        throw refused(`There is a container ${name} that Baton did not make.`);
      }
      if (existing) return existing.id;
      const pinned = template.pinnedImage ?? machine.world.registry.get(template.image)?.pinned ?? "";
      if (!machine.images.has(pinned)) throw refused(`The image ${pinned} is not on this engine.`);
      if (template.mounts.some((mount) => mount.type === "volume" && mount.external)) {
        throw refused("The volume does not exist. Make it with: docker volume create");
      }
      const app = template.command ? (JSON.parse(template.command[0]!) as App) : this.#image(pinned)!.app;
      const container = new Container(machine, request, app);
      machine.containers.push(container);
      machine.volumes.createFor(container);
      machine.world.observer?.created(container);
      return container.id;
    });
  }

  inspectContainer(idOrName: string): Promise<ContainerDetails | undefined> {
    return this.#call(5, (machine) => machine.find(idOrName)?.details());
  }

  listContainers(label: string): Promise<ContainerSummary[]> {
    return this.#call(10, ({ containers }) =>
      containers
        .filter(({ labels }) => label in labels)
        .map(({ id, labels, status, health, attachments, publishedPorts }) => ({
          id,
          labels,
          status,
          health: status === "running" ? health : undefined,
          attachments: attachments.map(({ network, address }) => ({ network, address })),
          publishedPorts,
        })),
    );
  }

  /** Two calls, as with Docker, whose own start would run an exited container again. */
  async startContainer(id: string): Promise<void> {
    const existing = (machine: Machine): Container => {
      const container = machine.find(id);
      if (!container) throw refused("The container was removed before it started.");
      return container;
    };
    if ((await this.#call(5, (machine) => existing(machine).status)) !== "created") return;
    const status = await this.#call(2, (machine) => existing(machine).status);
    await this.#call(300, (machine) => {
      if (existing(machine).status === status && !existing(machine).isRunning) machine.start(existing(machine));
    });
  }

  signalContainer(id: string, signal: string): Promise<void> {
    return this.#call(10, (machine) => {
      const container = machine.find(id);
      if (!container?.isRunning) return;
      machine.world.observer?.acting(signal === "SIGKILL" ? "kill" : "signal", container);
      container.signal(signal);
    });
  }

  setPaused(id: string, paused: boolean): Promise<void> {
    return this.#call(17, (machine) => {
      const container = machine.find(id);
      if (container?.status !== (paused ? "running" : "paused")) return;
      if (paused) machine.world.observer?.acting("pause", container);
      container.status = paused ? "paused" : "running";
      if (paused) machine.announce("pause", container);
    });
  }

  cpuTimeMs(id: string): Promise<number | undefined> {
    return this.#call(10, (machine) => {
      const container = machine.find(id);
      return container?.isRunning ? Math.ceil((machine.world.clock.now - container.startedAt!) / 4) : undefined;
    });
  }

  removeContainer(id: string): Promise<boolean> {
    return this.#call(40, (machine) => {
      const container = machine.find(id);
      if (!container || container.isRunning) return !container;
      machine.world.observer?.acting("remove", container);
      machine.remove(container);
      return true;
    });
  }

  setAttachment(id: string, wanted: Attachment): Promise<void> {
    return this.#call(130, (machine) => {
      const container = machine.find(id);
      if (!container || container.status === "exited") return;
      const kept = container.attachments.find(({ network }) => network === wanted.network)?.address;
      const attachment = { ...wanted, address: wanted.address ?? kept };
      machine.connect(container, attachment);
      if (wanted.aliases.length > 0) machine.world.observer?.acting("name", container);
      container.attachments = [
        ...container.attachments.filter(({ network }) => network !== wanted.network),
        attachment,
      ];
    });
  }

  async runCheck(id: string, test: string[], timeoutMs: number): Promise<{ passed: boolean; output: string }> {
    const gone = { passed: false, output: "the container is gone" };
    const result = await this.#call(70, (machine) => (machine.find(id) ? machine.find(id)!.runCheck(test) : gone));
    const output = `the health check took longer than ${timeoutMs / 1000} s`;
    return result ?? this.#caller.call(timeoutMs, () => ({ passed: false, output }));
  }

  readLogs(id: string, { tail, cursor }: { tail: number; cursor?: string }): ReturnType<Engine["readLogs"]> {
    return this.#call(10, (machine) => {
      const container = machine.find(id);
      if (container?.status === "exited") container.wereLastLogsRead = true;
      const all = container?.startedAt === undefined ? [] : (container.app.prints ?? []);
      return { lines: all.slice(Number(cursor ?? 0)).slice(-tail), cursor: `${all.length}` };
    });
  }

  async watchContainers(
    label: string,
    onEvent: (event: ContainerEvent) => void,
    signal: AbortSignal,
  ): Promise<{ ended: Promise<void> }> {
    const owner = this.#caller;
    const watchers = await this.#call(5, (machine) => machine.watchers);
    const ended = new Promise<void>((resolve) => {
      const watcher: Watcher = {
        owner,
        hear: (event) => label in event.labels && !signal.aborted && onEvent(event),
        end: () => watchers.delete(watcher) && owner.after(1, resolve),
      };
      watchers.add(watcher);
      signal.addEventListener("abort", () => watcher.end());
    });
    return { ended };
  }

  async syncVips(request: VipSync): Promise<VipSyncResult> {
    const { served, changes } = await this.#call(30, ({ vips }) => vips.syncHolders(request));
    const { problem } = this.#machine!.vips;
    if (problem && request.wanted.length > 0) return { served: {}, problem };
    if (changes.size > 0) await this.#call(70, ({ vips }) => vips.setRules(request.at, changes));
    return { served };
  }

  findVipProblem(): Promise<string | undefined> {
    return this.#call(5, (machine) => machine.vips.problem);
  }

  leadSwarm(managerAddress: string): Promise<SwarmInvitation> {
    return this.#call(200, (machine) => {
      machine.swarm = "manager";
      return { managerAddress, workerToken: "worker", managerToken: "manager" };
    });
  }

  joinSwarm(_invitation: SwarmInvitation, { manager }: { manager: boolean }): Promise<void> {
    return this.#call(200, (machine) => {
      if (machine.swarm === "none") machine.swarm = manager ? "manager" : "worker";
    });
  }

  close(): void {
    this.#isClosed = true;
  }

  #image(pinned: string): Image | undefined {
    return [...this.#caller.world.registry.values()].find((image) => image.pinned === pinned);
  }

  /** A call may fail before or after it takes effect. To a host that is cut off, it fails at its deadline. */
  #call<Result>(ms: number, effect: (machine: Machine) => Result): Promise<Result> {
    const [caller, machine] = [this.#caller, this.#machine];
    const { world } = caller;
    const isSilent = machine !== undefined && !machine.isReachedBy(caller);
    const isRefused = this.#isClosed || isSilent;
    return caller.call(isSilent ? DEADLINE_MS : world.latency(ms), () => {
      if (isRefused || !machine?.isEngineUp || !machine.isReachedBy(caller)) throw unreachable();
      if (!world.random.chance(world.noise.failedCall)) return effect(machine);
      if (world.random.chance(0.7)) effect(machine);
      caller.disturbedAt = Math.max(caller.disturbedAt, world.clock.now);
      throw unreachable();
    });
  }
}

function describe(machine: Machine, network: Network): NetworkDetails {
  return {
    name: network.name,
    driver: network.kind === "overlay" ? "overlay" : "bridge",
    internal: false,
    assignable: { first: `${network.prefix}0.2`, count: 766 },
    inUse: machine.addressesInUse({ ...network, kind: "bridge" }),
  };
}

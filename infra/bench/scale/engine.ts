import type { EngineFacts, Inventory } from "@baton/core";
import type {
  ContainerDetails,
  ContainerEvent,
  ContainerRequest,
  ContainerSummary,
  Engine,
  EngineTools,
  NetworkDetails,
  VipSyncResult,
} from "@baton/engine";

/** The calls that a rollout makes. A worker's watch for events is served apart from them. */
export type RolloutCalls = Omit<
  Engine,
  | "watchContainers"
  | "close"
  | "leadSwarm"
  | "joinSwarm"
  | "setPaused"
  | "cpuTimeMs"
  | "removeBridge"
  | "unpackFiles"
  | "locateVolume"
  | "fillVolume"
  | "createHook"
  | "runHook"
> &
  Pick<EngineTools, "listOwnNetworks">;

type Instant<Calls> = {
  [Name in keyof Calls]: Calls[Name] extends (...args: infer Args) => Promise<infer Result>
    ? (...args: Args) => Result
    : never;
};

const healthcheck = { test: ["CMD", "true"], intervalMs: 10_000, timeoutMs: 5000, startPeriodMs: 0, retries: 3 };

/** An engine in which all succeeds and nothing takes time, so that only Baton's own work is left to measure. */
export class InstantEngine implements Instant<RolloutCalls> {
  readonly name: string;
  readonly address: string;
  readonly containers = new Map<string, ContainerDetails & { request: ContainerRequest }>();
  starts = 0;
  readonly #networks = new Map<string, NetworkDetails>();
  readonly #announce: (event: ContainerEvent) => void;

  constructor(number: number, announce: (event: ContainerEvent) => void) {
    this.name = `node${number}`;
    this.address = `10.0.${number >> 8}.${number & 255}`;
    this.#announce = announce;
  }

  ping(): void {}

  /** Its nodes are remote, so no service has a VIP. */
  syncVips(): VipSyncResult {
    return { served: {} };
  }

  findVipProblem(): undefined {}

  facts(): EngineFacts {
    const versions = { version: "27.0.0", apiVersion: "1.46", os: "linux", arch: "x86_64" };
    const size = { nanoCpus: 64e9, memoryBytes: 2 ** 38 };
    return {
      id: this.name,
      hostname: this.name,
      ...versions,
      ...size,
      labels: {},
      routableContainers: true,
      swarm: "none",
    };
  }

  startedAt(): number {
    return 0;
  }

  lookUpImage(image: string): { found: "registry"; pinned: string } {
    return { found: "registry", pinned: `${image}@sha256:${"0".repeat(64)}` };
  }

  ensureImage(): { volumePaths: string[] } {
    return { volumePaths: [] };
  }

  findImage(): { fingerprint?: string } {
    return {};
  }

  keepImage(): void {}

  guardImage(): void {}

  unguardImage(): void {}

  releaseImage(): boolean {
    return true;
  }

  inspectNetwork(name: string): NetworkDetails | undefined {
    return this.#networks.get(name);
  }

  fenceVolumes(): void {}

  listMovedVolumes(): Record<string, never> {
    return {};
  }

  inventory(): Inventory {
    return { networks: [], volumes: [] };
  }

  ensureNetwork({ network: { name } }: { network: { name: string } }): NetworkDetails {
    const index = this.#networks.size;
    const assignable = { first: `10.${208 + (index >> 6)}.${(index & 63) * 4}.2`, count: 766 };
    const made = { name, driver: "bridge", internal: false, assignable, inUse: [] };
    if (!this.#networks.has(name)) this.#networks.set(name, made);
    return this.#networks.get(name)!;
  }

  removeNetworks(): void {}

  listOwnNetworks(): [] {
    return [];
  }

  /** A container's name serves as its id. */
  createContainer(request: ContainerRequest): string {
    const { name: id, labels, attachments } = request;
    const fixed = { outOfMemory: false, stopSignal: "SIGTERM", healthcheck };
    if (!this.containers.has(id))
      this.containers.set(id, { id, labels, attachments, status: "created", publishedPorts: {}, ...fixed, request });
    return id;
  }

  inspectContainer(id: string): ContainerDetails | undefined {
    const { request, ...details } = this.containers.get(id) ?? {};
    return request && (details as ContainerDetails);
  }

  listContainers(): ContainerSummary[] {
    return [...this.containers.keys()].map((id) => this.inspectContainer(id)!);
  }

  startContainer(id: string): void {
    const container = this.containers.get(id);
    if (container?.status !== "created") return;
    const binding = { address: this.address, port: 32_768 + (this.starts++ % 28_000) };
    const ports = container.request.template.routedPorts.map((port) => [port, [binding]] as const);
    Object.assign(container, { status: "running", startedAt: Date.now(), publishedPorts: Object.fromEntries(ports) });
  }

  signalContainer(id: string): void {
    const container = this.containers.get(id);
    if (container?.status !== "running") return;
    Object.assign(container, { status: "exited", exitCode: 0, finishedAt: Date.now() });
    this.#announce({ id, action: "die", labels: container.labels });
  }

  removeContainer(id: string): boolean {
    if (this.containers.get(id)?.status === "running") return false;
    this.containers.delete(id);
    return true;
  }

  setAttachment(): void {}

  runCheck(): { passed: boolean; output: string } {
    return { passed: true, output: "" };
  }

  readLogs(): { lines: string[] } {
    return { lines: [] };
  }
}

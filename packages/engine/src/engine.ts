import {
  type EngineFacts,
  FixableError,
  type Healthcheck,
  type Hook,
  type ImageLookup,
  type Inventory,
  type InventoryQuery,
  type MovedVolume,
  type Network,
  type RegistryCredential,
  type Template,
  type TerminalSize,
} from "@baton/core";
import type { VipHosting } from "./vips/types.ts";

export interface Attachment {
  network: string;
  address?: string;
  aliases: string[];
  /** Set when the container is created, on Docker 25 or later. */
  macAddress?: string;
}

export interface ContainerRequest {
  name: string;
  /** Its placeholders are filled, its volumes all have names, and `pinnedImage` is what runs. */
  template: Template;
  /** Baton's own, on top of the template's. */
  labels: Record<string, string>;
  /** Used instead of the template's `networks`. Ports are published on the first. */
  attachments: Attachment[];
  /** Publishes each routed port on this address alone, at a port that the engine picks. */
  publishOn?: string;
  /** The bytes of the template's `files`, by their path in the container. */
  contents: Record<string, Buffer>;
  /** One client will attach. The end of its input is then the end of the container's. */
  client?: { stdin: boolean; terminal?: TerminalSize };
  /** It uses this container's network, and is removed when it exits. */
  sidecarOf?: string;
}

export interface ContainerSummary {
  id: string;
  labels: Record<string, string>;
  /** `exited` covers dead and being removed; `running` covers restarting. */
  status: "created" | "running" | "paused" | "exited";
  /** The result of the engine's own health check, if there is one. */
  health?: "starting" | "healthy" | "unhealthy";
  attachments: Omit<Attachment, "aliases">[];
  /** The host port of each TCP container port that was published on `publishOn`, by container port. */
  publishedPorts: Record<string, { address: string; port: number }[]>;
}

export interface ContainerDetails extends ContainerSummary {
  /** On the engine's clock. */
  startedAt?: number;
  finishedAt?: number;
  exitCode?: number;
  outOfMemory: boolean;
  /** What the engine's last health probe printed. */
  healthOutput?: string;
  /** The file's check merged over the image's, with the engine's defaults filled in. Unset if there is none. */
  healthcheck?: Required<Omit<Healthcheck, "startIntervalMs">>;
  /** The template's signal, else the image's, else SIGTERM. */
  stopSignal: string;
  /** Set if its log rotates. A log that has rotated has at least `leastBytes`, counting `lineBytes` for each line. */
  logLimit?: { leastBytes: number; lineBytes: number };
  attachments: Attachment[];
}

export interface ImageDetails {
  /** The paths that it declares as volumes. */
  volumePaths: string[];
  /** The engine did not have it, so this call pulled it. */
  wasMissing?: boolean;
  /** Set if it declares a health check. */
  hasCheck?: true;
  checkIntervalMs?: number;
  /** Its id on this engine, if the engine does not know it by its pin. Containers are then made from this. */
  localId?: string;
}

export interface LookUpOptions {
  /** The image is not meant to come from a registry, so it is pinned by its id. */
  localOnly: boolean;
  credential?: RegistryCredential;
  /** Another node has asked the registry already. */
  skipsRegistry?: boolean;
  /** The caller can do without the registry's answer, so it is waited for less long. */
  hasFallback?: boolean;
}

export interface EnsureOptions {
  platform?: string;
  credential?: RegistryCredential;
  /** Finds the image in a store that gives it another id. */
  fingerprint?: string;
}

export interface FoundImage {
  /** The same in both of Docker's image stores. Unset if the engine does not describe the image. */
  fingerprint?: string;
}

/** Guarantee 11 on one engine. None of these pulls, and each does nothing if the image is not there. */
export interface ImageKeeping {
  findImage(pinned: string, fingerprint?: string): Promise<FoundImage | undefined>;
  /** Gives the image a tag of Baton's own, so that it outlives its other names. */
  keepImage(pinned: string, fingerprint?: string): Promise<void>;
  /** Creates a guard: a container of it that never starts, so that `docker image prune -a` leaves it. */
  guardImage(pinned: string, platform?: string): Promise<void>;
  unguardImage(pinned: string): Promise<void>;
  /** Removes the guard and the tag, and so an image with no other name. False if a container still needs the tag. */
  releaseImage(pinned: string): Promise<boolean>;
}

export interface VolumeLocation {
  name: string;
  /** On the engine's host. */
  path: string;
}

export interface FillRequest {
  /** Of the project files. */
  pin: string;
  volume: string;
  /** The service's image and user, which decide who owns the files. */
  image: string;
  platform?: string;
  user?: string;
  /** Called before anything is written. It throws if another worker has taken over. */
  confirm(): Promise<void>;
}

export interface HookResult {
  /** Unset if the engine has forgotten the hook, as it does when the container stops. */
  exitCode?: number;
  /** The end of it, if this process started the hook. */
  output: string;
}

export interface NetworkDetails {
  name: string;
  driver: string;
  internal: boolean;
  /** The addresses that Baton may hand out: set only for a network that it laid out itself. */
  assignable?: { first: string; count: number };
  /** Addresses that running containers on this engine have. */
  inUse: string[];
}

export interface NetworkRequest {
  network: Network;
  stack: string;
  /** `edge` is a bridge whose containers cannot talk to each other. */
  kind: "bridge" | "overlay" | "edge";
  /** A CIDR block to take the subnet from, unless the network names its own. */
  pool: string;
  /** Addresses and CIDR blocks that the subnet must not cover, besides the engine's other networks. */
  avoid: string[];
}

export interface SwarmInvitation {
  managerAddress: string;
  workerToken: string;
  managerToken: string;
}

/** A hint that a container of Baton's has changed. */
export interface ContainerEvent {
  id: string;
  action: "die" | "destroy" | "pause" | "health";
  labels: Record<string, string>;
}

/**
 * One Docker engine. Every call has a deadline and may be repeated. A call that throws an
 * `EngineError` of the kind `unreachable` may still have taken effect.
 */
export interface Engine extends VipHosting, ImageKeeping {
  ping(): Promise<void>;
  facts(): Promise<EngineFacts>;
  /** When the engine last started, on its own clock. One that is shutting down counts as unreachable. */
  startedAt(): Promise<number>;

  /** Resolves a reference to a digest or an image id, without pulling it. */
  lookUpImage(image: string, options: LookUpOptions): Promise<ImageLookup>;
  /** Pulls a pinned image unless it is there. */
  ensureImage(pinnedImage: string, options: EnsureOptions): Promise<ImageDetails>;

  /** A volume with shipped project files, which all their readers share. It goes with `releaseImage`. */
  unpackFiles(pin: string): Promise<VolumeLocation>;
  /** The marks that moves have left on this engine, by volume. */
  listMovedVolumes(): Promise<Record<string, MovedVolume>>;
  /** Returns once no copier and no filling that was begun before can write to a volume. */
  fenceVolumes(): Promise<void>;
  locateVolume(name: string): Promise<VolumeLocation | undefined>;
  /** Creates the volume if need be, and copies shipped project files over what is in it. */
  fillVolume(request: FillRequest): Promise<void>;

  inspectNetwork(name: string): Promise<NetworkDetails | undefined>;
  inventory(query: InventoryQuery): Promise<Inventory>;
  /**
   * Creates the network unless it exists. One of the stack's own that has other settings is created anew, unless a
   * container is on it. An external one must exist. Safe when several callers race.
   */
  ensureNetwork(request: NetworkRequest): Promise<NetworkDetails>;
  /** Removes the networks that Baton made for a stack, except those that any container still uses. */
  removeNetworks(stack: string): Promise<void>;
  /** The same for one network, and only if it is a bridge. */
  removeBridge(stack: string, name: string): Promise<void>;

  /** Makes volumes, the container, its attachments and its files, or finishes an earlier try. Returns its id. */
  createContainer(request: ContainerRequest): Promise<string>;
  inspectContainer(idOrName: string): Promise<ContainerDetails | undefined>;
  /** Every container that has this label, in any state. */
  listContainers(label: string): Promise<ContainerSummary[]>;
  startContainer(id: string): Promise<void>;
  /** Does nothing if the container has exited or is gone. A paused one is thawed for its stop signal and for SIGKILL. */
  signalContainer(id: string, signal: string): Promise<void>;
  /** Does nothing if the container is so already, or is not running. */
  setPaused(id: string, paused: boolean): Promise<void>;
  /** The CPU time that it has used since it started, if it is running. */
  cpuTimeMs(id: string): Promise<number | undefined>;
  /** Keeps its volumes. Returns false, and does nothing, if it is running. */
  removeContainer(id: string): Promise<boolean>;
  /** Leaves the container on the network with exactly these aliases, reconnecting it if need be, at the address that it has. */
  setAttachment(id: string, attachment: Attachment): Promise<void>;
  /** Runs a health check's `test` once. */
  runCheck(id: string, test: string[], timeoutMs: number): Promise<{ passed: boolean; output: string }>;
  /** Returns an id for `runHook`. Nothing runs yet. */
  createHook(id: string, hook: Hook): Promise<string>;
  /** Starts the hook unless it has been started, and waits a moment. Returns nothing while it runs. */
  runHook(hookId: string): Promise<HookResult | undefined>;
  /** Up to `tail` of the newest lines after `cursor`. Empty where the logging driver cannot be read. */
  readLogs(id: string, options: { tail: number; cursor?: string }): Promise<{ lines: string[]; cursor?: string }>;

  /** Resolves once it is listening; `ended` settles when the stream is lost or `signal` aborts. */
  watchContainers(
    label: string,
    onEvent: (event: ContainerEvent) => void,
    signal: AbortSignal,
  ): Promise<{ ended: Promise<void> }>;

  /** Starts a swarm, or uses the one that this engine already manages. */
  leadSwarm(advertiseAddress: string): Promise<SwarmInvitation>;
  /** Does nothing if the engine is already in that swarm, and refuses if it is in another. */
  joinSwarm(invitation: SwarmInvitation, options: { advertiseAddress: string; manager: boolean }): Promise<void>;

  close(): void;
}

/** `refused` means that the engine answered with an error, so a retry will not help. `message` is one line for a user. */
export class EngineError extends FixableError {
  readonly kind: "unreachable" | "refused";

  constructor(kind: "unreachable" | "refused", what: string, fix?: string) {
    super(what, fix);
    this.kind = kind;
  }
}

/** The container does not exist, or is being removed. */
export class ContainerGoneError extends EngineError {
  constructor() {
    super("refused", "its container has been removed");
  }
}

export const volumePhases = [
  /** The services run while the data is copied, or while a restore's backup arrives. */
  "copying",
  /** The services are suspended, and some of their tasks are still there. */
  "stopping",
  /** No task uses the volumes, so the last changes are copied. */
  "stopped",
  /** The new copy is now the real one. Before this phase, a failure leaves everything as it was. */
  "switching",
  "starting",
  /** The client reads a backup from the copy. */
  "sending",
  "ended",
] as const;
export type VolumePhase = (typeof volumePhases)[number];

/** What a node has to do for an operation, however long it is away. */
export type VolumeChore =
  /** Make empty volumes for the copy. */
  | "prepare"
  /** Get the images of the services that will move. */
  | "fetch"
  /** Remove the copy that the operation made. */
  | "discard"
  /** Store on the node itself whether the volumes are old copies. */
  | "mark"
  /** Exchange the restored files with the volume's. */
  | "swap"
  /** After a refused swap, find out whether another attempt has made it. */
  | "verify";

/** One backup, restore or move. */
export interface VolumeOperation {
  id: string;
  kind: "backup" | "restore" | "move";
  /** The one that was asked for. */
  volume: string;
  /** All that it copies. A move also takes the volumes that are tied to that one. */
  volumes: string[];
  /** Names that are tied to a move's volumes, and that the node had no volume of. */
  missing: string[];
  /** Where they are. */
  node: string;
  /** Where the copy is made. Only for a move is it another node. */
  to: string;
  /** Those of `volumes` that a move found on `to` already. They are kept under another name. */
  displaced: string[];
  /** A backup that stops nothing and makes no copy. */
  live?: boolean;
  generation: string;
  createdAt: number;
  phase: VolumePhase;
  /** The stacks that use or own its volumes. */
  stacks: string[];
  /** The services that their stacks must suspend for it, by full name. */
  suspended: string[];
  /** The services that it has resumed, and waits for. */
  resumed?: string[];
  resumedAt?: number;
  /** A digest of the services that it affects, from when it began to suspend them. */
  targets?: string;
  /** The same digest, from when it had their images fetched. */
  fetchedFor?: string;
  suspendedAt?: number;
  /** How often it has suspended them. */
  holds: number;
  /** From the suspension until the services were ready again. */
  heldMs?: number;
  /** Why it does not go on yet. */
  waitingFor?: string;
  /** Since when one of its nodes has not answered. */
  unreachableSince?: number;
  /** By node id. */
  chores: Record<string, VolumeChore>;

  /** The run of the copy step that may write. Any other has to end. */
  attempt?: string;
  attempts: number;
  /** The copy's volumes exist and hold nothing that must be kept. */
  isPrepared?: boolean;
  /** `nearly` lacks what the running services have written since. */
  copied?: "nearly" | "whole";
  bytes: number;
  /** Identifies the folder that a restore was unpacked to, so that it is swapped in only once. */
  folder?: string;

  /** The new copy became the real one. */
  isSwitched?: boolean;
  /** A restore has failed, and its node could not tell which files the volume has. */
  isInDoubt?: boolean;

  /** The API renews this while it needs the operation's client, and has one. */
  clientUntil?: number;
  /** Anyone may set it, and the planner then backs out. */
  failure?: string;
}

/** Says that a node's volume is an old or unfinished copy, and which node has the real one. */
export interface MovedVolume {
  to: string;
  at: number;
}

/** A volume as its engine shows it. */
export interface EngineVolume {
  name: string;
  labels: Record<string, string>;
  /** A folder of the engine's own, as opposed to a plugin's volume or a mount. */
  isPlain: boolean;
  /** The running containers that mount it. */
  containers: { name: string; writes: boolean; isTask: boolean }[];
  /** Set if Baton made it to hold a copy of that volume. */
  copyOf?: string;
}

/** A program that runs on a node beside its volumes. */
export type CopierRequest = { operation: string } & (
  | { command: "send" | "receive"; volumes: string[] }
  | { command: "pack" | "inspect"; volume: string }
  | { command: "clone" | "unpack"; volume: string; copy: string }
  | { command: "swap"; volume: string; copy: string; folder?: string }
);

/** A line of output from `receive`, `clone`, `unpack` or `inspect`. */
export interface CopierReport {
  bytes: number;
  /** A pass has ended, and all of it is on the disk. */
  isWhole?: true;
  folder?: string;
  isEmpty?: boolean;
}

/** Gives a started copier its input, and yields its output. It throws if the copier fails, or if the input does. */
export type Copier = (input: AsyncIterable<Uint8Array> | Iterable<Uint8Array>) => AsyncIterable<Uint8Array>;

/**
 * Docker removes a volume by its name, so a removal that arrives late could hit a newer volume of that name. While a
 * removal is announced on a node, whatever takes up that name there also gets a guard: a container that never starts, and
 * for which Docker refuses the removal.
 */
export interface VolumeRemoval {
  notice: string;
  /** The ids of the guards from before the announcement. The removal may take only these away. */
  guards: string[];
}

/** The calls about volumes that have one answer. Each may be repeated. */
export interface VolumeCalls {
  listVolumes(): Promise<EngineVolume[]>;
  createVolume(name: string, options: { labels?: Record<string, string>; copyOf?: string }): Promise<void>;
  announceRemoval(name: string): Promise<VolumeRemoval>;
  /** For a removal that was never sent. */
  withdrawRemoval(removal: VolumeRemoval): Promise<void>;
  /** Refuses if a container mounts it. Only a name that is never used again may go with no announcement. */
  removeVolume(name: string, removal?: VolumeRemoval): Promise<void>;
  /**
   * Stores on the node itself that a volume has moved, where it outlives Redis. `null` removes the mark. A mark
   * that is later than `at` stays.
   */
  markMoved(name: string, moved: MovedVolume | null, at: number): Promise<void>;
  /** Returns once none of the operation's copiers can write any more. */
  removeCopiers(operation: string): Promise<void>;
}

export interface VolumeTools extends VolumeCalls {
  /** `signal` ends the copier. */
  startCopier(request: CopierRequest, signal: AbortSignal): Promise<Copier>;
}

/** Made beside `volume`, for a backup to be read from, or to keep what a restore or a move replaces. */
export const copyName = ({ kind, id }: Pick<VolumeOperation, "kind" | "id">, volume: string): string =>
  `${volume}.${kind === "backup" ? "backup" : "old"}-${id}`;

/** False from the moment that its client is told the outcome, so that the next command is not refused. */
export function isUnderWay({ kind, phase, clientUntil, failure }: VolumeOperation): boolean {
  if (phase === "sending") return clientUntil !== undefined && !failure;
  return phase !== "ended" && !(phase === "copying" && failure && kind !== "move");
}

/** Whether a failure now would leave everything as it was. */
export const canCancel = ({ kind, phase }: VolumeOperation): boolean =>
  kind === "backup" || volumePhases.indexOf(phase) < volumePhases.indexOf("switching");

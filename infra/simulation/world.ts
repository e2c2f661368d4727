import { Clock } from "./clock.ts";
import type { Container } from "./machine/container.ts";
import type { Machine, Network } from "./machine/machine.ts";
import type { Content, Folder } from "./machine/volumes.ts";
import type { Process } from "./process.ts";
import { Random } from "./random.ts";
import { RedisServer } from "./redis/server.ts";
import { SCHEDULE_SEEDS, SUSPENSION_SEEDS, TWO_HOPS_EVERY, VOLUME_SEEDS } from "./search.ts";

/** What the program in an image does. Times are from its start, but for `shutdownMs`. */
export interface App {
  /** `Infinity` never gets ready. */
  bootMs: number;
  /** From a stop signal to its exit. `Infinity` ignores the signal. */
  shutdownMs: number;
  exit?: { afterMs: number; code: number };
  hangsAfterMs?: number;
  /** It passes its checks, and answers requests with 500. */
  answersBadly?: boolean;
  prints?: string[];
}

export interface Image {
  pinned: string;
  app: App;
  pullMs: number;
  /** The registry knows it, and cannot deliver it. */
  isTorn?: boolean;
}

/** How likely each small mishap is, per call or message. */
export interface Noise {
  lostJob: number;
  doubledJob: number;
  lostMessage: number;
  failedCall: number;
  slowCall: number;
}

export const silence: Noise = { lostJob: 0, doubledJob: 0, lostMessage: 0, failedCall: 0, slowCall: 0 };

export type ContainerAction = "start" | "signal" | "kill" | "remove" | "name" | "pause";

export interface DocumentWrite {
  collection: string;
  id: string;
  text: string | undefined;
}

/** Told of all that happens, as it happens. */
export interface Observer {
  created(container: Container): void;
  /** Just before an engine does it. */
  acting(action: ContainerAction, container: Container): void;
  committed(writes: DocumentWrite[]): void;
  /** A host's rules for calls now lead to these tasks. */
  ruled(machine: Machine, tasks: string[]): void;
  /** Just before a task writes to a volume. */
  writing(container: Container, folder: Folder): void;
  /** Just before a volume is removed, or a copier writes over it. */
  erasing(machine: Machine, folder: Folder): void;
  /** Just before a volume's folder is exchanged for another. */
  replacing(machine: Machine, folder: Folder): void;
}

/** Everything outside Baton's own code. */
export class World {
  readonly clock = new Clock();
  readonly random: Random;
  readonly redis: RedisServer;
  readonly machines: Machine[] = [];
  /** By reference. */
  readonly registry = new Map<string, Image>();
  readonly overlays = new Map<string, Network>();
  /** By path, for all hosts. */
  readonly files = new Map<string, string>();
  /** Its stack's first service calls the second.  */
  readonly hasTwoHops: boolean;
  readonly hasSuspensions: boolean;
  readonly hasSchedule: boolean;
  readonly hasVolumeOperations: boolean;
  /** What copiers have read: for each pass, the content of each volume. */
  readonly shipped: (Content | undefined)[][] = [];
  /** By service, the one that it calls while it answers a request. */
  readonly callees = new Map<string, string>();
  readonly trace: { at: number; text: string }[] = [];
  noise = silence;
  observer: Observer | undefined;
  /** The process whose request is taking effect. */
  actor: Process | undefined;
  /** Lets a fault strike between a request's effect and its answer. */
  beforeAnswer: ((caller: Process) => void) | undefined;
  /** Lets a fault keep the removal of a volume on its way, as a frozen process would. */
  delaysRemoval: ((volume: string, arrive: () => unknown) => boolean) | undefined;
  /** The first broken rule ends the history. */
  violation: { rule: string; message: string } | undefined;

  constructor(seed: number) {
    this.random = new Random(seed);
    this.hasTwoHops = seed % TWO_HOPS_EVERY === 0;
    this.hasSuspensions = seed >= SUSPENSION_SEEDS.first && seed <= SUSPENSION_SEEDS.last;
    this.hasSchedule = seed >= SCHEDULE_SEEDS.first && seed <= SCHEDULE_SEEDS.last;
    this.hasVolumeOperations = seed >= VOLUME_SEEDS.first && seed <= VOLUME_SEEDS.last;
    this.redis = new RedisServer(this);
  }

  note(text: string): void {
    if (!this.violation) this.trace.push({ at: this.clock.now, text });
  }

  fail(rule: string, message: string): void {
    this.violation ??= { rule, message };
  }

  /** Usually up to `ms`. */
  latency(ms: number): number {
    const { random, noise } = this;
    return random.chance(noise.slowCall) ? random.span(20, 2000) : (0.2 + 0.8 * random.fraction()) * ms;
  }

  containers(): Container[] {
    return this.machines.flatMap(({ containers }) => containers);
  }
}

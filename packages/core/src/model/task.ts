import type { Unblock } from "./calls.ts";
import type { Ingress } from "./ingress.ts";
import type { KeptLog } from "./logs.ts";
import type { SocketAddress } from "./routes.ts";
import type { Template } from "./template.ts";
import type { Run } from "./run.ts";

/** In order. A task may skip states but never goes back. */
export const taskStates = [
  "pending",
  "prepared",
  /** The start was decided, so the container may be running. */
  "starting",
  "running",
  "healthy",
  "ready",
  "draining",
  /** The signal was decided, so the container may have got it. */
  "stopping",
  "removed",
] as const;
export type TaskState = (typeof taskStates)[number];

export const hasReached = (task: Task, state: TaskState): boolean =>
  taskStates.indexOf(task.state) >= taskStates.indexOf(state);

export const isReady = (task: Task): boolean => task.state === "ready" && task.desired === "running" && !task.ending;

/** Its container exists, and waits for its turn or for a request. `docker container prune` may remove it meanwhile. */
export const isPreparedOnly = (task: Task): boolean =>
  task.state === "prepared" && task.desired === "prepared" && !task.ending;

/** Why a task ended without being stopped. `interrupted` means that Docker or the host ended it, not the app. */
export interface Termination {
  kind: "exited" | "unhealthy" | "failed" | "interrupted";
  message: string;
  at: number;
  exitCode?: number;
  /** If a restart of Docker ended it: when Docker started again, by the engine's clock. */
  engineRestartedAt?: number;
}

/** Where one container port can be reached. */
export interface Endpoint {
  direct?: SocketAddress;
  published?: SocketAddress;
}

export interface CpuSample {
  at: number;
  /** CPU time since the container started. */
  usedMs: number;
}

/** How others reach a task, decided when it is placed. */
export interface Connectivity {
  /** The node's address, on which its routed ports are published. */
  publishOn?: string;
  /** Whether it gets its service's DNS names only once it is ready, and loses them when it drains. */
  movesNames: boolean;
}

/** What a task is made from. Only `ingress` can change, since that needs no restart. */
export interface Version {
  release: number;
  /** A digest of the template. Tasks of one revision have identical containers. */
  revision: string;
  template: Template;
  job: boolean;
  ingress: Ingress;
}

/** The times that a slot's task ended by itself and was replaced, since its version was rolled out. */
export interface Restarts {
  count: number;
  lastAt: number;
  /** How the last task ended: "exited with code 1". */
  lastCause: string;
}

/** Where the planner put a task when it created it. */
export interface Assignment {
  id: string;
  stack: string;
  /** The full name: `shop_web`. */
  service: string;
  /** A number from 1, `canary-1` and so on, or in global mode a node's id. */
  slot: string;
  /** Set if a change of mode has moved it to another slot, where it is to be replaced. */
  createdInSlot?: string;
  node: string;
  wiring: Connectivity;
  /** How long it must stay ready to count as a success. */
  monitorMs: number;
  createdAt: number;
  /** Addresses taken over from the slot's last task, by network. */
  inherited?: Record<string, string>;
  /** Set if it is a run, and so fills no slot. */
  run?: Run;
  /** Its slot's restarts, up to and including the one that created it. */
  restarts?: Restarts;
}

/** What the planner wants of a task now. */
export interface Intent {
  /** It only moves forward, in this order. */
  desired: "prepared" | "running" | "stopped";
  /** A restart's back-off: the task is not prepared before then. */
  notBefore?: number;
  /** Set with `desired: "stopped"`. */
  stop?: { reason: string; at: number; drainTimeoutMs: number };
  /** It should be taken out of the routes and paused. Its state stays `ready`. */
  asleep?: boolean;
  /** Its node was lost and its slot has another task. It is stopped if the node returns. */
  abandoned?: boolean;
  /** `baton restart` wants it replaced. */
  restarting?: boolean;
  /** Created ahead for a target that its service does not have yet: see planner/standby.ts. */
  standby?: { reusable: boolean };
}

/** What the worker's steps record of a task's container. */
export interface ContainerFacts {
  /** Fixed addresses by network, stored before the container is created. */
  addresses?: Record<string, string>;
  containerId?: string;
  /** The addresses that the running container has, by network, also those that the engine chose. */
  attached?: Record<string, string>;
  /** The bridges on which a VIP has the service's names, so that this container does not. */
  vipBridges?: string[];
  /** Volumes made for paths that the file or the image left unnamed. */
  anonymousVolumes?: string[];
  /** By container port. */
  endpoints?: Record<string, Endpoint>;
  startedAt?: number;
  /** The start on the engine's clock. It changes only if something runs the container a second time. */
  engineStartedAt?: number;
  /** Set before the container is paused, so the container may be paused. */
  frozen?: boolean;
  /** For a service that scales by CPU: readings over its window, oldest first. */
  cpu?: CpuSample[];
  /** How much of a job's output has been copied to the stack's events. */
  outputCursor?: string;
  /** For a run: when it was last seen running while a scheduled time waited for it. */
  seenRunningAt?: number;
  postStart?: HookProgress;
  preStop?: HookProgress;
}

export interface HookProgress {
  /** How many of the hooks are over. */
  done: number;
  /** The engine's id for the next one. It is stored before that starts, so that it runs once. */
  exec?: string;
  since: number;
}

/** What the steps record of its checks. */
export interface Health {
  /** How long its health check lets it take to get ready. */
  startAllowanceMs?: number;
  /** For a pausable task, whose health check Baton runs: the interval that its file or image declares. */
  checkIntervalMs?: number;
  /** The last readiness probe that failed, and how many did in a row. */
  probe?: { failures: number; output: string };
  readyAt?: number;
  /** Read it through `hasPassedMonitor`. */
  proven?: boolean;
}

/** What the steps record of its end. */
export interface Shutdown {
  /** Set if it terminated without being asked to. */
  ending?: Termination;
  drain?: {
    since: number;
    /** The first version of the route table that no longer has this task. */
    tableVersion: number;
    /** Set once its DNS names are removed: until when a caller that resolved one may still connect. */
    callersDoneAt?: number;
    streamsOnlySince?: number;
    waitingFor?: string;
    unblock?: Unblock;
  };
  signalledAt?: number;
  /** For a run: from its start to its exit on the engine's clock, so that an outage of Baton's does not count. */
  ranMs?: number;
  exitCode?: number;
  removedAt?: number;
  lastLogs?: string[];
  keptLog?: KeptLog;
}

/** Marks that matter only after Redis has lost writes. The code in `recovery/` sets and reads them. */
export interface RecoveryMarks {
  /** Rebuilt from a container's labels, so its template lacks the environment. */
  adopted?: boolean;
  /** Its record may be out of date. Its service waits until the `adopt` step has compared it with the container. */
  unexamined?: boolean;
  /** It was created after the last write that the store kept, and so after its slot's pin. */
  newerThanPin?: boolean;
  /** Writes were lost during its life, so an edge may route to it whatever its state says. */
  outlivedLoss?: boolean;
  /** Its service is on hold, and its container no longer exists. Only `ps` reads this. */
  missing?: boolean;
}

/** One container's life in a slot. It is stored as one flat record. */
export type Task = Version &
  Assignment &
  Intent & { state: TaskState } & ContainerFacts &
  Health &
  Shutdown &
  RecoveryMarks;

/** It passed a check after it had been ready for `monitorMs`. */
export const hasPassedMonitor = (task: Task): boolean => task.proven === true;

export type RunTask = Task & { run: Run };
export const isRun = (task: Task): task is RunTask => task.run !== undefined;

/** The slot whose volumes and pin it uses. */
export const dataSlotOf = ({ slot, run }: Pick<Task, "slot" | "run">): string => run?.slot ?? slot;

export const canarySlot = (number: number): string => `canary-${number}`;
export const isCanarySlot = (slot: string): boolean => slot.startsWith("canary-");

export const containerName = (task: Pick<Task, "service" | "slot" | "createdInSlot" | "id">): string =>
  `${task.service}.${task.createdInSlot ?? task.slot}.${task.id}`;

/** The service's name within its stack: `web`. */
export const shortNameOf = ({ stack, service }: Pick<Task, "stack" | "service">): string =>
  service.slice(stack.length + 1);

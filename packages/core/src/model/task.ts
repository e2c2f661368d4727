import type { Ingress } from "./ingress.ts";
import type { SocketAddress } from "./routes.ts";
import type { Template } from "./template.ts";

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

/** Its container is made, and waits for its turn or for a request: perhaps long enough to be pruned. */
export const isStandingBy = (task: Task): boolean =>
  task.state === "prepared" && task.desired === "prepared" && !task.ending;

/** Why a task ended by itself. `interrupted` is the engine's or the host's doing, not the app's. */
export interface Ending {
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

/** How a task is wired, decided when it is placed. */
export interface Wiring {
  /** The node's address, on which its routed ports are published. */
  publishOn?: string;
  /** Whether its service's names are given once it is ready and taken when it drains. */
  movesNames: boolean;
}

/** Written by the planner alone. */
export interface TaskIntent {
  id: string;
  stack: string;
  /** The full name: `shop_web`. */
  service: string;
  /** A number from 1, `canary-1` and so on, or in global mode a node's id. */
  slot: string;
  node: string;
  release: number;
  revision: string;
  template: Template;
  job: boolean;
  wiring: Wiring;
  ingress: Ingress;
  monitorMs: number;
  createdAt: number;
  /** It only moves forward, in this order. */
  desired: "prepared" | "running" | "stopped";
  /** A restart's back-off. */
  notBefore?: number;
  /** Addresses taken over from the slot's last task, by network. */
  inherited?: Record<string, string>;
  /** Set with `desired: "stopped"`. */
  stop?: { reason: string; at: number; drainTimeoutMs: number };
  /** It should be out of the table and paused. It keeps its state meanwhile. */
  asleep?: boolean;
  /** Its node was lost and its slot has moved on. It is stopped if the node returns. */
  abandoned?: boolean;
  /** Rebuilt from a container's labels, so its template lacks the environment. */
  adopted?: boolean;
  /** The store may be wrong about it. Its service stands still until the `examine` step clears this. */
  unexamined?: boolean;
}

/** Written by the step handlers alone. */
export interface TaskProgress {
  state: TaskState;
  /** Fixed addresses by network, stored before the container is created. */
  addresses?: Record<string, string>;
  containerId?: string;
  /** Volumes made for paths that the file or the image left unnamed. */
  anonymousVolumes?: string[];
  endpoints?: Record<string, Endpoint>;
  startedAt?: number;
  /** The same on the engine's clock. It changes only if the container is run again. */
  engineStartedAt?: number;
  /** How long its health check lets it take to get ready. */
  startAllowanceMs?: number;
  /** The last readiness probe that failed, and how many did in a row. */
  probe?: { failures: number; output: string };
  readyAt?: number;
  /** It was seen well after its monitor period had passed. */
  proven?: boolean;
  /** The store lost writes during its life, so an edge may route to it whatever its state. */
  outlivedLoss?: boolean;
  /** Its service is on hold, and its container no longer exists. The survey sets this, for `ps` alone. */
  missing?: boolean;
  /** The pause was decided, so the container may be paused. */
  frozen?: boolean;
  /** For a pausable task, whose health check Baton runs: the interval that its file or image declares. */
  checkIntervalMs?: number;
  /** For a service that scales by CPU: readings over its window, oldest first. */
  cpu?: CpuSample[];
  ending?: Ending;
  drain?: {
    since: number;
    tableVersion: number;
    /** Set once its names are taken: until when those who had looked it up may still connect. */
    callersDoneAt?: number;
    streamsOnlySince?: number;
    waitingFor?: string;
  };
  signalledAt?: number;
  exitCode?: number;
  removedAt?: number;
  lastLogs?: string[];
  /** How far a job's output has been passed on. */
  outputCursor?: string;
}

/** What a task is made from. */
export type Version = Pick<TaskIntent, "release" | "revision" | "template" | "job" | "ingress">;

export const canarySlot = (number: number): string => `canary-${number}`;
export const isCanarySlot = (slot: string): boolean => slot.startsWith("canary-");

export type Task = TaskIntent & TaskProgress;

export type Step =
  | "prepare"
  | "start"
  | "await-healthy"
  | "register-in-lb"
  | "watch"
  | "drain"
  | "stop-after-exit"
  | "sleep"
  | "examine";

/** The step that moves or looks after a task, if it is not waiting for the planner. */
export function nextStep(task: Task): Step | undefined {
  if (task.state === "removed") return undefined;
  if (task.unexamined) return "examine";
  if (task.desired === "stopped") {
    const mayBeRouted = hasReached(task, task.outlivedLoss ? "starting" : "healthy");
    return mayBeRouted && !hasReached(task, "stopping") ? "drain" : "stop-after-exit";
  }
  if (task.ending) return undefined;
  if (task.state === "pending") return "prepare";
  if (task.desired === "prepared") return undefined;
  if (!hasReached(task, "running")) return "start";
  if (task.state === "running") return "await-healthy";
  if (task.state === "healthy") return "register-in-lb";
  return task.asleep ? "sleep" : "watch";
}

export const containerName = (task: Pick<Task, "service" | "slot" | "id">): string =>
  `${task.service}.${task.slot}.${task.id}`;

/** The service's name within its stack: `web`. */
export const shortNameOf = ({ stack, service }: Pick<Task, "stack" | "service">): string =>
  service.slice(stack.length + 1);

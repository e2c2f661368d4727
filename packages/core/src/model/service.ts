import type { Reason } from "../reasons.ts";
import { activeCauses, type SuspensionCause } from "./suspension.ts";
import type { Tally } from "./routes.ts";
import type { Restarts, Version } from "./task.ts";
import type { Constraint, ServiceSpec, UpdateConfig } from "./spec.ts";
import type { RunHistory, ScheduleProgress } from "./run.ts";

/** What a service should become. The stack's planner sets it. */
export interface ServiceTarget {
  /** Rises with each new rollout. */
  serial: number;
  kind: "update" | "rollback" | "scale";
  release: number;
  spec: ServiceSpec;
  /** A digest of the template: tasks with another one are outdated. */
  revision: string;
  replicas: number;
  /** The file's `update_config` or `rollback_config`, with the order that is possible. */
  config: UpdateConfig;
  /** Whether another service shares a network with it, and so could ask for its name. */
  hasPeers: boolean;
  /** Its names resolve to a VIP. */
  hasVip?: boolean;
  /** Another service seems to call it as `tasks.NAME`. */
  hasDirectCallers?: boolean;
  /** The other services that bridge networks tie to one node with it, and what they all ask of that node. */
  group?: { services: string[]; constraints: Constraint[]; nodes?: string[]; platforms?: string[] };
  /** The version that last rolled out, if it is another. Slots added during a canary or a pause get it. */
  stable?: Version;
  /** The last canary step that the user has passed, from 0. One past the end skips them all. */
  promotedThrough?: number;
  /** The same file was deployed again while the service crashed in a loop. */
  repeated?: boolean;
  /** Replace no further task. */
  paused?: boolean;
  /** Marks an automatic rollback, which runs no job again. */
  skipJobs?: boolean;
  /** It has no tasks, since a service of another name has its data. A rollback may give that back. */
  handedOver?: boolean;
  /** The services that had its data, by full name. It starts no task until theirs are gone. */
  takesOverFrom?: string[];
  removing?: boolean;
}

export interface CanaryProgress {
  revision: string;
  /** From 0. */
  step: number;
  /** The share of traffic in force: the last step's, until this one's tasks are ready. */
  percent: number;
  /** When this step's share took effect. */
  since?: number;
  /** The old version's tally in the step before. */
  baseline?: Tally;
  passed?: boolean;
}

export interface ReplicaDecision {
  /** At least 1: a sleeping service keeps its slot. */
  replicas: number;
  /** After a burst, nothing shrinks until then. */
  panicUntil?: number;
  /** Since when fewer replicas would have done, and the most that were needed in that time. */
  surplus?: { since: number; needed: number };
}

export interface Scaling extends ReplicaDecision {
  asleep?: boolean;
  /** It was asleep, and no task has been ready since. */
  waking?: boolean;
  wakeFailure?: string;
  /** The last revision that passed `monitor`. A deploy that keeps it does not wake the service. */
  proven?: string;
}

export interface Rollout {
  /** The target that this belongs to. */
  serial: number;
  state: "rolling" | "complete" | "failed";
  startedAt: number;
  /** Why it failed. */
  failure?: string;
  failedSlots: string[];
  /** Written only by an earlier Baton. It means that `Service.dataVersion` is the target's version. */
  wroteData?: boolean;
  canary?: CanaryProgress;
  /** Since when an edge has been unable to open one of its ports. */
  unboundSince?: number;
  /** The highest score that its slots have reached, and when. `progress_deadline` counts from then. */
  progress: { mark: number; at: number };
}

/** Its canary has begun, and has neither passed nor failed. */
export const isOnTrial = (rollout: Rollout | undefined): boolean =>
  rollout?.state === "rolling" && rollout.canary !== undefined && !rollout.canary.passed;

/** Tasks of one revision that crashed one after another, each soon after it started. */
export interface CrashLoop {
  revision: string;
  crashes: number;
  /** The longest that one of them was ready. */
  uptimeMs: number;
  /** How the last one ended. */
  cause?: string;
}

export interface Slot {
  /** When its tasks failed lately, for the back-off. */
  failures: number[];
  /** When it used up restarts of its `max_attempts`. */
  attempts?: number[];
  /** When a restart of the engine last ended its task. */
  interruptedAt?: number;
  /** Which engine that was, and when it started again, by its own clock. */
  engineRestart?: { node: string; startedAt: number };
  crashLoop?: CrashLoop;
  /** For its next task of that revision. */
  restarts?: Restarts & { revision: string };
  /** The last of those has not started its container yet. */
  awaitsRestart?: boolean;
  /** The slot needs no task until this revision is replaced. */
  finished?: { revision: string; outcome: "completed" | "given-up"; message: string };
  /** The last revisions that ran to their end here, which shows them to be jobs. */
  completed?: string[];
  /** The node that could not run its last task. */
  failedOn?: string;
  /** Its ready task was taken down, and the replacement is not over. */
  replacing?: boolean;
  /** It still counts against the budget until then: `update_config.delay`. */
  busyUntil?: number;
  /** Its service was suspended in the last pass. */
  suspended?: boolean;
  /** When that ended. It is cleared once the slot has a ready task again. */
  resumedAt?: number;
}

/** The stack's planner tells a service to have no running task. Its slots, pins and count stay. */
export interface Suspension {
  cause: SuspensionCause;
  /** Until this is set the service only prepares, and its tasks go on serving. */
  active?: boolean;
  /** The target that it will get afterwards, whose containers it creates ahead. */
  upcoming?: Omit<ServiceTarget, "serial">;
  /** After `stop`: a later release starts the service when it reaches it. */
  isSuperseded?: boolean;
}

/** What a service that has a suspension has observed. */
export interface SuspensionStatus {
  /**
   * A suspension is active, and every task has exited, except those that `obstacle` is about. After `stop`, the
   * containers that never started are gone too.
   */
  stopped: boolean;
  /** It is for a suspension that holds requests, which leaves jobs running. So it says nothing of a `stop`. */
  isHolding?: true;
  /** A task that may be running and that Baton cannot stop: a job, or one on a lost node. */
  obstacle?: Reason;
  /** The upcoming revision, once all of its containers that can be created ahead exist. */
  prepared?: string;
  /** Why one of those could not be created. */
  failure?: string;
}

/** The last `baton restart` or `baton start` of a service. The stack's planner writes it up to `due`. */
export interface Restart {
  kind: "restart" | "start";
  /** A `queued` one waits for those of its dependencies that were asked for with it. */
  state: "queued" | "due" | "rolling" | "complete" | "failed";
  /** When it was asked for. */
  at: number;
  /** New tasks go to the nodes that have the fewest, also under stop-first. */
  spread?: boolean;
  progressAt?: number;
  failure?: string;
}

export const isRestarting = (
  restart: Restart | undefined,
): restart is Restart & { state: "queued" | "due" | "rolling" } =>
  restart !== undefined && restart.state !== "complete" && restart.state !== "failed";

export interface ServiceStatus {
  /** The target that this was worked out for. */
  serial: number;
  wanted: number;
  /** Slots with a ready task, of any revision. */
  ready: number;
  completed: number;
  /** Slots whose task of the target's revision has started, or is ready or completed. */
  started: number;
  upToDate: number;
  /** Every slot is up to date and nothing old is left. */
  settled: boolean;
  asleep?: boolean;
  /** Ready tasks of other revisions than the target's. */
  outdated?: { release: number; image: string; tasks: number }[];
  /** Summed over the present tasks. */
  restarts?: Restarts;
  /** The share that edges give a canary. It differs from the step's while one side has no ready task. */
  canaryPercent?: number;
  /** A job that still runs after its release has ended. */
  unfinishedJob?: { release: number; startedAt: number };
  /** Its last pass started and stopped nothing, since it must first learn what runs. */
  adopting?: boolean;
  /** Set while the service has a suspension. */
  suspension?: SuspensionStatus;
  /** For an exclusive one-shot: a task may be running, or else one is prepared and waits for its turn. */
  exclusive?: "waiting" | "running";
  /** What it waits for, or what is wrong. */
  causes?: Reason[];
  /** The same as sentences, which is all that an earlier Baton stores or reads. */
  reasons: string[];
}

/** Every slot has a ready or completed task, of whatever revision: all that is asked of a paused service. */
export const isFilled = (status: Pick<ServiceStatus, "wanted" | "ready" | "completed">): boolean =>
  status.ready + status.completed >= status.wanted;

export interface Service {
  /** The full name: `shop_web`. */
  name: string;
  stack: string;
  /** The store's generation at its last deploy. In any other, it is on hold: see recovery/marks.ts. */
  generation: string;
  target: ServiceTarget;
  /** The stack's planner writes the next three. They outlast a change of target. */
  suspensions?: Suspension[];
  /** For an exclusive one-shot: the short names of the services that are suspended for it, and have no running task. */
  turn?: string[];
  /** For an exclusive one-shot: those services are draining and stopping, which their own timeouts bound. */
  awaitsDrains?: boolean;
  restart?: Restart;
  /** The API writes this. With the scope `stack`, the services that a deploy adds get it too. */
  maintenance?: { since: number; scope: "stack" | "service" };
  /** The service's planner writes the rest. The stack's planner corrects it after a restore, and sets `dataVersion` too. */
  rollout?: Rollout;
  /** The generation in which its tasks were last compared with what the engines have. */
  resumedIn?: string;
  slots: Record<string, Slot>;
  scaling?: Scaling;
  schedule?: ScheduleProgress;
  runHistory?: RunHistory;
  status?: ServiceStatus;
  /** Restarts of any version in any slot. It never falls. */
  restartsTotal?: number;
  /** The newest version that was ready with data that it can write to. A release that succeeds also moves it on. */
  dataVersion?: Version;
}

/** Whether the service has acted on its `stop`, and has no container left but those on lost nodes. */
export function hasFinishedStop(service: Service): boolean {
  const { stopped = false, isHolding } = service.status?.suspension ?? {};
  return stopped && !isHolding && activeCauses(service).some(({ kind }) => kind === "stop");
}

/** An exclusive one-shot has its turn, or only drains are left before it. */
export const isTurnNear = ({ turn, awaitsDrains }: Service): boolean => turn !== undefined || awaitsDrains === true;

export const upcomingOf = ({ suspensions = [] }: Service): Suspension["upcoming"] =>
  suspensions.find(({ upcoming }) => upcoming)?.upcoming;

/** An automatic rollback aims at another version than the one that the data has seen. */
export const goesBackOnData = ({ target, dataVersion }: Pick<Service, "target" | "dataVersion">): boolean =>
  target.skipJobs === true && !target.removing && dataVersion !== undefined && dataVersion.revision !== target.revision;

/** The rollout of the service's present target, once its planner has begun it. */
export const rolloutOf = ({ target, rollout }: Service): Rollout | undefined =>
  rollout?.serial === target.serial ? rollout : undefined;

/** What a service's tasks take up on one node. */
export interface NodeClaim {
  tasks: number;
  nanoCpus: number;
  memoryBytes: number;
  hostPorts: string[];
  /** Their fixed addresses, on any network. */
  addresses: string[];
}

/** What other services' placement needs to know of a service. */
export interface Claims {
  service: string;
  nodes: Record<string, NodeClaim>;
  /** Only its tasks show this, since its image may declare them. */
  hasAnonymousVolumes?: true;
}

/** Ties a slot to the node that has its data. It outlives tasks and `rm`. */
export interface Pin {
  service: string;
  slot: string;
  node: string;
  /** The volumes and host paths that are the reason. */
  data: string[];
  /** No task has started there yet, so the pin goes if its task does. */
  tentative?: boolean;
}

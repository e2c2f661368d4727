import type { Node } from "../model/node.ts";
import type { LiveEdge } from "../model/routes.ts";
import type { Claims, Pin, Restart, Rollout, Scaling, Service, ServiceTarget, Slot } from "../model/service.ts";
import type { ServiceSpec, UpdateConfig } from "../model/spec.ts";
import { activeCauses, type SuspensionCause } from "../model/suspension.ts";
import { hasReached, isReady, isRun, type RunTask, type Task, type Version } from "../model/task.ts";
import type { Reason } from "../reasons.ts";
import { possibleConfig } from "../placement/start-first.ts";
import type { RunHistory, RunRecord, ScheduleProgress } from "../model/run.ts";

/** A service that another depends on. */
export interface Prerequisite {
  service: Service;
  tasks: Task[];
  condition: "started" | "healthy";
}

export interface ServiceInput {
  now: number;
  /** The store's present generation: see recovery/marks.ts. */
  generation: string;
  /** New for each pass: task ids derive from it. */
  nonce: string;
  service: Service;
  tasks: Task[];
  nodes: Node[];
  /** What all other services take up on each node. */
  claims: Claims[];
  /** Those of all services. */
  pins: Pin[];
  edges: LiveEdge[];
  /** What it depends on. Needed only while it recovers from an interruption or a suspension, or a run is due. */
  prerequisites?: Prerequisite[];
}

/** A pass for code that only looks at it. Asking to be run again changes no decision, so that is allowed. */
export type PassView = Readonly<Omit<Pass, "add" | "forget" | "stop" | "fail" | "explain" | "announce">>;

/** The working copy of one service during one run of the planner. Nothing in `input` is modified. */
export class Pass {
  readonly input: ServiceInput;
  readonly now: number;
  readonly target: ServiceTarget;
  readonly spec: ServiceSpec;
  readonly rollout: Rollout;
  readonly restart: Restart | undefined;
  /** The slots that should have a task. */
  readonly slots: Map<string, Slot>;
  /** By slot, oldest first, also for slots that are no longer wanted. */
  readonly tasksBySlot = new Map<string, Task[]>();
  /** This service's, by slot. */
  readonly pins: Map<string, Pin>;
  readonly archived: Task[] = [];
  readonly reasons: Reason[] = [];
  readonly announcements: string[] = [];
  /** Why it must have no running task. Of several causes, `stop` comes first. */
  readonly suspension: SuspensionCause | undefined;
  /** The tasks that were created ahead for its next target. They are not among `tasks`. */
  standbys: Task[] = [];
  /** Whether a prepared task would start but for `x-baton.exclusive`. */
  awaitsTurn = false;
  /** Oldest first. They are not among `tasks`. */
  runs: RunTask[] = [];
  runHistory: RunHistory | undefined;
  schedule: ScheduleProgress | undefined;
  /** Those that the webhook should be told of. */
  readonly failedRuns: RunRecord[] = [];
  /** Set for an autoscaled service. */
  scaling: Scaling | undefined;
  dataVersion: Version | undefined;
  restartsTotal: number | undefined;
  wakeAt: number | undefined;
  /** Whether a placement counted on other services' claims and pins staying as they are. */
  reliesOnOthers = false;
  readonly #nodes: Map<string, Node>;

  constructor(input: ServiceInput) {
    const { service, now } = input;
    this.input = input;
    this.now = now;
    this.target = service.target;
    this.spec = service.target.spec;
    this.dataVersion = service.dataVersion;
    this.restart = service.restart && { ...service.restart };
    this.runHistory = service.runHistory;
    this.schedule = service.schedule && { ...service.schedule };
    this.restartsTotal = service.restartsTotal;
    this.slots = new Map(Object.entries(service.slots).map(([name, slot]) => [name, { ...slot }]));
    this.pins = new Map(input.pins.filter((pin) => pin.service === service.name).map((pin) => [pin.slot, pin]));
    this.#nodes = new Map(input.nodes.map((node) => [node.id, node]));
    for (const task of input.tasks.toSorted((a, b) => a.createdAt - b.createdAt)) {
      if (task.standby) this.standbys.push({ ...task });
      else this.add({ ...task });
    }
    const causes = this.target.removing ? [] : activeCauses(service);
    this.suspension = causes.find(({ kind }) => kind === "stop") ?? causes[0];
    const { serial } = this.target;
    this.rollout =
      service.rollout?.serial === serial
        ? { ...service.rollout }
        : {
            serial,
            state: "rolling",
            startedAt: now,
            failedSlots: [],
            progress: { mark: 0, at: now },
          };
  }

  get tasks(): Task[] {
    return [...this.tasksBySlot.values()].flat();
  }

  get tasksAndRuns(): Task[] {
    return [...this.tasks, ...this.runs];
  }

  /**
   * Whether tasks of an older revision are left alone: the rollout failed or is paused, or its canary is being judged.
   */
  get halted(): boolean {
    const { paused, kind, config } = this.target;
    if (this.rollout.canary && !this.rollout.canary.passed) return true;
    return (
      paused === true || (this.rollout.state === "failed" && kind !== "scale" && config.failureAction !== "continue")
    );
  }

  /** Asleep with `sleep: stop`, so no container runs. */
  get sleepsStopped(): boolean {
    return this.scaling?.asleep === true && this.spec.autoscale?.sleep === "stop";
  }

  get isRollingBack(): boolean {
    return this.target.kind === "rollback" && this.rollout.state === "rolling";
  }

  /** `rollback_config` holds while the rollback runs. A drain or a restart after it goes by `update_config` again. */
  get config(): UpdateConfig {
    return this.isRollingBack ? this.target.config : possibleConfig(this.spec, this.spec.update);
  }

  get startsFirst(): boolean {
    return this.config.order === "start-first";
  }

  tasksIn(slot: string): Task[] {
    return this.tasksBySlot.get(slot) ?? [];
  }

  /** The slot's tasks that have not been told to stop. */
  wantedIn(slot: string): Task[] {
    return this.tasksIn(slot).filter((task) => task.desired !== "stopped");
  }

  node(id: string): Node | undefined {
    return this.#nodes.get(id);
  }

  isOnLostNode(task: Task): boolean {
    return this.node(task.node)?.state === "lost";
  }

  /** Ready, and on a node that answers. */
  isServing(task: Task): boolean {
    return isReady(task) && this.node(task.node)?.state === "ready";
  }

  /** A task counts as running unless it is known not to be, or was abandoned on a lost node. */
  mayBeRunning(task: Task): boolean {
    return (task.desired === "running" || hasReached(task, "starting")) && !(task.abandoned && this.isOnLostNode(task));
  }

  add(task: Task): void {
    if (isRun(task)) this.runs = [...this.runs, task];
    else this.tasksBySlot.set(task.slot, [...this.tasksIn(task.slot), task]);
  }

  forget(task: Task): void {
    this.runs = this.runs.filter((other) => other !== task);
    const others = this.tasksIn(task.slot).filter((other) => other !== task);
    if (others.length > 0) this.tasksBySlot.set(task.slot, others);
    else this.tasksBySlot.delete(task.slot);
  }

  /** The one place that decides a stop. */
  stop(task: Task, reason: string): void {
    if (task.desired === "stopped") return;
    task.desired = "stopped";
    task.stop = { reason, at: this.now, drainTimeoutMs: this.spec.drainTimeoutMs };
  }

  fail(failure: string): void {
    if (this.rollout.state === "rolling") Object.assign(this.rollout, { state: "failed", failure });
  }

  /** How users know a slot: by its number, or in global mode by its node. */
  nameOf(slot: string): string {
    const node = this.node(slot);
    return node ? `the task on ${node.name}` : `slot ${slot}`;
  }

  explain(reason: Reason, slot?: string): void {
    this.reasons.push(slot === undefined ? reason : { ...reason, subject: this.nameOf(slot) });
  }

  /** Adds a line to the stack's events. */
  announce(message: string): void {
    this.announcements.push(message);
  }

  /** Asks for another pass no later than this. */
  wakeBy(time: number): void {
    this.wakeAt = Math.min(this.wakeAt ?? time, time);
  }

  /** If the deadline is still ahead, this asks for a pass at that time. */
  hasPassed(deadline: number): boolean {
    if (this.now < deadline) this.wakeBy(deadline);
    return this.now >= deadline;
  }
}

export const isOutdated = (pass: PassView, task: Task): boolean =>
  task.revision !== pass.target.revision || task.createdInSlot !== undefined;

import {
  containerName,
  describeTask,
  hasResumed,
  needsAdoption,
  type Node,
  type Service,
  type StackEvent,
  type Task,
  type TaskState,
  type Termination,
} from "@baton/core";
import { type ContainerDetails, type Engine, EngineError } from "@baton/engine";
import { eventsOf, type WorkItem, type Store, tasksOf, type Transaction, VaultError, type Version } from "@baton/store";
import type { NodeContext } from "../context.ts";

/** The task has changed since this step read it, so the step must do nothing more. */
export class StaleTaskError extends Error {}

/** Changes that the planner acts on, so it is woken at once. */
const urgentStates = new Set<TaskState>(["prepared", "ready", "removed"]);
const urgentFields = ["ending", "proven", "unexamined", "seenRunningAt"] as const;
/** Changes that it only reports or computes a deadline from, so they can wait for the sweep. */
const reportedFields = ["startedAt", "probe", "signalledAt", "drain", "attached"] as const;
const statesInEvents = new Set<TaskState>(["running", "ready", "draining", "removed"]);

/** One task, as the steps of one work item see and change it. */
export class TaskRun {
  readonly context: NodeContext;
  readonly store: Store;
  readonly engine: Engine;
  readonly node: Node;
  readonly service: Service;
  task: Task;
  /** The stored version of `task`, if known. It saves the next write from reading the task again. */
  #version: Version | undefined;

  constructor(context: NodeContext, node: Node, service: Service, task: Task, version: Version) {
    this.context = context;
    this.store = context.store;
    this.engine = context.engine;
    this.node = node;
    this.service = service;
    this.task = task;
    this.#version = version;
  }

  now(): number {
    return this.store.now();
  }

  /** Until an id is stored, the name finds what an earlier try has made. */
  get container(): string {
    return this.task.containerId ?? containerName(this.task);
  }

  inspect(): Promise<ContainerDetails | undefined> {
    return this.engine.inspectContainer(this.container);
  }

  /** Stores progress, provided that the task is still where this step found it. */
  async record(
    progress: Partial<Task> | ((transaction: Transaction, task: Task) => Promise<Partial<Task>>),
  ): Promise<void> {
    const { id, service, state, desired, asleep } = this.task;
    const { transaction: committed, after } = await this.store.documents.transact(async (transaction) => {
      const before = await this.#read(transaction);
      const isInPlace =
        before?.state === state &&
        before.desired === desired &&
        needsAdoption(before) === needsAdoption(this.task) &&
        before.asleep === asleep;
      if (!isInPlace || !hasResumed(this.service, this.store.connection.generation)) throw new StaleTaskError();
      const changes = typeof progress === "function" ? await progress(transaction, before) : progress;
      const after = { ...before, ...changes };
      transaction.put(tasksOf(service), id, after);
      this.#notify(transaction, changes, after.state !== before.state, after);
      return { transaction, after };
    });
    this.task = after;
    this.#version = committed.written;
  }

  #read(transaction: Transaction): Promise<Task | undefined> | Task {
    const [{ service, id }, version] = [this.task, this.#version];
    if (!version) return transaction.get(tasksOf(service), id);
    this.#version = undefined;
    transaction.dependOn(tasksOf(service), version, id);
    return this.task;
  }

  #notify(transaction: Transaction, changes: Partial<Task>, hasMoved: boolean, after: Task): void {
    const planner: WorkItem = { kind: "service", service: after.service };
    const has = (field: keyof Task): boolean => field in changes;
    // Other services may be waiting for this one's first start.
    const isFirstStart = after.state === "running" && !this.service.status?.ready;
    if (
      (hasMoved && (urgentStates.has(after.state) || isFirstStart)) ||
      urgentFields.some(has) ||
      changes.drain?.unblock
    )
      transaction.wake(planner, "update");
    else if (reportedFields.some(has)) transaction.wakeLater(planner);
    if (
      changes.ending ||
      changes.signalledAt ||
      (hasMoved && statesInEvents.has(after.state) && isWorthAnEvent(after))
    ) {
      transaction.append(eventsOf(after.stack), this.event("task", describeTask(after)));
    }
  }

  event(kind: StackEvent["kind"], message: string): StackEvent {
    const { service, slot, id } = this.task;
    return { at: this.now(), kind, message, service, slot, task: id };
  }

  terminate(ending: Omit<Termination, "at">, progress: Partial<Task> = {}): Promise<void> {
    return this.record({ ...progress, ending: { ...ending, at: this.now() } });
  }

  /** A refusal ends the task. Anything else is thrown on, and the step is tried again. */
  async failIfRefused(error: unknown, what: string): Promise<undefined> {
    if (!(error instanceof VaultError || (error instanceof EngineError && error.kind === "refused"))) throw error;
    await this.terminate({ kind: "failed", message: `${what} on ${this.node.name}: ${error.message}` });
    return undefined;
  }
}

/** A termination has its own event, and a container that never ran needs none. */
const isWorthAnEvent = ({ ending, startedAt }: Task): boolean => !ending && startedAt !== undefined;

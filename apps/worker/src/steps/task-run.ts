import {
  containerName,
  describeTask,
  type Ending,
  nextStep,
  type Node,
  type Service,
  type StackEvent,
  type Task,
  type TaskState,
} from "@baton/core";
import { type ContainerDetails, type Engine, EngineError } from "@baton/engine";
import { eventsOf, type Store, taskJob, tasksOf, type Transaction, VaultError } from "@baton/store";
import type { NodeContext } from "../context.ts";

/** The task has moved on since this step read it, so the step must do nothing more. */
export class OvertakenError extends Error {}

/** States that the planner acts on. The others lie within one step's work. */
const plannerStates = new Set<TaskState>(["prepared", "running", "ready", "removed"]);
const toldStates = new Set<TaskState>(["running", "ready", "draining", "removed"]);
const plannerFields = ["ending", "proven", "unexamined", "probe", "signalledAt", "drain"] as const;

/** One step's view of one task. */
export class TaskRun {
  readonly context: NodeContext;
  readonly store: Store;
  readonly engine: Engine;
  readonly node: Node;
  readonly service: Service;
  task: Task;

  constructor(context: NodeContext, node: Node, service: Service, task: Task) {
    this.context = context;
    this.store = context.store;
    this.engine = context.engine;
    this.node = node;
    this.service = service;
    this.task = task;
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
    const { id, service, state, desired, unexamined, asleep } = this.task;
    this.task = await this.store.documents.transact(async (transaction) => {
      const before = await transaction.get(tasksOf(service), id);
      const isInPlace =
        before?.state === state &&
        before.desired === desired &&
        before.unexamined === unexamined &&
        before.asleep === asleep;
      if (!isInPlace || this.store.connection.generation !== this.service.resumedIn) throw new OvertakenError();
      const changes = typeof progress === "function" ? await progress(transaction, before) : progress;
      const after = { ...before, ...changes };
      transaction.put(tasksOf(service), id, after);

      const hasMoved = after.state !== before.state;
      const step = nextStep(after);
      if (step && step !== nextStep(before)) transaction.wake(taskJob(after), step);
      if ((hasMoved && plannerStates.has(after.state)) || plannerFields.some((field) => field in changes)) {
        transaction.wake({ kind: "service", service }, "update");
      }
      if (changes.ending || changes.signalledAt || (hasMoved && toldStates.has(after.state) && isWorthTelling(after))) {
        transaction.append(eventsOf(after.stack), this.event("task", describeTask(after)));
      }
      return after;
    });
  }

  event(kind: StackEvent["kind"], message: string): StackEvent {
    const { service, slot, id } = this.task;
    return { at: this.now(), kind, message, service, slot, task: id };
  }

  end(ending: Omit<Ending, "at">, progress: Partial<Task> = {}): Promise<void> {
    return this.record({ ...progress, ending: { ...ending, at: this.now() } });
  }

  /** A refusal ends the task. Anything else is thrown on, and the step is tried again. */
  async endIfRefused(error: unknown, what: string): Promise<undefined> {
    if (!(error instanceof VaultError || (error instanceof EngineError && error.kind === "refused"))) throw error;
    await this.end({ kind: "failed", message: `${what} on ${this.node.name}: ${error.message}` });
    return undefined;
  }
}

/** An ending has been told already, and a container that never ran is of no interest. */
const isWorthTelling = ({ ending, startedAt }: Task): boolean => !ending && startedAt !== undefined;

import { setTimeout as sleep } from "node:timers/promises";
import { type Node, RefusedError, type Task } from "@baton/core";
import { nodes, type Store, StoreUnavailableError } from "@baton/store";
import type { LogEntry } from "../schemas/streams.ts";
import { mergeByTime } from "./merge.ts";
import { hasLog, logTime, TaskLog } from "./task-log.ts";

const MAX_CONTAINERS = 500;
/** New lines are gathered for this long, so that those of different tasks can be put in order. */
const GATHER_MS = 100;
const RELIST_MS = 500;
/** Reading from the containers pauses while this many lines are unsent. */
const MAX_GATHERED = 10_000;

export interface LogOptions {
  /** For each task. */
  tail?: number;
  since?: number;
  follow: boolean;
}

/** The lines of a changing set of tasks, in time order. */
export class LogReader {
  readonly #store: Store;
  readonly #listTasks: () => Promise<Task[]>;
  readonly #options: LogOptions;
  readonly #signal: AbortSignal;
  readonly #reported = new Set<string>();
  readonly #followed = new Set<TaskLog>();
  #logs = new Map<string, TaskLog>();
  #nodes: ReadonlyMap<string, Node> = new Map();
  #gathered: LogEntry[] = [];
  #failure: Error | undefined;

  constructor(store: Store, listTasks: () => Promise<Task[]>, options: LogOptions, signal: AbortSignal) {
    this.#store = store;
    this.#listTasks = listTasks;
    this.#options = options;
    this.#signal = signal;
  }

  /** Throws any refusal now, while an error status can still be sent. */
  async open(): Promise<AsyncGenerator<LogEntry[]>> {
    await this.#refreshTasks();
    if ([...this.#logs.values()].filter(({ task }) => task.state !== "removed").length > MAX_CONTAINERS)
      throw new RefusedError("too-many-logs", { limit: MAX_CONTAINERS });
    return this.#entries();
  }

  async *#entries(): AsyncGenerator<LogEntry[]> {
    const { tail, follow } = this.#options;
    const backlogs = [...this.#logs.values()].map((log) => log.read({ tail, follow: false }, this.#signal));
    for await (const entries of mergeByTime(backlogs)) yield entries.filter((entry) => this.#shouldSend(entry));

    for (let listedAt = -Infinity; follow && !this.#signal.aborted; await sleep(GATHER_MS)) {
      if (this.#failure) throw this.#failure;
      if (performance.now() - listedAt >= RELIST_MS) {
        await this.#followAll();
        listedAt = performance.now();
      }
      const entries = this.#gathered.filter((entry) => this.#shouldSend(entry));
      this.#gathered = [];
      if (entries.length > 0) yield entries.toSorted((a, b) => Number(a.at > b.at) - Number(a.at < b.at));
    }
  }

  async #refreshTasks(): Promise<void> {
    const [tasks, { documents }] = await Promise.all([this.#listTasks(), this.#store.documents.listVersioned(nodes)]);
    const since = this.#options.since === undefined ? undefined : logTime(this.#options.since);
    const logOf = (task: Task): TaskLog =>
      Object.assign(this.#logs.get(task.id) ?? new TaskLog(this.#store, task, () => this.#nodes, since), { task });
    for (const [id, { name, state }] of documents) {
      if (state === "ready" && this.#nodes.get(id)?.state !== "ready") this.#reported.delete(name);
    }
    this.#nodes = documents;
    this.#logs = new Map(tasks.filter(hasLog).map((task) => [task.id, logOf(task)]));
  }

  async #followAll(): Promise<void> {
    await this.#refreshTasks().catch((error: unknown) => {
      if (!(error instanceof StoreUnavailableError)) throw error;
    });
    for (const log of this.#logs.values()) {
      if (log.isDone || this.#followed.has(log) || this.#followed.size >= MAX_CONTAINERS) continue;
      this.#followed.add(log);
      void this.#gather(log)
        .catch((error: Error) => (this.#failure = error))
        .finally(() => this.#followed.delete(log));
    }
  }

  async #gather(log: TaskLog): Promise<void> {
    for await (const entries of log.read({ follow: true }, this.#signal)) {
      for (const entry of entries) this.#gathered.push(entry);
      while (this.#gathered.length > MAX_GATHERED && !this.#signal.aborted) await sleep(GATHER_MS);
    }
  }

  /** Reports a node's failure only once, however many tasks it has and however often they are retried. */
  #shouldSend({ kind, node }: LogEntry): boolean {
    if (kind === "line") return true;
    if (this.#reported.has(node)) return false;
    this.#reported.add(node);
    return true;
  }
}

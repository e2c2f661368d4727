import { setTimeout as sleep } from "node:timers/promises";
import { type Node, RefusedError } from "@baton/core";
import { nodes, type Store, StoreUnavailableError } from "@baton/store";
import type { Watcher } from "../http/watcher.ts";
import { CLOCK_MARGIN_MS } from "../log-cursor.ts";
import type { LogEntry } from "../schemas/streams.ts";
import { type Gap, gapOfForgotten, gapOfLoss, logTime, type Loss, lossFinder, savedLogOf } from "./gaps.ts";
import { listLoggedTasks, type LoggedTask, type LogScope, type ServiceTasks } from "./logged-tasks.ts";
import { mergeByTime } from "./merge.ts";
import { hasEnded, TaskLog } from "./task-log.ts";

const MAX_CONTAINERS = 500;
/** A bare `tail` asks for recent lines, so it covers only so many of a service's removed tasks. */
const TAILED_REMOVED_TASKS = 20;
/** New lines are gathered for this long, so that those of different tasks can be put in order. */
const GATHER_MS = 100;
const RELIST_MS = 500;
/** With no commit in between, the tasks are listed only this often. */
const IDLE_RELIST_MS = 5000;
/** Reading from the containers pauses while this many lines are unsent. */
const MAX_GATHERED = 10_000;

export interface LogOptions {
  /** For each task. */
  tail?: number;
  since?: number;
  until?: number;
  /** By task: the time of the last line that the client has. For that task it takes the place of `since`. */
  after?: Map<string, string>;
  follow: boolean;
}

const byTime = (a: LogEntry, b: LogEntry): number => Number(a.at > b.at) - Number(a.at < b.at);

/** The lines of a changing set of tasks, in time order. */
export class LogReader {
  readonly #store: Store;
  readonly #scope: LogScope;
  readonly #options: LogOptions;
  readonly #until: string | undefined;
  readonly #signal: AbortSignal;
  readonly #listRecent: () => Promise<ServiceTasks[]>;
  readonly #openedAt: number;
  /** The nodes that were named as unreachable, and the sentences of the other gaps. */
  readonly #reported = new Set<string>();
  readonly #followed = new Set<TaskLog>();
  #logs = new Map<string, TaskLog>();
  #nodes: ReadonlyMap<string, Node> = new Map();
  #gathered: LogEntry[] = [];
  #failure: Error | undefined;

  constructor(
    { store, watcher }: { store: Store; watcher: Watcher },
    scope: LogScope,
    options: LogOptions,
    signal: AbortSignal,
  ) {
    this.#store = store;
    this.#scope = scope;
    this.#options = options;
    this.#until = options.until === undefined ? undefined : logTime(options.until).replace("000000Z", "999999Z");
    this.#signal = signal;
    let listedAt = (this.#openedAt = store.now());
    this.#listRecent = watcher.cached(IDLE_RELIST_MS, async () => {
      const now = store.now();
      const listed = await listLoggedTasks(store, scope, listedAt - CLOCK_MARGIN_MS);
      listedAt = now;
      return listed;
    });
  }

  /** Throws any refusal now, while an error status can still be sent. */
  async open(): Promise<AsyncGenerator<LogEntry[]>> {
    const { stack, service = stack, task } = this.#scope;
    const { since = 0, follow } = this.#options;
    const listed = await listLoggedTasks(this.#store, this.#scope, task === undefined ? since - CLOCK_MARGIN_MS : 0);
    if (task !== undefined && !follow && listed.every(({ tasks }) => tasks.length === 0))
      throw new RefusedError("no-such-task", { scope: service, task });
    await this.#setTasks(listed.flatMap(({ tasks }) => this.#backlogOf(tasks)));
    if ([...this.#logs.values()].filter(({ task: one }) => one.state !== "removed").length > MAX_CONTAINERS)
      throw new RefusedError("too-many-logs", { limit: MAX_CONTAINERS });
    return this.#entries(listed);
  }

  get #isBareTail(): boolean {
    return this.#options.tail !== undefined && this.#options.since === undefined;
  }

  /** Whether the task ran at some time in the range, give or take `marginMs`. */
  #isInRange({ startedAt = 0, removedAt = Infinity }: LoggedTask, marginMs: number): boolean {
    const { since = 0, until = Infinity } = this.#options;
    return removedAt + marginMs >= since && startedAt - marginMs <= until;
  }

  #backlogOf(tasks: LoggedTask[]): LoggedTask[] {
    const inRange = tasks.filter((task) => this.#isInRange(task, CLOCK_MARGIN_MS));
    if (!this.#isBareTail) return inRange;
    const removed = inRange.filter(({ state }) => state === "removed");
    const lastRemoved = removed
      .toSorted((a, b) => (a.removedAt ?? 0) - (b.removedAt ?? 0))
      .slice(-TAILED_REMOVED_TASKS);
    return [...inRange.filter(({ state }) => state !== "removed"), ...lastRemoved];
  }

  async *#entries(listed: ServiceTasks[]): AsyncGenerator<LogEntry[]> {
    const { tail, since = 0, until = Infinity, follow } = this.#options;
    const forgotten = listed.flatMap(({ service, forgottenBefore: before = 0 }) =>
      before > since && !this.#isBareTail ? gapOfForgotten(service, before) : [],
    );
    const losses = await this.#findLosses();
    if (tail !== 0) yield [...forgotten, ...losses].toSorted(byTime);

    const backlogs = [...this.#logs.values()].map((log) => ({
      from: (!log.isLossReported && savedLogOf(log.task)?.from) || "",
      batches: log.read({ tail, until: this.#until, follow: false }, this.#signal),
    }));
    for await (const entries of mergeByTime(backlogs)) yield entries.filter((entry) => this.#shouldSend(entry));

    const isOver = (): boolean => this.#signal.aborted || this.#store.now() > until + 2 * RELIST_MS;
    for (let listedAt = -Infinity; follow && !isOver(); await sleep(GATHER_MS)) {
      if (this.#failure) throw this.#failure;
      if (performance.now() - listedAt >= RELIST_MS) {
        await this.#followAll();
        listedAt = performance.now();
      }
      const entries = this.#gathered.filter((entry) => this.#shouldSend(entry));
      this.#gathered = [];
      if (entries.length > 0) yield entries.toSorted(byTime);
    }
  }

  /** Thousands of removed tasks can have lost their logs for one reason, so those of a service share a gap. */
  async #findLosses(): Promise<Gap[]> {
    const findLoss = lossFinder(this.#store, this.#nodes);
    const ended = [...this.#logs.values()].filter(({ task }) => hasEnded(task));
    const losses = await Promise.all(ended.map(({ task }) => findLoss(task)));
    const groups = new Map<string, { loss: Loss; tasks: LoggedTask[] }>();
    for (const [index, log] of ended.entries()) {
      const loss = losses[index];
      log.isLossReported = loss !== undefined;
      if (!loss || !this.#isInRange(log.task, 0)) continue;
      const key = `${log.task.service} ${loss.why}`;
      if (!groups.has(key)) groups.set(key, { loss, tasks: [] });
      groups.get(key)!.tasks.push(log.task);
    }
    const nameOf = (id: string): string => this.#nodes.get(id)?.name ?? id;
    return [...groups.values()].map(({ tasks, loss }) => gapOfLoss(tasks, loss, nameOf, this.#store.now()));
  }

  async #setTasks(tasks: LoggedTask[]): Promise<void> {
    const { documents } = await this.#store.documents.listVersioned(nodes);
    const { since, after } = this.#options;
    const logOf = (task: LoggedTask): TaskLog => {
      const start = after?.get(task.id) ?? (since === undefined ? undefined : logTime(since));
      const log =
        this.#logs.get(task.id) ?? new TaskLog(this.#store, task, () => this.#nodes, start, after?.has(task.id));
      return Object.assign(log, { task });
    };
    for (const [id, { name, state }] of documents) {
      if (state === "ready" && this.#nodes.get(id)?.state !== "ready") this.#reported.delete(name);
    }
    this.#nodes = documents;
    this.#logs = new Map(tasks.map((task) => [task.id, logOf(task)]));
  }

  async #followAll(): Promise<void> {
    const isWanted = ({ id, removedAt = Infinity }: LoggedTask): boolean =>
      this.#logs.has(id) || removedAt >= this.#openedAt;
    await this.#listRecent()
      .then((listed) => this.#setTasks(listed.flatMap(({ tasks }) => tasks.filter(isWanted))))
      .catch((error: unknown) => {
        if (!(error instanceof StoreUnavailableError)) throw error;
      });
    for (const log of this.#logs.values()) {
      if (log.isDone || this.#followed.has(log) || this.#followed.size >= MAX_CONTAINERS) continue;
      this.#followed.add(log);
      void this.#gather(log)
        .catch((error: Error) => error instanceof StoreUnavailableError || (this.#failure = error))
        .finally(() => this.#followed.delete(log));
    }
  }

  async #gather(log: TaskLog): Promise<void> {
    for await (const entries of log.read({ until: this.#until, follow: true }, this.#signal)) {
      for (const entry of entries) this.#gathered.push(entry);
      while (this.#gathered.length > MAX_GATHERED && !this.#signal.aborted) await sleep(GATHER_MS);
    }
  }

  /** Reports a node's failure only once, however many tasks it has and however often they are retried. */
  #shouldSend(entry: LogEntry): boolean {
    if (entry.kind === "line") return true;
    const key = entry.service === undefined ? entry.node : entry.text;
    return !this.#reported.has(key) && Boolean(this.#reported.add(key));
  }
}

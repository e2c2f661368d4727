import { archiveAddress, type LogGap, type LogLine, type LogRange, type Node } from "@baton/core";
import { type CallerPipe, RelayError, type Store } from "@baton/store";
import type { LogEntry } from "../schemas/streams.ts";
import { storedTasks } from "../views/tasks.ts";
import { gapOfLoss, gapOfNode, gapWithin, logTime, recordedLoss, savedLogOf, unreachableArchive } from "./gaps.ts";
import type { LoggedTask } from "./logged-tasks.ts";

/** A worker that takes longer than this to send existing lines counts as not answering. */
const SILENCE_MS = 10_000;

type ReadOptions = Omit<LogRange, "after"> & { follow: boolean };

/** Its log is to be had from an archive, if at all. */
export const hasEnded = ({ state, keptLog }: LoggedTask): boolean => state === "removed" || keptLog?.kind === "saved";

/** Reads one task's lines, each once: from its container, or from what was kept of it. */
export class TaskLog {
  task: LoggedTask;
  /** The container is gone, and all that can be had of it was read. */
  isDone = false;
  /** Its kept log is missing, and the reader has said so already. */
  isLossReported = false;
  readonly #store: Store;
  readonly #nodes: () => ReadonlyMap<string, Node>;
  /** Lines up to this time are not wanted, or have been read. */
  #after: string | undefined;
  #hasLines: boolean;
  #hasExited = false;

  /** `isResumed` says that `after` is the time of a line of this task that the client has. */
  constructor(
    store: Store,
    task: LoggedTask,
    nodes: () => ReadonlyMap<string, Node>,
    after: string | undefined,
    isResumed = false,
  ) {
    this.#store = store;
    this.task = task;
    this.#nodes = nodes;
    this.#after = after;
    this.#hasLines = isResumed;
  }

  /** Continues after the last line that it returned. If a node or a worker fails, it yields a gap and does not throw. */
  async *read(options: ReadOptions, signal: AbortSignal): AsyncGenerator<LogEntry[]> {
    if (!hasEnded(this.task) && !this.#hasExited) yield* this.#fromContainer(options, signal);
    if (!hasEnded(this.task)) return;
    this.isDone = true;
    if (!this.isLossReported) yield* this.#fromArchive(options, signal);
    yield this.#fromRecord(options);
  }

  async *#fromContainer(options: ReadOptions, signal: AbortSignal): AsyncGenerator<LogEntry[]> {
    const { id, service, containerId: container, node } = this.task;
    if (container === undefined) return;
    try {
      const nodeState = this.#nodes().get(node)?.state ?? "removed";
      if (nodeState !== "ready") throw new RelayError(`it is ${nodeState}`);
      const pipe = await this.#store.relay.call(node, "logs", { container, ...options, ...this.#rangeOf(options) });
      const gone = yield* this.#receive(pipe, options, signal);
      this.#hasExited = options.follow && this.#hasLines;
      if (!gone) return;
      // It was probably replaced just after it was listed.
      this.task = (await storedTasks(this.#store, service, true)).find((task) => task.id === id) ?? this.task;
      if (!hasEnded(this.task) && !options.follow) yield [this.#entryOf(gone)];
    } catch (error) {
      if (!(error instanceof RelayError)) throw error;
      yield [gapOfNode(this.#nameOf(node), error.message, this.#store.now())];
    }
  }

  async *#fromArchive(options: ReadOptions, signal: AbortSignal): AsyncGenerator<LogEntry[]> {
    const { service, id } = this.task;
    const saved = savedLogOf(this.task);
    let loss = recordedLoss(this.task, this.#store.now());
    if (saved && !loss) {
      try {
        const request = { service, id, ...this.#rangeOf(options) };
        const pipe = await this.#store.relay.call(archiveAddress(saved.archive), "keptLog", request);
        yield* this.#receive(pipe, { ...options, follow: false }, signal);
        this.#hasLines = true;
      } catch (error) {
        if (!(error instanceof RelayError)) throw error;
        loss = unreachableArchive(saved.host, this.#nodes().has(this.task.node));
      }
    }
    if (loss) yield [gapOfLoss([this.task], loss, this.#nameOf, this.#store.now())];
  }

  /** The few lines in a task's record have no times, so they serve only where nothing else was to be had. */
  #fromRecord({ tail = Infinity, until }: ReadOptions): LogEntry[] {
    const { lastLogs = [], ending, removedAt } = this.task;
    const at = logTime(ending?.at ?? removedAt ?? this.#store.now());
    if (this.#hasLines || at <= (this.#after ?? "") || at > (until ?? at)) return [];
    return lastLogs.slice(Math.max(0, lastLogs.length - tail)).map((text) => this.#entryOf({ at, text }));
  }

  /** The last line is asked for even where none is wanted: following starts after it. */
  #rangeOf({ tail, until }: ReadOptions): LogRange {
    return { after: this.#after, until, tail: tail === 0 ? 1 : tail };
  }

  /** Returns the gap that says that the container is gone, if one came. */
  async *#receive(
    pipe: CallerPipe<"logs">,
    { tail, follow }: ReadOptions,
    signal: AbortSignal,
  ): AsyncGenerator<LogEntry[], LogGap | undefined> {
    const watchSilence = (): NodeJS.Timeout | undefined =>
      follow ? undefined : setTimeout(() => pipe.close("it does not answer"), SILENCE_MS);
    signal.addEventListener("abort", () => pipe.close(), { signal: pipe.signal });
    let silence = watchSilence();
    try {
      if (signal.aborted) return undefined;
      for await (const batch of pipe) {
        clearTimeout(silence);
        const last = batch.at(-1);
        if (last && "gap" in last && last.gap === "gone") return last;
        if (last && !("gap" in last)) [this.#after, this.#hasLines] = [last.at, true];
        if (last && tail !== 0) yield batch.map((item) => this.#entryOf(item));
        silence = watchSilence();
      }
      return undefined;
    } finally {
      clearTimeout(silence);
      pipe.close();
    }
  }

  readonly #nameOf = (id: string): string => this.#nodes().get(id)?.name ?? id;

  #entryOf(item: LogGap | (Omit<LogLine, "stream"> & Partial<LogLine>)): LogEntry {
    if ("gap" in item) return gapWithin(this.task, item, this.#nameOf, this.#store.now());
    const { service, slot, id, node } = this.task;
    const { at, stream, text } = item;
    return { kind: "line", at, service, slot: this.#nameOf(slot), task: id, node: this.#nameOf(node), stream, text };
  }
}

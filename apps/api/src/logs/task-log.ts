import { hasReached, type LogLine, type LogRequest, type Node, type Task } from "@baton/core";
import { RelayError, type Store } from "@baton/store";
import type { LogEntry } from "../schemas/streams.ts";
import { timeOf } from "../views/basics.ts";

/** An engine that takes longer than this to send existing lines counts as not answering. */
const SILENCE_MS = 10_000;

/** Padded to nine decimals like Docker's timestamps, so that times can be compared as strings. */
export const logTime = (ms: number): string => timeOf(ms).replace("Z", "000000Z");

export const hasLog = (task: Task): boolean =>
  task.lastLogs !== undefined || (task.containerId !== undefined && hasReached(task, "running"));

/** Reads one task's lines, each once: from its container, or from what was kept of it. */
export class TaskLog {
  task: Task;
  /** The container has ended, and all that can be had of it was read. */
  isDone = false;
  readonly #store: Store;
  readonly #nodes: () => ReadonlyMap<string, Node>;
  readonly #since: string | undefined;
  #newest: string | undefined;

  constructor(store: Store, task: Task, nodes: () => ReadonlyMap<string, Node>, since: string | undefined) {
    this.#store = store;
    this.task = task;
    this.#nodes = nodes;
    this.#since = since;
  }

  /** Continues after the last line that it returned. If the node fails, it yields a `gap` entry and does not throw. */
  async *read({ tail, follow }: Pick<LogRequest, "tail" | "follow">, signal: AbortSignal): AsyncGenerator<LogEntry[]> {
    try {
      // The last line is asked for even where none is wanted: following starts after it.
      for await (const lines of this.#fromContainer({ tail: tail === 0 ? 1 : tail, follow }, signal)) {
        this.#newest = lines.at(-1)!.at;
        if (tail !== 0) yield lines.map((line) => this.#entryOf(line));
      }
    } catch (error) {
      if (!(error instanceof RelayError)) throw error;
      const node = this.#nameOf(this.task.node);
      const text = `Lines from the node ${node} are missing: ${error.message.replace(/\.$/, "")}.`;
      yield [{ kind: "gap", at: logTime(this.#store.now()), node, text }];
      return;
    }
    const { state, lastLogs } = this.task;
    this.isDone = state === "removed" || (follow && this.#newest !== undefined);
    if (this.#newest !== undefined || !lastLogs) return;
    this.isDone = true;
    const at = logTime(this.task.ending?.at ?? this.task.removedAt ?? this.#store.now());
    const kept = lastLogs.slice(Math.max(0, lastLogs.length - (tail ?? Infinity)));
    if (at > (this.#since ?? "")) yield kept.map((text) => this.#entryOf({ at, text }));
  }

  async *#fromContainer(options: Pick<LogRequest, "tail" | "follow">, signal: AbortSignal): AsyncGenerator<LogLine[]> {
    const { containerId: container, node, state } = this.task;
    if (container === undefined || state === "removed") return;
    const nodeState = this.#nodes().get(node)?.state ?? "removed";
    if (nodeState !== "ready") throw new RelayError(`it is ${nodeState}`);

    const pipe = await this.#store.relay.call(node, "logs", {
      container,
      after: this.#newest ?? this.#since,
      ...options,
    });
    const watchSilence = (): NodeJS.Timeout | undefined =>
      options.follow ? undefined : setTimeout(() => pipe.close("it does not answer"), SILENCE_MS);
    signal.addEventListener("abort", () => pipe.close(), { signal: pipe.signal });
    let silence = watchSilence();
    try {
      if (signal.aborted) return;
      for await (const lines of pipe) {
        clearTimeout(silence);
        yield lines;
        silence = watchSilence();
      }
    } finally {
      clearTimeout(silence);
      pipe.close();
    }
  }

  #nameOf(id: string): string {
    return this.#nodes().get(id)?.name ?? id;
  }

  #entryOf({ at, stream, text }: Omit<LogLine, "stream"> & Partial<LogLine>): LogEntry {
    const { service, slot, id, node } = this.task;
    return { kind: "line", at, service, slot: this.#nameOf(slot), task: id, node: this.#nameOf(node), stream, text };
  }
}

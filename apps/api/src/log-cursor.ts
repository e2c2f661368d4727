// Like the client, this brings no server code with it.
import type { LogEntry } from "./schemas/streams.ts";

/** So many fit in a URL that proxies accept. */
export const MAX_CURSOR_TASKS = 100;
/** How far the clocks of two nodes may differ before the lines of a new task are overlooked. */
export const CLOCK_MARGIN_MS = 60_000;

/** Give a `stack` or a `service`. `task` is a slot or a task's id. `since` and `until` are in milliseconds since 1970. */
export type LogQuery = {
  stack?: string;
  service?: string;
  task?: string;
  tail?: number;
  since?: number;
  until?: number;
  /** Set by a `LogCursor`. */
  after?: string;
  follow?: boolean;
};

/** Remembers how far each task's log has been read, so that the next request loses no line and repeats none. */
export class LogCursor {
  readonly #newest = new Map<string, string>();
  readonly #gaps = new Set<string>();

  /** It stands still while a node does not answer, since that node's lines are yet to be read. */
  #since: number | undefined;
  #awaitsNode = false;

  get hasLines(): boolean {
    return this.#newest.size > 0;
  }

  /** Sends `query`, narrowed to what earlier calls have not yielded. */
  async *read(query: LogQuery, send: (query: LogQuery) => AsyncIterable<LogEntry[]>): AsyncGenerator<LogEntry[]> {
    const [seen, seenGaps] = [new Map(this.#newest), new Set(this.#gaps)];
    const latest = [...seen].toSorted(([, a], [, b]) => (a < b ? 1 : -1)).slice(0, MAX_CURSOR_TASKS);
    if (latest[0] && !this.#awaitsNode)
      this.#since = Math.max(query.since ?? 0, Date.parse(latest[0][1]) - CLOCK_MARGIN_MS);
    const narrowed = latest[0] && {
      since: this.#since ?? query.since,
      after: latest.map((pair) => pair.join("@")).join(","),
    };
    let awaitsNode = false;
    for await (const entries of send({ ...query, ...narrowed })) {
      const unseen = entries.filter((entry) =>
        entry.kind === "line" ? entry.at > (seen.get(entry.task) ?? "") : !seenGaps.has(entry.text),
      );
      for (const entry of unseen) {
        if (entry.kind === "gap") {
          if (entry.service === undefined) this.#awaitsNode = awaitsNode = true;
          else this.#gaps.add(entry.text);
        } else if (entry.at > (this.#newest.get(entry.task) ?? "")) this.#newest.set(entry.task, entry.at);
      }
      if (unseen.length > 0) yield unseen;
    }
    this.#awaitsNode = awaitsNode;
  }
}

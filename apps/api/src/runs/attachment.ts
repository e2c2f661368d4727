import { setTimeout as sleep } from "node:timers/promises";
import { type ExecInput, hasReached, type RunClient, type RunRecord, type RunTask, type Task } from "@baton/core";
import { amendRun, type CallerPipe, RelayError, services, StoreUnavailableError, tasksOf } from "@baton/store";
import type { Routing } from "../http/routing.ts";
import type { SocketSession } from "../http/socket-session.ts";
import type { ExecResult } from "../schemas/streams.ts";

/** If the API dies, the planner cancels the run this long after the last renewal. */
export const LEASE_MS = 30_000;
const RENEW_EVERY_MS = 5000;
const LOOK_EVERY_MS = 25;
const RETRY_MS = 500;

interface Progress {
  task?: Task;
  record?: RunRecord;
}

/** One client's WebSocket, joined to the streams of the run that it asked for. The run ends if the client goes away. */
export class Attachment {
  readonly #routing: Routing;
  readonly #session: SocketSession;
  readonly #task: RunTask;
  readonly #client: RunClient;
  readonly #read: () => Promise<Progress>;
  /** Aborts once there is nothing more to wait for. */
  readonly #done = new AbortController();
  #pipe: CallerPipe<"attach"> | undefined;
  #hasGap = false;

  constructor(routing: Routing, session: SocketSession, task: RunTask) {
    const { documents } = routing.store;
    this.#routing = routing;
    this.#session = session;
    this.#task = task;
    this.#client = task.run.client!;
    // The task is read first, since the write that removes it adds the record.
    this.#read = routing.watcher.cached(1000, async () => ({
      task: await documents.get(tasksOf(task.service), task.id),
      record: (await documents.get(services, task.service))?.runHistory?.last.find(({ id }) => id === task.id),
    }));
    session.onAbort(() => this.#done.abort());
    this.#done.signal.addEventListener("abort", () => this.#pipe?.close());
  }

  async follow(): Promise<ExecResult> {
    const renewal = setInterval(() => void this.#renew().catch(() => {}), RENEW_EVERY_MS);
    try {
      const [record] = await Promise.all([this.#awaitRecord(), this.#passOutput()]);
      return this.#resultOf(record);
    } catch (error) {
      const cause = error instanceof RelayError ? error.message : "the API is stopping, or the token no longer works";
      // If this write fails, the lease ends the run.
      await amendRun(this.#routing.store, this.#task, () => ({ cancelled: "its client went away" })).catch(() => {});
      return { error: `The run ${this.#task.id} was cancelled: ${cause.replace(/\.$/, "")}.` };
    } finally {
      clearInterval(renewal);
      this.#done.abort();
    }
  }

  #renew(change: Partial<RunClient> = {}): Promise<unknown> {
    const { store } = this.#routing;
    return amendRun(store, this.#task, ({ client }) => ({
      client: { ...client!, ...change, leaseEnd: store.now() + LEASE_MS },
    }));
  }

  /** It also returns once the task is gone, and waits through an outage of Redis. */
  async #until(isDone: (task: Task, record?: RunRecord) => boolean): Promise<Progress> {
    for (; ; await sleep(LOOK_EVERY_MS, undefined, { signal: this.#done.signal })) {
      const progress = await this.#read().catch((error: unknown) => {
        if (!(error instanceof StoreUnavailableError)) throw error;
      });
      if (progress && (!progress.task || isDone(progress.task, progress.record))) return progress;
    }
  }

  async #awaitRecord(): Promise<RunRecord | undefined> {
    const { record } = await this.#until((_task, found) => found !== undefined);
    // Only the first attachment to a container that ran is sure to see its output end.
    if (!record?.hasExited || this.#hasGap) this.#done.abort();
    return record;
  }

  /** A worker that restarts breaks the stream, which is no reason to end a long command. */
  async #passOutput(): Promise<void> {
    while (!this.#done.signal.aborted) {
      try {
        const { task } = await this.#until((one) => hasReached(one, "prepared"));
        if (task?.containerId && !task.ending) await this.#attach(task.containerId);
        break;
      } catch (error) {
        if (this.#done.signal.aborted) break;
        if (!(error instanceof RelayError || error instanceof StoreUnavailableError)) throw error;
        if (this.#pipe) await this.#noteGap(error);
        await sleep(RETRY_MS);
      }
    }
    // Output that was cut off must not be followed by an exit code.
    this.#session.signal.throwIfAborted();
  }

  async #noteGap({ message }: Error): Promise<void> {
    const { stdin, terminal } = this.#client;
    // Docker has closed the command's input, which would pass for the end of it.
    if (stdin && !terminal) throw new RelayError(`its input was cut off, since ${message}`);
    if (this.#hasGap) return;
    this.#hasGap = true;
    const note = `\r\nThe run goes on, but some output may be missing: ${message}\r\n`;
    await this.#session.write({ stream: "stderr", data: Buffer.from(note).toString("base64") });
  }

  async #attach(container: string): Promise<void> {
    const { stdin, terminal } = this.#client;
    const request = { container, stdin, tty: terminal !== undefined };
    const pipe = await this.#routing.store.relay.call(this.#task.node, "attach", request);
    if (this.#done.signal.aborted) return pipe.close();
    try {
      for await (const output of pipe) {
        if (output) await this.#session.write(output);
        else await this.#begin(pipe);
      }
    } finally {
      pipe.close();
    }
  }

  /** Lets the container start, now that its output has somewhere to go. */
  async #begin(pipe: CallerPipe<"attach">): Promise<void> {
    const isFirst = this.#pipe === undefined;
    this.#pipe = pipe;
    if (isFirst) this.#passInput().catch(() => {});
    await this.#renew({ isAttached: true });
  }

  async #passInput(): Promise<void> {
    const send = (input: ExecInput): Promise<void> => this.#pipe!.send(input);
    const { terminal } = this.#client;
    // Engines before 23.0 ignore the size that a container is created with.
    if (terminal) await this.#until((task) => hasReached(task, "running")).then(() => send({ resize: terminal }));
    await this.#session.passInput(send);
  }

  #resultOf(record: RunRecord | undefined): ExecResult {
    const run = `The run ${this.#task.id}`;
    if (!record) return { error: `${run} was cancelled: the service was removed.` };
    if (!record.hasExited) return { error: `${run} ${record.message.replace(/\.$/, "")}.` };
    // A dump with a hole in it must not pass for a whole one.
    const isIncomplete = this.#hasGap && !this.#client.terminal;
    return isIncomplete
      ? { error: `${run} ${record.message}, but some of its output may be missing.` }
      : { exitCode: record.exitCode! };
  }
}

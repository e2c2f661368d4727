import type { ChildProcess } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { CliError } from "../cli-error.ts";
import { messageOf } from "./failure.ts";

/** One run of something that is supervised. */
export interface Child {
  /** Rejects if the child says why it cannot start. */
  started: Promise<void>;
  /** Says how it ended. Never rejects. */
  ended: Promise<string>;
  signal(signal: NodeJS.Signals): void;
}

export function endOf(child: ChildProcess): Promise<string> {
  return new Promise((resolve) => {
    child.on("error", (error) => resolve(error.message));
    child.on("close", (code, signal) => resolve(signal ? `killed by ${signal}` : `exit code ${code}`));
  });
}

const firstDelayMs = 100;
const longestDelayMs = 10_000;
/** A run this long was no crash loop, so the back-off starts over. */
const steadyMs = 10_000;

/** Keeps one child running. */
export class Supervised {
  readonly #name: string;
  readonly #launch: () => Child | Promise<Child>;
  readonly #log: Logger;
  readonly #stopping = new AbortController();
  #child: Child | undefined;
  #replaced: Child | undefined;
  #running: Promise<void> = Promise.resolve();

  constructor(name: string, launch: () => Child | Promise<Child>, log: Logger) {
    this.#name = name;
    this.#launch = launch;
    this.#log = log;
  }

  /**
   * Only the first start can fail. Later ones are tried for ever, since the other children are serving. So is the first,
   * if `isNeeded` is false and no setting is at fault.
   */
  start({ isNeeded = true } = {}): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#running = this.#keepRunning(resolve, isNeeded).catch(reject);
    });
  }

  signal(signal: NodeJS.Signals): void {
    this.#child?.signal(signal);
  }

  /** Stops the child and launches another as soon as it has ended. */
  replace(graceMs: number): void {
    const child = this.#child;
    if (!child || child === this.#replaced) return;
    this.#replaced = child;
    child.signal("SIGTERM");
    const deadline = setTimeout(() => child.signal("SIGKILL"), graceMs);
    void child.ended.then(() => clearTimeout(deadline));
  }

  async stop(graceMs: number): Promise<void> {
    this.#stopping.abort();
    this.signal("SIGTERM");
    const deadline = setTimeout(() => {
      this.#log.warn(`${this.#name} did not stop within ${graceMs / 1000} s, so it is killed`);
      this.signal("SIGKILL");
    }, graceMs);
    await this.#running;
    clearTimeout(deadline);
  }

  async #keepRunning(onStarted: () => void, isNeeded: boolean): Promise<void> {
    const { signal } = this.#stopping;
    let everStarted = false;
    for (let delayMs = firstDelayMs; !signal.aborted; delayMs = Math.min(delayMs * 2, longestDelayMs)) {
      const launchedAt = performance.now();
      const reason = await this.#runOnce(() => {
        everStarted = true;
        onStarted();
      }).catch((error: unknown) => {
        if (!everStarted && (isNeeded || (error instanceof CliError && error.exitCode === 2))) throw error;
        everStarted = true;
        onStarted();
        return messageOf(error);
      });
      if (signal.aborted) return;
      if (this.#replaced) {
        this.#replaced = undefined;
        continue;
      }
      if (performance.now() - launchedAt > steadyMs) delayMs = firstDelayMs;
      this.#log.error({ child: this.#name, reason, delayMs }, `${this.#name} ended and will be restarted`);
      await sleep(delayMs, undefined, { signal }).catch(() => {});
    }
  }

  async #runOnce(onStarted: () => void): Promise<string> {
    const child = (this.#child = await this.#launch());
    if (this.#stopping.signal.aborted) child.signal("SIGTERM");
    try {
      const early = await Promise.race([child.started, child.ended]);
      if (early !== undefined) throw new CliError(`The ${this.#name} ended as it started (${early}).`, 1);
      onStarted();
      return await child.ended;
    } finally {
      await child.ended;
      this.#child = undefined;
    }
  }
}

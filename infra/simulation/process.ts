import type { Timer } from "./clock.ts";
import type { Machine } from "./machine/machine.ts";
import type { World } from "./world.ts";

let running: Process | undefined;

/** No promise passes between processes, so all code in a step belongs to the process that the step resumed. */
export const currentProcess = (): Process => running!;

/** One worker, edge or API. All of them share one copy of Baton's code. */
export class Process {
  readonly world: World;
  readonly name: string;
  /** The name of the machine that it runs on. */
  readonly host: string;
  readonly startedAt: number;
  isAlive = true;
  isCutFromRedis = false;
  /** The last moment at which it was frozen or lost an answer. */
  disturbedAt = -Infinity;
  /** The last write that Redis has told it of. */
  sequence = 0;
  heardByRedisAt: number;
  /** When it last came back to Redis after a lease period away. */
  lapsedAt = -Infinity;
  /** The jobs that it is running. */
  readonly jobs = new Set<{ key: string; since: number }>();
  #backlog: (() => void)[] | undefined;

  constructor(world: World, name: string, host: string) {
    this.world = world;
    this.name = name;
    this.host = host;
    this.startedAt = this.heardByRedisAt = world.clock.now;
  }

  get machine(): Machine | undefined {
    return this.world.machines.find(({ name }) => name === this.host);
  }

  get isFrozen(): boolean {
    return this.#backlog !== undefined;
  }

  /** Runs code of this process: now, when it thaws, or never. A step may resume only one process. */
  resume(code: () => void): void {
    if (!this.isAlive) return;
    if (this.#backlog) return void this.#backlog.push(code);
    // oxlint-disable-next-line typescript/no-this-alias
    running = this;
    code();
  }

  after(ms: number, code: () => void): Timer {
    return this.world.clock.after(ms, () => this.resume(code));
  }

  /** A request that takes effect after `ms`, even if this process has died meanwhile. */
  call<Result>(ms: number, effect: () => Result): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.world.clock.after(ms, () => {
        this.world.actor = this;
        let answer: () => void;
        try {
          const result = effect();
          answer = () => resolve(result);
        } catch (error) {
          answer = () => reject(error as Error);
        }
        this.world.beforeAnswer?.(this);
        this.resume(answer);
      });
    });
  }

  freeze(ms: number): void {
    if (this.#backlog) return;
    this.#backlog = [];
    this.disturbedAt = this.world.clock.now + ms;
    this.world.clock.after(ms, () => {
      const backlog = this.#backlog!;
      this.#backlog = undefined;
      for (const code of backlog) this.after(0, code);
    });
  }

  kill(): void {
    this.isAlive = false;
    this.disturbedAt = this.world.clock.now;
  }

  /** Since when it has been at a job, and so may be acting on what it read then. */
  busySince(matches: (key: string) => boolean): number {
    let since = this.world.clock.now;
    for (const job of this.jobs) if (matches(job.key)) since = Math.min(since, job.since);
    return since;
  }
}

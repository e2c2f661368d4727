import type { Process } from "../process.ts";
import type { World } from "../world.ts";

/** How long a job stays with a worker that has stopped renewing its lock. */
const STALL_MS = 4000;

export interface Taker {
  owner: Process;
  room: number;
  handle(key: string): Promise<void>;
}

interface Line {
  waiting: string[];
  /** By key: whether it was added again meanwhile. */
  active: Map<string, { again: boolean }>;
  takers: Taker[];
}

/** BullMQ as the store uses it: one run per key at a time and one more if woken meanwhile, in any order. */
export class Broker {
  readonly #world: World;
  readonly #lines = new Map<string, Line>();

  constructor(world: World) {
    this.#world = world;
  }

  add(queue: string, key: string): void {
    const { random, noise } = this.#world;
    if (random.chance(noise.lostJob)) return;
    const line = this.#line(queue);
    const active = line.active.get(key);
    if (random.chance(noise.doubledJob)) line.waiting.push(key, key);
    else if (active) active.again = true;
    else if (!line.waiting.includes(key)) line.waiting.push(key);
    this.#deliver(line);
  }

  /** Returns how to stop. */
  serve(queue: string, taker: Taker): () => void {
    const line = this.#line(queue);
    line.takers.push(taker);
    this.#deliver(line);
    return () => void (line.takers = line.takers.filter((other) => other !== taker));
  }

  forgetJobs(queue?: string): void {
    for (const line of queue === undefined ? this.#lines.values() : [this.#line(queue)]) {
      line.waiting = [];
      line.active.clear();
    }
  }

  deliverAll(): void {
    for (const line of this.#lines.values()) this.#deliver(line);
  }

  #line(queue: string): Line {
    if (!this.#lines.has(queue)) this.#lines.set(queue, { waiting: [], active: new Map(), takers: [] });
    return this.#lines.get(queue)!;
  }

  #deliver(line: Line): void {
    const { random, redis } = this.#world;
    while (line.waiting.length > 0) {
      const free = line.takers.filter(({ owner, room }) => room > 0 && !owner.isFrozen && redis.isReachedBy(owner));
      if (free.length === 0) return;
      this.#hand(line, line.waiting.splice(random.between(0, line.waiting.length - 1), 1)[0]!, random.pick(free));
    }
  }

  #hand(line: Line, key: string, taker: Taker): void {
    const { clock, redis } = this.#world;
    const { owner } = taker;
    const lock = { again: false };
    const release = (): void => {
      if (line.active.get(key) === lock) {
        line.active.delete(key);
        if (lock.again && !line.waiting.includes(key)) line.waiting.push(key);
      }
      this.#deliver(line);
    };
    const checkLock = (): void => {
      if (redis.isReachedBy(owner) && !owner.isFrozen) return void (stall = clock.after(STALL_MS, checkLock));
      lock.again = true;
      release();
    };
    let stall = clock.after(STALL_MS, checkLock);
    line.active.set(key, lock);
    taker.room--;
    owner.after(this.#world.latency(2), () => {
      const job = { key, since: clock.now };
      const finish = (): void => {
        owner.jobs.delete(job);
        taker.room++;
        stall.cancel();
        release();
      };
      owner.jobs.add(job);
      taker.handle(key).then(finish, finish);
    });
  }
}

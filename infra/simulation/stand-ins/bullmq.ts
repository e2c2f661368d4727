import { currentProcess } from "../process.ts";

interface Data {
  key: string;
}

const done = Promise.resolve();

export class Queue {
  readonly #owner = currentProcess();
  readonly #name: string;

  constructor(name: string) {
    this.#name = name;
  }

  on(): void {}

  add(_label: string, { key }: Data): Promise<void> {
    const { world } = this.#owner;
    world.clock.after(world.latency(1), () => {
      if (world.redis.isReachedBy(this.#owner)) world.redis.broker.add(this.#name, key);
    });
    return done;
  }

  obliterate(): Promise<void> {
    this.#owner.world.redis.broker.forgetJobs(this.#name);
    return done;
  }

  close(): Promise<void> {
    return done;
  }
}

export class Worker {
  readonly #stop: () => void;

  constructor(queue: string, handler: (job: { data: Data }) => Promise<void>, options: { concurrency: number }) {
    const owner = currentProcess();
    const handle = (key: string): Promise<void> => handler({ data: { key } });
    this.#stop = owner.world.redis.broker.serve(queue, { owner, room: options.concurrency, handle });
  }

  on(): void {}

  close(): Promise<void> {
    this.#stop();
    return done;
  }
}

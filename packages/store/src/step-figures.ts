import type { Connection } from "./connection.ts";
import { keys } from "./keys.ts";
import { script } from "./script.ts";

/** The upper ends of the buckets. They are part of the stored format. */
export const stepBoundsMs = [5, 25, 100, 250, 500, 1000, 2500, 10_000, 30_000];
const FLUSH_AFTER_MS = 5000;

export interface StepCounts {
  /** One for each of `stepBoundsMs`, and one for longer runs. */
  buckets: number[];
  sumMs: number;
  errors: number;
}

const addScript = script<[field: string, amount: number][], 0>(`
  for _, row in ipairs(input) do redis.call('HINCRBY', '${keys.stepFigures}', row[1], whole(row[2])) end`);

/** How often each step ran and for how long, over all workers. Losing some of it harms nothing. */
export class StepFigures {
  readonly #connection: Connection;
  readonly #unsent = new Map<string, number>();

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  note(step: string, ms: number, { failed }: { failed: boolean }): void {
    if (this.#unsent.size === 0) setTimeout(() => this.#flush(), FLUSH_AFTER_MS).unref();
    const bucket = stepBoundsMs.filter((bound) => ms > bound).length;
    for (const [field, amount] of Object.entries({ [bucket]: 1, us: Math.round(ms * 1000), errors: Number(failed) })) {
      this.#unsent.set(`${step} ${field}`, (this.#unsent.get(`${step} ${field}`) ?? 0) + amount);
    }
  }

  async totals(): Promise<Map<string, StepCounts>> {
    const fields = await this.#connection.call((redis) => redis.hgetall(keys.stepFigures));
    const steps = new Set(Object.keys(fields).map((field) => field.split(" ")[0]!));
    return new Map(
      [...steps].toSorted().map((step) => {
        const read = (field: string | number): number => Number(fields[`${step} ${field}`] ?? 0);
        const buckets = Array.from({ length: stepBoundsMs.length + 1 }, (_, bucket) => read(bucket));
        return [step, { buckets, sumMs: read("us") / 1000, errors: read("errors") }];
      }),
    );
  }

  #flush(): void {
    this.#connection.run(addScript, [...this.#unsent]).catch(() => {});
    this.#unsent.clear();
  }
}

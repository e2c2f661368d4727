import type { Engine } from "@baton/engine";
import pLimit from "p-limit";

/** A start can hang on a network or a volume, and must not hold up the others for long. */
const TURN_MS = 1000;
/** Part of a start is waiting, so even one core has room for two. */
const FEWEST_AT_ONCE = 2;

/**
 * An engine shares its cores among all the starts that it is given, so they all end late and together. Taken in
 * turn, the first app boots while the next container starts.
 */
export class Starts {
  readonly #engine: Pick<Engine, "startContainer">;
  readonly #inTurn: (work: () => Promise<unknown>) => Promise<unknown>;

  constructor(engine: Pick<Engine, "startContainer">, cores: number) {
    this.#engine = engine;
    this.#inTurn = pLimit(Math.max(FEWEST_AT_ONCE, Math.ceil(cores)));
  }

  start(container: string): Promise<void> {
    return new Promise((resolve, reject) => {
      void this.#inTurn(() => {
        let timer: NodeJS.Timeout | undefined;
        const turnOver = new Promise((over) => (timer = setTimeout(over, TURN_MS)));
        const started = this.#engine.startContainer(container).then(resolve, reject);
        return Promise.race([started, turnOver]).finally(() => clearTimeout(timer));
      });
    });
  }
}

import pLimit from "p-limit";

/** A start can hang on a network or a volume, and must not hold up the others for long. */
const TURN_MS = 1000;
/** Part of a start is waiting, so even one core has room for two. */
const FEWEST_AT_ONCE = 2;

/**
 * An engine shares its cores among all the starts that it is given, so they all end late and together. Taken in
 * turn, the first app boots while the next container starts.
 */
export class Turns {
  readonly #limit: (work: () => Promise<unknown>) => Promise<unknown>;

  constructor(cores: number) {
    this.#limit = pLimit(Math.max(FEWEST_AT_ONCE, Math.ceil(cores)));
  }

  take<Result>(work: () => Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      void this.#limit(() => {
        let timer: NodeJS.Timeout | undefined;
        const turnOver = new Promise((over) => (timer = setTimeout(over, TURN_MS)));
        return Promise.race([work().then(resolve, reject), turnOver]).finally(() => clearTimeout(timer));
      });
    });
  }
}

import type { Release } from "@baton/core";
import type { Checker } from "./checker.ts";
import type { Life } from "./life.ts";

const imageOf = ({ container }: Life): string => container.request.template.image;

/** Guarantee 12. A version is as new as the last release that asked for its image. */
export class Data {
  readonly #checker: Checker;
  /** By service and image. */
  readonly #askedIn = new Map<string, number>();
  /** By service and slot: the newest version that Baton knew to be ready on its volume. */
  readonly #newest = new Map<string, { life: Life; release: number }>();

  constructor(checker: Checker) {
    this.#checker = checker;
  }

  releaseBegan({ stack, number, members, services }: Release): void {
    // A stack that was removed counts from 1 again.
    if (number === 1) for (const [key, { life }] of this.#newest) if (life.stack === stack) this.#newest.delete(key);
    for (const short of members) this.#askedIn.set(`${stack}_${short} ${services[short]!.template.image}`, number);
  }

  gotReady(life: Life): void {
    const { request, labels } = life.container;
    if (request.template.mounts.length === 0 || life.outlivedLoss) return;
    const key = `${life.service}.${life.slot}`;
    const release = Math.min(Number(labels["baton.release"]), this.#releaseOf(life));
    if (release > (this.#newest.get(key)?.release ?? 0)) this.#newest.set(key, { life, release });
  }

  neverGoesBack(life: Life): void {
    const newest = this.#newest.get(`${life.service}.${life.slot}`);
    if (!newest || life.dismissedAt !== undefined || this.#releaseOf(life) >= newest.release) return;
    this.#checker.world.fail(
      "12",
      `${life.container.title} starts ${imageOf(life)} on data that ${imageOf(newest.life)} was ready on`,
    );
  }

  /** Release numbers may then be used again, and the deploy that resumes a stack says what is to run. */
  storeLostWrites(): void {
    this.#askedIn.clear();
    this.#newest.clear();
  }

  #releaseOf(life: Life): number {
    return this.#askedIn.get(`${life.service} ${imageOf(life)}`) ?? Infinity;
  }
}

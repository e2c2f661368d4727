import type { Machine } from "../machine/machine.ts";
import { type Dataset, volumesOf } from "../machine/volumes.ts";
import type { Checker } from "./checker.ts";
import type { Life } from "./life.ts";

/** Guarantee 8: each slot's data is where its first task wrote it, or has been moved from there. */
export class Volumes {
  readonly #checker: Checker;
  /** By service and slot: the last container to have used its data. */
  readonly #writers = new Map<string, Life>();

  readonly #datasets = new Map<Life, (Dataset | undefined)[]>();

  constructor(checker: Checker) {
    this.#checker = checker;
  }

  staysWithItsData(life: Life): void {
    const place = ({ container: { machine, request } }: Life): string =>
      `${request.template.mounts.map((mount) => "source" in mount && mount.source).join()} on ${machine.name}`;
    if (life.container.request.template.mounts.length === 0 || life.wasNodeRemoved) return;
    const key = `${life.service}.${life.slot}`;
    const writer = this.#writers.get(key);
    const { byName } = life.container.machine.volumes;
    const datasets = volumesOf(life.container).map((name) => byName.get(name)?.folder.content?.dataset);
    this.#datasets.set(life, datasets);
    if (writer && this.#datasets.get(writer)!.some((dataset, i) => dataset !== datasets[i])) {
      this.#checker.world.fail(
        "8",
        `${life.container.title} starts with ${place(life)}, and its data is in ${place(writer)}`,
      );
    }
    this.#writers.set(key, life);
  }

  release(machine: Machine): void {
    for (const [key, { container }] of this.#writers) if (container.machine === machine) this.#writers.delete(key);
  }

  /** The user has removed the volume. */
  giveUp(dataset: Dataset): void {
    for (const [key, life] of this.#writers) if (this.#datasets.get(life)!.includes(dataset)) this.#writers.delete(key);
  }

  /** Only a container can then show where a slot's data is. */
  storeLostWrites(): void {
    for (const life of this.#writers.values()) if (life.container.removedAt !== undefined) this.loseTrackOf(life);
  }

  /** Also for a container whose removal was under way as the store lost writes. */
  loseTrackOf(life: Life): void {
    for (const [key, writer] of this.#writers) if (writer === life) this.#writers.delete(key);
  }
}

import type { VolumeOperation } from "@baton/core";
import type { Container } from "../machine/container.ts";
import type { Machine } from "../machine/machine.ts";
import type { Content, Dataset, Folder } from "../machine/volumes.ts";
import type { Checker } from "./checker.ts";

function flawOf(content: Content | undefined, acknowledged = content?.dataset.acknowledged ?? 0): string | undefined {
  if (!content?.isWhole) return "a partial copy";
  return content.writes < acknowledged ? `a copy with ${content.writes} of ${acknowledged} writes` : undefined;
}

/** What moves, backups and restores do to the data. No fault excuses any of it. */
export class Copies {
  /** Lets a fault strike as an operation enters a phase. */
  onPhase: (() => void) | undefined;
  readonly #checker: Checker;
  /** Each with the last task to write to it. */
  readonly #datasets = new Map<Dataset, Container>();

  constructor(checker: Checker) {
    this.#checker = checker;
  }

  writing(container: Container, { content }: Folder): void {
    const flaw = flawOf(content);
    if (flaw) this.#fail(`${container.title} ${container.isRunning ? "writes to" : "starts on"} ${flaw}`);
    else this.#datasets.set(content!.dataset, container);
  }

  /** No user of a history removes a volume, so all that a task has written to stays. */
  erasing({ name }: Machine, { wasUsed }: Folder): void {
    if (wasUsed) this.#fail(`a volume that tasks have written to is erased on ${name}`);
  }

  replacing({ volumes }: Machine, folder: Folder): void {
    const writer = volumes.writerOf(folder);
    if (writer) this.#fail(`the volume of ${writer.title} is replaced while it runs`);
  }

  /** `acknowledged` is from before the backup was asked for. */
  backedUp(volume: string, content: Content | undefined, acknowledged: number): void {
    const flaw = flawOf(content, acknowledged);
    if (flaw) this.#fail(`the backup of ${volume} is ${flaw}`);
  }

  operationChanged(operation: VolumeOperation | undefined, before: VolumeOperation | undefined): void {
    const phase = operation?.phase ?? "ended";
    if (phase === before?.phase) return;
    const { kind, volume, failure } = (operation ?? before)!;
    this.#checker.world.note(`the ${kind} of ${volume} is ${phase}${failure ? `: ${failure}` : ""}`);
    this.onPhase?.();
  }

  /** Once the faults have ended, each operation ends, and every write is in a volume that tasks may start on. */
  outstanding(): string | undefined {
    const { world, records, losses } = this.#checker;
    const [operation] = records.volumeOperations.values();
    if (operation) {
      const { kind, volume, phase, waitingFor, chores } = operation;
      return `the ${kind} of ${volume} stays ${phase} (${waitingFor ?? Object.values(chores).join()})`;
    }
    // Lost writes can end a move while both nodes have a mark.
    const usable = world.machines.flatMap(({ volumes: { byName, marks } }) =>
      [...byName].flatMap(([name, { folder, copyOf }]) =>
        copyOf || (marks.has(name) && losses === 0) ? [] : (folder.content ?? []),
      ),
    );
    for (const [dataset, writer] of this.#datasets)
      if (!usable.some((content) => content.dataset === dataset && !flawOf(content)))
        return `the last write of ${writer.title} is in no volume but an old copy`;
    return undefined;
  }

  #fail(message: string): void {
    this.#checker.world.fail("volume", message);
  }
}

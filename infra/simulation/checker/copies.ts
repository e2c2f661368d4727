import type { VolumeOperation, VolumePhase } from "@baton/core";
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
  onPhase: ((phase: VolumePhase) => void) | undefined;
  /** The ids of the backups that were asked for with `--live`. */
  readonly liveBackups = new Set<string>();
  readonly #checker: Checker;
  /** Each with the last task to write to it. */
  readonly #datasets = new Map<Dataset, Container>();

  /** The `volume rm` commands that are under way. */
  readonly #removals = new Set<{ volume: string; isOldOnly: boolean }>();
  /** The folders that one of them has named since their last write, and whether it gave up their data too. */
  readonly #named = new Map<Folder, boolean>();
  readonly #giveUp: (dataset: Dataset) => void;

  constructor(checker: Checker, giveUp: (dataset: Dataset) => void) {
    this.#checker = checker;
    this.#giveUp = giveUp;
  }

  /** Returns what to call once the command has ended. */
  removalAsked(volume: string, isOldOnly: boolean): () => void {
    const removal = { volume, isOldOnly };
    this.#removals.add(removal);
    this.followRemovals();
    return () => this.#removals.delete(removal);
  }

  /** A command takes effect at some moment while it runs. It gives up the data only if no service mounts that then. */
  followRemovals(): void {
    const { world, records } = this.#checker;
    for (const { volume, isOldOnly } of this.#removals) {
      const isMounted = [...records.services.values()].some(
        ({ name, target, slots }) =>
          target.spec.template.mounts.some((mount) => "source" in mount && mount.source === volume) ||
          Object.keys(slots).some((slot) => volume.startsWith(`${name}.${slot}.`)),
      );
      for (const [name, { folder, copyOf }] of world.machines.flatMap(({ volumes }) => [...volumes.byName]))
        if ((copyOf ?? name) === volume) this.#named.set(folder, this.#named.get(folder) || !(isOldOnly || isMounted));
    }
  }

  writing(container: Container, folder: Folder): void {
    const { content } = folder;
    this.#named.delete(folder);
    this.followRemovals();
    const flaw = flawOf(content);
    if (flaw) this.#fail(`${container.title} ${container.isRunning ? "writes to" : "starts on"} ${flaw}`);
    else this.#datasets.set(content!.dataset, container);
  }

  /** All that a task has written to stays until `volume rm`, and the last write until that gives up the data. */
  erasing({ name }: Machine, folder: Folder): void {
    const { content, wasUsed } = folder;
    if (wasUsed && !this.#named.has(folder)) this.#fail(`a volume that tasks have written to is erased on ${name}`);
    if (!this.#named.has(folder) || flawOf(content) || !this.#datasets.has(content!.dataset)) return;
    if (this.#named.get(folder)) {
      this.#datasets.delete(content!.dataset);
      this.#giveUp(content!.dataset);
    } else if (!this.#holdersOf(content!.dataset).some((holder) => holder.folder !== folder))
      this.#fail(`volume rm erases the last write of ${this.#datasets.get(content!.dataset)!.title}`);
  }

  /** `node drain --move-volumes` has succeeded. Only a pin tells of a slot's data, and lost writes may have taken that. */
  retired(node: string): void {
    if (this.#checker.losses > 0) return;
    for (const [dataset, writer] of this.#datasets)
      if (this.#holdersOf(dataset).every(({ machine }) => machine.name === node))
        this.#fail(`${node} is said to have no data, though the last write of ${writer.title} is only there`);
  }

  replacing({ volumes }: Machine, folder: Folder): void {
    const writer = volumes.writerOf(folder);
    if (writer) this.#fail(`the volume of ${writer.title} is replaced while it runs`);
  }

  /** `acknowledged` is from before the backup was asked for. */
  backedUp({ id, volume }: VolumeOperation, content: Content | undefined, acknowledged: number): void {
    const mayBeTorn = this.liveBackups.has(id);
    const flaw = flawOf(content && mayBeTorn ? { ...content, isWhole: true } : content, acknowledged);
    if (flaw) this.#fail(`the backup of ${volume} is ${flaw}`);
  }

  operationChanged(operation: VolumeOperation | undefined, before: VolumeOperation | undefined): void {
    if (operation?.suspended[0] && this.liveBackups.has(operation.id))
      this.#fail(`a live backup of ${operation.volume} stops ${operation.suspended[0]}`);
    const phase = operation?.phase ?? "ended";
    if (phase === before?.phase) return;
    const { kind, volume, failure } = (operation ?? before)!;
    this.#checker.world.note(`the ${kind} of ${volume} is ${phase}${failure ? `: ${failure}` : ""}`);
    this.onPhase?.(phase);
  }

  /** Once the faults have ended, each operation ends, and every write is in a volume that tasks may start on. */
  outstanding(): string | undefined {
    const { records, losses } = this.#checker;
    const [operation] = records.volumeOperations.values();
    if (operation) {
      const { kind, volume, phase, waitingFor, chores } = operation;
      return `the ${kind} of ${volume} stays ${phase} (${waitingFor ?? Object.values(chores).join()})`;
    }
    // Lost writes can end a move while both nodes have a mark.
    for (const [dataset, writer] of this.#datasets)
      if (!this.#holdersOf(dataset).some(({ machine, name }) => !machine.volumes.marks.has(name) || losses > 0))
        return `the last write of ${writer.title} is in no volume but an old copy`;
    return undefined;
  }

  /** The volumes that have all its writes, under their own name. */
  #holdersOf(dataset: Dataset): { machine: Machine; name: string; folder: Folder }[] {
    return this.#checker.world.machines.flatMap((machine) =>
      [...machine.volumes.byName].flatMap(([name, { folder, copyOf }]) =>
        !copyOf && folder.content?.dataset === dataset && !flawOf(folder.content) ? { machine, name, folder } : [],
      ),
    );
  }

  #fail(message: string): void {
    this.#checker.world.fail("volume", message);
  }
}

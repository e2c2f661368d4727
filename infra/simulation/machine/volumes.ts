import type { EngineVolume, MovedVolume, VolumeRemoval } from "@baton/core";
import type { Container } from "./container.ts";
import type { Machine } from "./machine.ts";

/** One volume's data, wherever it is copied to. */
export interface Dataset {
  /** How many writes its tasks have acknowledged. */
  acknowledged: number;
}

export interface Content {
  dataset: Dataset;
  /** How many of the dataset's writes it has. */
  writes: number;
  /** False for a copy that is unfinished, or was read while a task wrote. */
  isWhole: boolean;
}

/** What a running container has mounted, even if the volume's folder is exchanged meanwhile. */
export interface Folder {
  inode: string;
  /** Unset in an empty volume that was made for a copy. */
  content?: Content;
  /** A task has written to it. */
  wasUsed?: boolean;
}

export interface Volume {
  folder: Folder;
  labels?: Record<string, string>;
  copyOf?: string;
}

export interface RunningCopier {
  operation: string;
  mounts: string[];
  hasExited(): boolean;
}

export const volumesOf = ({ request }: Container): string[] =>
  request.template.mounts.flatMap((mount) => (mount.type === "volume" && mount.source) || []);

/** A machine's volumes. A task writes as it starts and as it exits, so any copy made in between lacks a write. */
export class Volumes {
  readonly byName = new Map<string, Volume>();
  readonly marks = new Map<string, MovedVolume>();
  readonly copiers = new Set<RunningCopier>();
  /** By notice: the volume whose removal it announces, and the id of its guard. */
  readonly notices = new Map<string, { volume: string; guard?: string }>();
  readonly #machine: Machine;
  readonly #mounted = new Map<Container, Folder[]>();
  #inodes = 0;
  #ids = 0;

  constructor(machine: Machine) {
    this.#machine = machine;
  }

  create(name: string, options: Omit<Volume, "folder">, content?: Content): void {
    if (!this.byName.has(name)) this.byName.set(name, { ...options, folder: { inode: `${++this.#inodes}`, content } });
    this.guard(options.copyOf ?? name);
  }

  guard(name: string): void {
    for (const notice of this.#noticesOf(name)) notice.guard ??= `${++this.#ids}`;
  }

  announceRemoval(volume: string): VolumeRemoval {
    const removal = { notice: `${++this.#ids}`, guards: this.#noticesOf(volume).flatMap(({ guard }) => guard ?? []) };
    this.notices.set(removal.notice, { volume });
    return removal;
  }

  /** The engine makes the volumes that a new container names. */
  createFor(container: Container): void {
    for (const name of volumesOf(container))
      this.create(name, {}, { dataset: { acknowledged: 0 }, writes: 0, isWhole: true });
  }

  mount(container: Container): void {
    this.#mounted.set(
      container,
      volumesOf(container).flatMap((name) => this.byName.get(name)?.folder ?? []),
    );
    this.#write(container);
  }

  unmount(container: Container): void {
    this.#write(container);
    this.#mounted.delete(container);
  }

  writerOf(folder: Folder): Container | undefined {
    return [...this.#mounted].find(([, folders]) => folders.includes(folder))?.[0];
  }

  /** As with Docker, a container that does not run counts too. */
  isInUse(name: string): boolean {
    return (
      this.#noticesOf(name).some(({ guard }) => guard) ||
      this.#machine.containers.some((container) => volumesOf(container).includes(name)) ||
      [...this.copiers].some((copier) => copier.mounts.includes(name) && !copier.hasExited())
    );
  }

  list(): EngineVolume[] {
    const running = this.#machine.containers.filter(({ isRunning }) => isRunning);
    return [...this.byName].map(([name, { labels = {}, copyOf }]) => ({
      name,
      labels,
      copyOf,
      isPlain: true,
      containers: running
        .filter((container) => volumesOf(container).includes(name))
        .map((container) => ({ name: container.request.name, writes: true, isTask: "baton.task" in container.labels })),
    }));
  }

  #noticesOf(name: string): { guard?: string }[] {
    return [...this.notices.values()].filter(({ volume }) => volume === name);
  }

  #write(container: Container): void {
    for (const folder of this.#mounted.get(container) ?? []) {
      this.#machine.world.observer?.writing(container, folder);
      folder.wasUsed = true;
      folder.content &&= { ...folder.content, writes: ++folder.content.dataset.acknowledged };
    }
  }
}

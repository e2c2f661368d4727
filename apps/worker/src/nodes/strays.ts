import { drainState } from "@baton/core";
import { tasksOf } from "@baton/store";
import { removeLateNetworks } from "../containers/create-networks.ts";
import { SERVICE_LABEL, TASK_LABEL } from "../containers/labels.ts";
import type { NodeContext } from "../context.ts";
import { readUnrecorded, type Unrecorded } from "../recovery/orphans.ts";
import { escalateStop } from "../steps/stop-after-exit.ts";

/** A stray's labels do not have its service's `drain_timeout`. */
const STRAY_DRAIN_MS = 30_000;

export async function hasStray(context: NodeContext, service: string): Promise<boolean> {
  const { engine, store } = context;
  const containers = await engine.listContainers(TASK_LABEL);
  const ids = await store.documents.ids(tasksOf(service));
  const unrecorded = await readUnrecorded(
    context,
    containers.filter(({ labels }) => labels[SERVICE_LABEL] === service && !ids.includes(labels[TASK_LABEL]!)),
  );
  return (await store.connection.checkPositions(unrecorded.map(({ position }) => position))).includes(true);
}

/** Stops strays as any task is stopped. They have left the table, but an edge may lag, or keep a connection to one. */
export class StrayRemover {
  readonly #context: NodeContext;
  /** By container. */
  #progress = new Map<string, { foundAt: number; tableVersion: number; signalledAt?: number }>();

  constructor(context: NodeContext) {
    this.#context = context;
  }

  async remove(strays: Unrecorded[]): Promise<void> {
    const { store } = this.#context;
    const found = { foundAt: store.now(), tableVersion: strays.length > 0 ? await store.presence.tableVersion() : 0 };
    this.#progress = new Map(strays.map(({ container: { id } }) => [id, this.#progress.get(id) ?? { ...found }]));
    for (const stray of strays) await this.#advance(stray);
  }

  async #advance({ container, task }: Unrecorded): Promise<void> {
    const { engine, store } = this.#context;
    const progress = this.#progress.get(container.id)!;
    if (await engine.removeContainer(container.id)) return removeLateNetworks(this.#context, task.stack);
    if (progress.signalledAt === undefined) {
      const { waitingFor } = drainState(task, progress.tableVersion, await store.presence.edges());
      if (waitingFor && store.now() < progress.foundAt + STRAY_DRAIN_MS) return;
    }
    progress.signalledAt = await escalateStop(this.#context, container, task, progress.signalledAt);
  }
}

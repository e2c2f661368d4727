// What a node does for a volume operation, besides the copying. Each may be repeated.
import {
  containerInTheWay,
  copyName,
  type Node,
  projectMountsOf,
  tiedTo,
  type VolumeChore,
  type VolumeOperation,
  type VolumeTools,
} from "@baton/core";
import { EngineError } from "@baton/engine";
import { readVolumeCluster, stacks, volumeOperations } from "@baton/store";
import { credentialFor } from "../containers/pulls.ts";
import type { NodeContext } from "../context.ts";

export interface ChoreContext extends NodeContext {
  operation: VolumeOperation;
  node: Node;
  tools: VolumeTools;
  /** The labels of the operation's volumes on their own node, by name. */
  sourceLabels(): Promise<Map<string, Record<string, string>>>;
}

/** This run of a chore is too late: it is done, or no longer wanted. */
export class StaleChoreError extends Error {}

async function confirm({ store, operation, node }: ChoreContext): Promise<void> {
  const current = await store.documents.get(volumeOperations, operation.id);
  if (current?.chores[node.id] !== operation.chores[node.id]) throw new StaleChoreError();
}

async function swap(context: ChoreContext, volume: string): Promise<void> {
  const { operation, tools } = context;
  const request = { operation: operation.id, volume, copy: copyName(operation, volume), folder: operation.folder };
  const copier = await tools.startCopier({ ...request, command: "swap" }, new AbortController().signal);
  await confirm(context);
  await copier([Buffer.from("go\n")])
    [Symbol.asyncIterator]()
    .next();
}

/** Guarantee 5: the services' images and project files are on the node before any task stops. */
async function fetchImages(context: ChoreContext): Promise<void> {
  const { store, pulls, images, operation } = context;
  const cluster = await readVolumeCluster(store);
  const from = cluster.nodes.find(({ id }) => id === operation.node);
  for (const { name, stack, target } of from ? tiedTo(cluster, operation.volume, from).services : []) {
    const { template } = target.spec;
    const logins = (await store.documents.get(stacks, stack))?.credentials ?? {};
    const options = {
      platform: template.options.platform,
      credential: credentialFor(store, logins, template.image),
      fingerprint: await images.fingerprintOf(template.pinnedImage),
    };
    const contents = projectMountsOf(template).filter(({ type }) => type === "bind");
    try {
      while (!(await pulls.ensure(template.pinnedImage ?? template.image, options))) await confirm(context);
      for (const { project } of contents) while (!(await pulls.ensure(project.pin, {}))) await confirm(context);
    } catch (error) {
      if (!(error instanceof EngineError && error.kind === "refused")) throw error;
      throw new EngineError("refused", `${name} cannot be prepared on ${context.node.name}: ${error.message}`);
    }
  }
}

async function prepare(context: ChoreContext): Promise<void> {
  const { operation, tools } = context;
  const { kind, volume, volumes, displaced } = operation;
  if (kind !== "move") return tools.createVolume(copyName(operation, volume), { copyOf: volume });
  const labels = await context.sourceLabels();
  await confirm(context);
  for (const name of volumes) {
    await tools.markMoved(name, { to: operation.node, at: operation.createdAt });
    await tools.createVolume(name, { labels: labels.get(name) });
    if (!displaced.includes(name)) continue;
    await tools.createVolume(copyName(operation, name), { copyOf: name });
    await swap(context, name);
  }
}

/** A volume that was on the node before, and may not have been set aside yet, stays. */
export const discardedVolumes = ({ volumes, displaced, isPrepared }: VolumeOperation): string[] =>
  volumes.filter((name) => isPrepared || !displaced.includes(name));

async function discard(context: ChoreContext): Promise<void> {
  const { operation, tools } = context;
  await tools.removeCopiers(operation.id);
  if (operation.kind !== "move") return tools.removeVolume(copyName(operation, operation.volume));
  for (const name of discardedVolumes(operation)) {
    await confirm(context);
    await tools.removeVolume(name);
    await tools.markMoved(name, null);
  }
}

/** Copies the store's marks to the node. */
async function mark({ operation, tools, node }: ChoreContext): Promise<void> {
  const marks = new Map(Object.entries(node.movedVolumes ?? {}));
  await Promise.all(operation.volumes.map((name) => tools.markMoved(name, marks.get(name) ?? null)));
}

export const chores: Record<VolumeChore, (context: ChoreContext) => Promise<void>> = {
  prepare,
  fetch: fetchImages,
  discard,
  mark,
  async swap(context) {
    const { operation, tools } = context;
    // A worker that died or froze here may have left a copier.
    await tools.removeCopiers(operation.id);
    const found = (await tools.listVolumes()).filter(({ name }) => name === operation.volume);
    const obstacle = containerInTheWay(operation, found, { ignoresTasks: false });
    if (obstacle) throw new EngineError("refused", obstacle);
    await swap(context, operation.volume);
  },
};

// What a node does for a volume operation, besides the copying. Each may be repeated.
import {
  containerInTheWay,
  type CopierReport,
  copyName,
  isOnHold,
  type Node,
  projectMountsOf,
  tiedTo,
  type VolumeChore,
  type VolumeOperation,
  type VolumeTools,
} from "@baton/core";
import { EngineError } from "@baton/engine";
import { readVolumeCluster, removeConfirmed, reportsOf, stacks, VolumeError, volumeOperations } from "@baton/store";
import { credentialFor } from "../containers/pulls.ts";
import type { NodeContext } from "../context.ts";

export interface ChoreContext extends NodeContext {
  operation: VolumeOperation;
  node: Node;
  tools: VolumeTools;
  /** The labels of the operation's volumes on their own node, by name. */
  sourceLabels(): Promise<Map<string, Record<string, string>>>;
}

/** What a chore has found, to be stored with its end. */
export interface ChoreResult {
  changes?: Partial<VolumeOperation>;
  /** The node's next chore. */
  next?: VolumeChore;
  /** The volumes that the node no longer has. */
  gone?: string[];
}

/** On the volumes that a move has made. Its value is the id of the move. */
const MOVE_LABEL = "baton.moved-by";

/** This run of a chore is too late: it is done, or no longer wanted. */
export class StaleChoreError extends Error {}

async function confirm({ store, operation, node }: ChoreContext): Promise<void> {
  const current = await store.documents.get(volumeOperations, operation.id);
  if (current?.chores[node.id] !== operation.chores[node.id] || isOnHold(operation, store.connection.generation))
    throw new StaleChoreError();
}

async function inspect({ operation, tools }: ChoreContext, volume: string): Promise<CopierReport> {
  const request = { operation: operation.id, command: "inspect", volume } as const;
  const copier = await tools.startCopier(request, new AbortController().signal);
  // Reading to the end waits for the copier's exit.
  let report: CopierReport | undefined;
  for await (const line of reportsOf(copier([]))) report = line;
  if (!report) throw new EngineError("unreachable", "The copier did not answer.");
  return report;
}

export const isRefusal = (error: unknown): boolean =>
  error instanceof VolumeError ? error.isRefusal : error instanceof EngineError && error.kind === "refused";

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
      if (!(error instanceof EngineError && isRefusal(error))) throw error;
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
    await tools.markMoved(name, { to: operation.node, at: operation.createdAt }, operation.createdAt);
    await tools.createVolume(name, { labels: { ...labels.get(name), [MOVE_LABEL]: operation.id } });
    if (!displaced.includes(name)) continue;
    // A node that can run no copier refuses here, before it has an empty copy that nothing could tell from a full one.
    await inspect(context, name);
    await tools.createVolume(copyName(operation, name), { copyOf: name });
    await swap(context, name);
  }
  const unexpected = (await tools.listVolumes()).find(
    (found) =>
      volumes.includes(found.name) && !displaced.includes(found.name) && found.labels[MOVE_LABEL] !== operation.id,
  );
  if (unexpected) throw new EngineError("refused", `${unexpected.name} was created on ${context.node.name} meanwhile`);
}

/** Removes the volume that was made to set another aside, if that was never done. */
async function discardEmptyCopy(context: ChoreContext, copy: string): Promise<void> {
  const report = await inspect(context, copy).catch((error: unknown) => {
    if (!isRefusal(error)) throw error;
  });
  if (report?.isEmpty) await context.tools.removeVolume(copy);
}

async function discard(context: ChoreContext): Promise<ChoreResult> {
  const { operation, tools } = context;
  await tools.removeCopiers(operation.id);
  if (operation.kind !== "move") return tools.removeVolume(copyName(operation, operation.volume)).then(() => ({}));
  const found = new Map((await tools.listVolumes()).map((volume) => [volume.name, volume]));
  const gone: string[] = [];
  for (const name of operation.volumes) {
    const [volume, copy] = [found.get(name), copyName(operation, name)];
    if (!operation.isPrepared && found.has(copy)) await discardEmptyCopy(context, copy);
    // A volume that was on the node before, and may not have been set aside yet, stays.
    if (volume && !operation.isPrepared && volume.labels[MOVE_LABEL] !== operation.id) continue;
    if (volume) await removeConfirmed(tools, name, () => confirm(context));
    await tools.markMoved(name, null, operation.createdAt);
    gone.push(name);
  }
  return { gone };
}

/** Copies the store's marks to the node. */
async function mark({ operation, tools, node }: ChoreContext): Promise<void> {
  const marks = new Map(Object.entries(node.movedVolumes ?? {}));
  const copy = (name: string, moved = marks.get(name) ?? null): Promise<void> =>
    tools.markMoved(name, moved, moved?.at ?? operation.createdAt);
  await Promise.all(operation.volumes.map((name) => copy(name)));
}

/** An earlier attempt may have made the swap and died, and then the copy holds what the restore has replaced. */
async function verify(context: ChoreContext): Promise<ChoreResult> {
  const { operation, tools } = context;
  await tools.removeCopiers(operation.id);
  const { folder } = await inspect(context, operation.volume);
  return folder === operation.folder ? { changes: { failure: undefined } } : { next: "discard" };
}

export const chores: Record<VolumeChore, (context: ChoreContext) => Promise<ChoreResult | void>> = {
  verify,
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

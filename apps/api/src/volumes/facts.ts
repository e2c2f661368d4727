import { setTimeout as sleep } from "node:timers/promises";
import {
  copyName,
  describeFailure,
  type EngineVolume,
  isResynced,
  listVolumes,
  type Node,
  RefusedError,
  type VolumeOnNode,
  type VolumeOperation,
  type VolumeFacts,
} from "@baton/core";
import { openEngine } from "@baton/engine";
import {
  nodes as nodeDocuments,
  ownedNames,
  readVolumeCluster,
  type Store,
  VolumeError,
  volumeOperations,
  withVolumeTools,
} from "@baton/store";
import type * as api from "../schemas/volumes.ts";
import { naturally } from "../views/basics.ts";

const ANSWER_TIMEOUT_MS = 10_000;

async function volumesOn(store: Store, node: Node): Promise<EngineVolume[] | undefined> {
  // After lost writes, the store does not know which are old copies until it has read the node's marks.
  if (node.state !== "ready" || !isResynced(node, store.connection.generation)) return undefined;
  const asking = withVolumeTools(store, node, openEngine, (tools) => tools.listVolumes()).catch((error: unknown) => {
    if (error instanceof VolumeError) return undefined;
    throw error;
  });
  return Promise.race([asking, sleep(ANSWER_TIMEOUT_MS, undefined, { ref: false })]);
}

/** Asks every node for its volumes, or `only` one, and joins that with what the store knows of them. */
export async function readVolumeFacts(store: Store, only?: Node): Promise<VolumeFacts & { volumes: VolumeOnNode[] }> {
  const nodes = (await store.documents.list(nodeDocuments)).filter(({ id }) => !only || id === only.id);
  const answers = await Promise.all(nodes.map(async (node) => [node.id, await volumesOn(store, node)] as const));
  const [cluster, owned, operations] = await Promise.all([
    readVolumeCluster(store),
    store.documents.list(ownedNames),
    store.documents.list(volumeOperations),
  ]);
  // Redis may have lost writes while the nodes were asked.
  const isKnown = (id: string): boolean =>
    cluster.nodes.some((node) => node.id === id && isResynced(node, cluster.generation));
  const found = new Map(answers.flatMap(([id, volumes]) => (volumes && isKnown(id) ? [[id, volumes] as const] : [])));
  const facts = { ...cluster, ownedNames: owned, operations, found };
  const volumes = listVolumes(facts).toSorted(
    (a, b) => naturally(a.name, b.name) || naturally(a.node.name, b.node.name),
  );
  return { ...facts, volumes };
}

export function nodeNamed({ nodes }: VolumeFacts, name: string | undefined): Node | undefined {
  const node = nodes.find((one) => one.name === name);
  if (name !== undefined && !node) throw new RefusedError("no-such-node", { name });
  return node;
}

export function viewOperation(operation: VolumeOperation, nodes: Node[]): api.VolumeOperation {
  const { id, kind, volume, volumes, phase, bytes, suspended, waitingFor, heldMs, displaced } = operation;
  const nameOf = (node: string): string => nodes.find((one) => one.id === node)?.name ?? node;
  return {
    id,
    kind,
    volume,
    volumes,
    node: nameOf(operation.node),
    to: kind === "move" ? nameOf(operation.to) : undefined,
    phase,
    bytes,
    suspended,
    waitingFor,
    heldMs,
    kept: (kind === "restore" ? volumes : displaced).map((name) => copyName(operation, name)),
    failure: describeFailure(operation),
  };
}

export function viewVolume(volume: VolumeOnNode, nodes: Node[]): api.Volume {
  const { name, node, state, original, stacks, users, isPinned, found, operation } = volume;
  return {
    name,
    node: node.name,
    state,
    copyOf: original === name ? undefined : original,
    stacks,
    services: users.map((user) => user.name).toSorted(naturally),
    pinned: isPinned,
    confirmed: found !== undefined,
    operation: operation && viewOperation(operation, nodes),
  };
}

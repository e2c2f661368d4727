import {
  checkNodeRemoval,
  chooseSwarmLeader,
  digest,
  type EngineCredentials,
  type EngineFacts,
  type Node,
  RefusedError,
  refuseNodeClash,
} from "@baton/core";
import { claims, cluster, disks, nodes, pins, services, stacks, vips } from "./collections.ts";
import { nodeQueue } from "./work-item.ts";
import type { Store } from "./store.ts";
import type { Transaction } from "./transaction.ts";

export interface NewNode {
  name: string;
  endpoint: string;
  engine: EngineFacts;
  host?: string;
  address?: string;
  role?: Node["role"];
  labels?: Record<string, string>;
  credentials?: EngineCredentials;
}

export interface NodeUpdate {
  address?: string;
  role?: Node["role"];
  availability?: Node["availability"];
  addLabels?: Record<string, string>;
  removeLabels?: string[];
}

/** A digest, so that a node keeps its id in an emptied store. It includes the host name: clones share an engine id. */
export const nodeIdOf = (engine: EngineFacts): string => digest([engine.id, engine.hostname]).slice(0, 12);

/** Any service may be affected by a change to a node. */
export async function wakeEverything(store: Store, transaction: Transaction): Promise<void> {
  for (const service of await store.documents.ids(services)) transaction.wake({ kind: "service", service }, "update");
  for (const stack of await store.documents.ids(stacks)) transaction.wake({ kind: "stack", stack });
}

function named(all: Node[], name: string): Node {
  const node = all.find((candidate) => candidate.name === name) ?? all.find(({ id }) => id === name);
  if (!node) throw new RefusedError("no-such-node", { name });
  return node;
}

/** Adding a node again under its own name renews its endpoint, address and credentials. */
export function addNode(store: Store, { credentials, ...request }: NewNode): Promise<Node> {
  return store.documents.transact(async (transaction) => {
    const all = await transaction.list(nodes);
    const id = nodeIdOf(request.engine);
    refuseNodeClash(all, id, request.name);
    const existing = all.find((node) => node.id === id);
    const node: Node = {
      availability: "active",
      orphans: [],
      ...existing,
      ...request,
      id,
      host: request.host,
      address: request.address ?? existing?.address,
      state: "ready",
      role: request.role ?? existing?.role ?? (all.length === 0 ? "manager" : "worker"),
      labels: { ...existing?.labels, ...request.labels },
      credentials: credentials && store.vault.seal(JSON.stringify(credentials)),
    };
    if (transaction.replace(nodes, id, existing, node)) await wakeEverything(store, transaction);
    return node;
  });
}

export function updateNode(store: Store, name: string, update: NodeUpdate): Promise<Node> {
  return store.documents.transact(async (transaction) => {
    const before = named(await transaction.list(nodes), name);
    const { address = before.address, role = before.role, availability = before.availability } = update;
    const kept = Object.entries(before.labels).filter(([key]) => !update.removeLabels?.includes(key));
    const node = {
      ...before,
      address,
      role,
      availability,
      labels: { ...Object.fromEntries(kept), ...update.addLabels },
    };
    if (transaction.replace(nodes, node.id, before, node)) await wakeEverything(store, transaction);
    return node;
  });
}

/**
 * With `force` it releases the node's pins and `wait` slots. A node that can be reached first has its tasks
 * stopped, so it may still be listed, as `removing`, when this returns. Volumes stay on the host.
 */
export async function removeNode(store: Store, name: string, { force }: { force: boolean }): Promise<void> {
  const gone = await store.documents.transact(async (transaction) => {
    const node = named(await transaction.list(nodes), name);
    const allClaims = await transaction.list(claims);
    const pinLists = await store.documents.listVersioned(pins);
    transaction.dependOn(pins, pinLists);
    const { stopsTasks } = checkNodeRemoval(node, allClaims, [...pinLists.documents.values()].flat(), force);
    for (const [stack, before] of pinLists.documents) {
      const after = before.filter((pin) => pin.node !== node.id);
      transaction.replace(pins, stack, before, after.length > 0 ? after : undefined);
    }
    if (stopsTasks) transaction.put(nodes, node.id, { ...node, availability: "drain", removing: true });
    else for (const collection of [nodes, vips, disks]) transaction.delete(collection, node.id);
    await wakeEverything(store, transaction);
    return stopsTasks ? undefined : node.id;
  });
  if (gone === undefined) return;
  await store.presence.forgetNode(gone);
  await store.queues.discard(nodeQueue(gone));
}

/** Asks the workers to join every engine in one swarm. Each node then gets `overlay` or an `overlayProblem`. */
export async function enableNetwork(store: Store): Promise<void> {
  await store.documents.transact(async (transaction) => {
    const all = await transaction.list(nodes);
    const current = await transaction.get(cluster, "network");
    if (!current?.invitation) transaction.put(cluster, "network", { leader: chooseSwarmLeader(all).id });
    for (const node of all) transaction.put(nodes, node.id, { ...node, overlayProblem: undefined });
  });
}

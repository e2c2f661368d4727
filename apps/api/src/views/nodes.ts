import { NodeSummary, RefusedError } from "@baton/core";
import { claims, cluster, nodes, pins, stacks, type Store } from "@baton/store";
import type { Network, Node } from "../schemas/resources.ts";
import { byName } from "./basics.ts";

const describeLoss = (node: string, lost: string[]): string =>
  `${node} has containers of ${lost.toSorted().join(", ")}, of which Redis has no record, so nothing heals them. To adopt them, restore a backup or deploy again.`;

export async function listNodes(store: Store): Promise<Node[]> {
  const [all, allClaims, pinLists, known, { workersSilentSince }] = await Promise.all([
    store.documents.list(nodes),
    store.documents.list(claims),
    store.documents.list(pins),
    store.documents.listVersioned(stacks),
    store.presence.census(),
  ]);
  return all.toSorted(byName).map((node) => {
    const users = allClaims.filter((claim) => claim.nodes[node.id]);
    const pinned = pinLists.flat().filter((pin) => pin.node === node.id);
    const lost = [...new Set(node.orphans.map(({ stack }) => stack))].filter((stack) => !known.documents.has(stack));
    return {
      // Parsing drops the credentials, with every other field that the schema does not name.
      ...NodeSummary.parse(node),
      // It takes a worker to record that no worker reaches a node.
      state: node.state === "ready" && workersSilentSince !== undefined ? "unreachable" : node.state,
      removing: node.removing ?? false,
      tasks: users.reduce((sum, claim) => sum + claim.nodes[node.id]!.tasks, 0),
      services: users.map(({ service }) => service).toSorted(),
      pinned: [...new Set(pinned.map(({ service }) => service))].toSorted(),
      problem: lost.length > 0 ? describeLoss(node.name, lost) : undefined,
    };
  });
}

export async function viewNode(store: Store, nameOrId: string): Promise<Node> {
  const all = await listNodes(store);
  const node = all.find(({ name }) => name === nameOrId) ?? all.find(({ id }) => id === nameOrId);
  if (!node) throw new RefusedError("no-such-node", { name: nameOrId });
  return node;
}

export async function viewNetwork(store: Store): Promise<Network> {
  const wanted = await store.documents.get(cluster, "network");
  const all = (await store.documents.list(nodes)).toSorted(byName);
  const members = all.map(({ name, overlay = false, overlayProblem, state }) => {
    const absence = state === "lost" ? "The node is lost. It joins when it returns." : undefined;
    return { name, joined: overlay, problem: wanted && !overlay ? (overlayProblem ?? absence) : undefined };
  });
  if (!wanted) return { state: "disabled", nodes: members };
  if (members.some(({ problem }) => problem)) return { state: "failed", nodes: members };
  return { state: members.every(({ joined }) => joined) ? "enabled" : "joining", nodes: members };
}

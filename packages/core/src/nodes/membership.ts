// The rules for adding and removing nodes.
import type { Node } from "../model/node.ts";
import type { Claims, Pin } from "../model/service.ts";
import { RefusedError } from "../refusals.ts";

/** The same engine may be added again under its own name. */
export function refuseNodeClash(all: Node[], id: string, name: string): void {
  const clash = all.find((node) => (node.id === id) !== (node.name === name));
  if (clash?.id === id) throw new RefusedError("engine-already-added", { node: clash.name });
  if (clash) throw new RefusedError("node-name-taken", { node: clash.name });
}

/**
 * Guarantee 8: only `force` removes a node that has data or tasks. Returns whether its tasks must be stopped first,
 * which is possible only while it answers.
 */
export function checkNodeRemoval(node: Node, claims: Claims[], pins: Pin[], force: boolean): { stopsTasks: boolean } {
  const users = claims.filter((claim) => claim.nodes[node.id]).map(({ service }) => service);
  const owners = [...new Set(pins.filter((pin) => pin.node === node.id).map(({ service }) => service))];
  const isReady = node.state === "ready";
  if (!force && owners.length > 0) throw new RefusedError("node-has-data", { node: node.name, services: owners });
  if (!force && users.length > 0)
    throw new RefusedError("node-has-tasks", { node: node.name, services: users, isReady });
  return { stopsTasks: users.length > 0 && isReady };
}

/** The node that leads the swarm for overlay networks: one that manages a swarm already, if there is one. */
export function chooseSwarmLeader(all: Node[]): Node {
  const ready = all.filter(({ state }) => state === "ready");
  const leader =
    ready.find(({ engine }) => engine.swarm === "manager") ?? ready.find(({ role }) => role === "manager") ?? ready[0];
  if (!leader) throw new RefusedError("no-ready-node");
  return leader;
}

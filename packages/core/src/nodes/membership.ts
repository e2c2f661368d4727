// The rules for adding and removing nodes.
import type { Node } from "../model/node.ts";
import type { Claims, Pin } from "../model/service.ts";
import { RefusedError } from "../model/stack.ts";
import { plural } from "../words.ts";

/** The same engine may be added again under its own name. */
export function refuseNodeClash(all: Node[], id: string, name: string): void {
  const clash = all.find((node) => (node.id === id) !== (node.name === name));
  if (clash?.id === id) throw new RefusedError("conflict", `That engine is already the node ${clash.name}.`);
  if (clash)
    throw new RefusedError("conflict", `Another engine is already the node ${clash.name}. Choose another name.`);
}

/**
 * Guarantee 8: only `force` removes a node that has data or tasks. Returns whether its tasks must be stopped first,
 * which is possible only while it answers.
 */
export function checkNodeRemoval(node: Node, claims: Claims[], pins: Pin[], force: boolean): { stopsTasks: boolean } {
  const users = claims.filter((claim) => claim.nodes[node.id]).map(({ service }) => service);
  const owners = [...new Set(pins.filter((pin) => pin.node === node.id).map(({ service }) => service))];
  if (!force && owners.length > 0) {
    throw new RefusedError(
      "conflict",
      `${node.name} has the data of ${owners.join(", ")}. With --force they start again elsewhere, with empty volumes.`,
    );
  }
  if (!force && users.length > 0) {
    const next = node.state === "ready" ? `Run baton node drain ${node.name} first` : "Bring it back and drain it";
    throw new RefusedError(
      "conflict",
      `${node.name} has tasks of ${plural(users.length, "service")} (${users.join(", ")}). ${next}, or pass --force.`,
    );
  }
  return { stopsTasks: users.length > 0 && node.state === "ready" };
}

/** The node that leads the swarm for overlay networks: one that manages a swarm already, if there is one. */
export function chooseSwarmLeader(all: Node[]): Node {
  const ready = all.filter(({ state }) => state === "ready");
  const leader =
    ready.find(({ engine }) => engine.swarm === "manager") ?? ready.find(({ role }) => role === "manager") ?? ready[0];
  if (!leader) throw new RefusedError("conflict", "No node is ready. Add one with: baton node add NAME ENDPOINT");
  return leader;
}

// Where guarantee 10 does not hold, `plan`, `deploy` and `doctor` say so.
import type { Node } from "../model/node.ts";
import type { Release } from "../model/stack.ts";
import { unmetConstraint } from "../placement/constraints.ts";
import { StackPass } from "../releases/stack-pass.ts";
import { hasPeers, hasVip } from "../releases/targets.ts";
import { mentionsHost } from "../scaling/rules.ts";
import { mayHaveVip, vipObstacle } from "./eligibility.ts";

/** Why calls that are made on a node do not pass an edge. `edgeHosts` is unset where the edges are not known. */
export function directCallsCause(node: Node, edgeHosts: string[] | undefined): string | undefined {
  return vipObstacle(node) ?? (edgeHosts?.includes(node.host!) === false ? "no edge runs on that host" : undefined);
}

function sleepWarnings(pass: StackPass, release: Release, short: string): string[] {
  const { autoscale, template } = release.services[short]!;
  if (autoscale?.min !== 0) return [];
  const names = [short, pass.fullName(short), ...template.networks.flatMap(({ aliases }) => aliases)];
  const neighbours = Object.entries(release.services).filter(
    ([name, other]) =>
      name !== short &&
      other.template.networks.some((network) => template.networks.some((own) => own.name === network.name)),
  );
  const callers = neighbours.filter(
    ([, other]) => Object.hasOwn(other.dependsOn, short) || mentionsHost(other.template, names),
  );
  // Baton cannot see into an image or a config, so any neighbour might call it.
  const [who, verb] = callers.length > 0 ? [callers, "seems to be"] : [neighbours, "can be"];
  if (who.length === 0) return [];
  return [
    `${pass.fullName(short)} may sleep, and ${verb} called by name from ${who.map(([name]) => name).join(", ")}. Such calls wake nothing: send them through its port or route, or set autoscale.min to 1.`,
  ];
}

export function callWarnings(pass: StackPass, release: Release): string[] {
  const { nodes, edgeHosts } = pass.input;
  const specs = Object.values(release.services);
  const causes = nodes.flatMap((node) => {
    const mayBeUsed = specs.some(
      ({ template, placement }) => template.networking !== "bridge" || !unmetConstraint(node, placement.constraints),
    );
    const cause = mayBeUsed && directCallsCause(node, edgeHosts);
    return cause ? `${node.name}: ${cause}` : [];
  });
  const called = release.members.filter(
    (short) =>
      hasPeers(pass, release.services, short) && mayHaveVip(release.services[short]!, release.replicas[short]!),
  );
  const notWoken = release.members.filter((short) => causes.length > 0 || !hasVip(pass, release, short));
  const direct = `Calls between the services of ${pass.name} may go straight to tasks, and are then not held or drained during an update (${causes.join("; ")}). See: baton doctor`;
  return [
    ...(causes.length > 0 && called.length > 0 ? [direct] : []),
    ...notWoken.flatMap((short) => sleepWarnings(pass, release, short)),
  ];
}

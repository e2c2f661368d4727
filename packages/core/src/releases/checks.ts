import { callWarnings } from "../calls/warnings.ts";
import { listenerKey, portsOverlap, routeKey } from "../model/ingress-keys.ts";
import { serviceName } from "../model/basics.ts";
import type { Node } from "../model/node.ts";
import type { ServiceSpec } from "../model/spec.ts";
import type { Release } from "../model/stack.ts";
import { type Author, maySeeStack } from "../model/token.ts";
import { describeConstraint, unmetConstraint } from "../placement/constraints.ts";
import { writesData } from "../placement/data.ts";
import { runsNatively } from "../placement/platform.ts";
import { RefusedError } from "../refusals.ts";
import { scalingProblem } from "../scaling/rules.ts";
import { checkExclusive } from "./exclusive-checks.ts";
import { refuseInfeasible } from "./feasibility/index.ts";
import { interruptionWarnings } from "./interruptions.ts";
import { checkChangeOfMode } from "./mode-change.ts";
import { gatesOf, stagesOf } from "./order.ts";
import { checkScaledToZero } from "./scaled-to-zero.ts";
import type { StackPass } from "./stack-pass.ts";
import { refuseHostPortsInUse, takesHostPort } from "./host-ports.ts";
import { bridgedWith, groupOf, hasPeers } from "./targets.ts";
import { obstacleToStartFirst } from "../placement/start-first.ts";
import { scheduleProblem } from "../planner/runs/rules.ts";

/** A hidden service is in a stack that the change's author may not see. */
type Named = [name: string, spec: ServiceSpec, isHidden?: boolean];

/** Refuses a release that cannot work, before anything is changed. Returns warnings. */
export function checkRelease(pass: StackPass, release: Release, author?: Author): string[] {
  // Services that the release only carries over come first, so that a clash names them as having the port or route.
  const carried = Object.keys(release.services).filter((short) => !release.members.includes(short));
  const own = [...carried, ...release.members].map((short): Named => [pass.fullName(short), release.services[short]!]);
  const others = pass.input.services
    .filter(({ stack }) => stack !== pass.name)
    .map(({ stack, name, target }): Named => [name, target.spec, !maySeeStack(author, stack)]);
  for (const { stack, services } of pass.input.otherReleases) {
    for (const [short, spec] of Object.entries(services))
      others.push([serviceName(stack, short), spec, !maySeeStack(author, stack)]);
  }
  for (const [i, service] of own.entries()) {
    for (const other of others) refuseClash(service, other);
    for (const [j, other] of own.slice(0, i).entries()) refuseClash(service, other, { isCarried: j < carried.length });
  }
  for (const short of release.members) {
    refuseHostPortsInUse(pass, release, short);
    refuseInvalidSchedule(pass, release, short);
    const problem = scalingProblem(release.services[short]!, hasPeers(pass, release.services, short));
    if (problem)
      throw new RefusedError("invalid-scaling", {
        service: pass.fullName(short),
        key: problem.key,
        problem: problem.message,
      });
  }
  const exclusiveWarnings = checkExclusive(pass, release);
  refuseCycles(pass, release);
  const warnings = release.members.flatMap((short) => [
    ...checkChangeOfMode(pass, release, short),
    ...orderWarnings(pass, release, short),
    ...placementWarnings(pass, release, short),
    ...platformWarnings(pass, release, short),
  ]);
  warnings.push(
    ...exclusiveWarnings,
    ...checkScaledToZero(pass, release),
    ...interruptionWarnings(pass, release),
    ...callWarnings(pass, release),
  );
  refuseInfeasible(pass, release);
  return warnings;
}

function refuseClash(
  [name, spec]: Named,
  [otherName, other, isHidden]: Named,
  sameStack?: { isCarried: boolean },
): void {
  if (name === otherName) throw new RefusedError("service-name-taken", { service: name });
  const overlap = spec.ingress.ports.find((port) => other.ingress.ports.some((taken) => portsOverlap(port, taken)));
  const port = overlap ? listenerKey(overlap) : (takesHostPort(spec, other) ?? takesHostPort(other, spec));
  const takenRoutes = new Set(other.ingress.routes.map(routeKey));
  const route = spec.ingress.routes.map(routeKey).find((key) => takenRoutes.has(key));
  const what = port ? `port ${port}` : route && `the route ${route}`;
  if (!what) return;
  // The port may be the other service's, so the author is not told its address.
  const wanted = isHidden && port ? `port ${port.replace(/^.*:/, "")}` : what;
  if (sameStack)
    throw new RefusedError("port-or-route-repeated", { service: name, wanted, other: otherName, ...sameStack });
  throw new RefusedError("port-or-route-taken", { service: name, wanted, other: isHidden ? undefined : otherName });
}

function refuseInvalidSchedule(pass: StackPass, { services }: Release, short: string): void {
  const problem = scheduleProblem(services, short);
  if (problem) throw new RefusedError("invalid-schedule", { service: pass.fullName(short), problem });
}

function refuseCycles(pass: StackPass, release: Release): void {
  const stages = stagesOf(gatesOf(pass, release));
  const stuck = release.members.filter((short) => !stages.has(short));
  if (stuck.length > 0) throw new RefusedError("dependency-cycle", { services: stuck });
}

function orderWarnings(pass: StackPass, release: Release, short: string): string[] {
  const spec = release.services[short]!;
  if (spec.job || ![spec.update, spec.rollback].some((config) => config?.order === "start-first")) return [];
  const name = pass.fullName(short);
  const obstacle = obstacleToStartFirst(spec);
  if (obstacle) return [`${name} is updated stop-first, not start-first, because ${obstacle}.`];
  if (!writesData(spec.template) || spec.sharesData) return [];
  return [
    `${name} is start-first and writes to a volume, so two of its tasks will use the same data at once. If it cannot do that, use stop-first.`,
  ];
}

function platformWarnings(pass: StackPass, release: Release, short: string): string[] {
  const { template, placement } = release.services[short]!;
  const { platform } = template.options;
  const candidates = pass.input.nodes.filter((node) => !unmetConstraint(node, placement.constraints));
  if (!platform || candidates.length === 0 || candidates.some((node) => runsNatively(node, platform))) return [];
  return [
    `No node that ${pass.fullName(short)} may run on is ${platform}, so it starts only if its node emulates that. Add such a node, or remove "platform".`,
  ];
}

function placementWarnings(pass: StackPass, release: Release, short: string): string[] {
  const { nodes } = pass.input;
  const { services } = release;
  const { placement, mode, template } = services[short]!;
  const fits = (node: Node, member: string): boolean => !unmetConstraint(node, services[member]!.placement.constraints);
  if (!nodes.some((node) => fits(node, short))) {
    const constraints = placement.constraints.map(describeConstraint).join(", ");
    return nodes.length === 0
      ? []
      : [`No node meets the constraints of ${pass.fullName(short)} (${constraints}). See: baton node ls`];
  }
  if (nodes.length < 2 || template.networking !== "bridge") return [];
  const sharesNetwork = (other: ServiceSpec): boolean =>
    other.template.networks.some(
      ({ name, external }) => !external && template.networks.some((own) => own.name === name),
    );
  if (mode === "global" && Object.entries(services).some(([name, other]) => name !== short && sharesNetwork(other))) {
    return [
      `${pass.fullName(short)} reaches other services by name on its own node alone. To reach all: baton network enable`,
    ];
  }

  const group = groupOf(pass, services, short);
  if (!group) return [];
  const members = bridgedWith(services, short);
  const isEachPossible = members.every((member) => nodes.some((node) => fits(node, member)));
  const hasCommonNode = nodes.some(
    (node) => !unmetConstraint(node, group.constraints) && (group.nodes?.includes(node.id) ?? true),
  );
  if (isEachPossible && !hasCommonNode) throw new RefusedError("no-common-node", { services: members });
  return [`${members.join(", ")} share a network, so they are kept on one node. To spread them: baton network enable`];
}

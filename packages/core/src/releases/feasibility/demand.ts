// What a release needs of the nodes, and what running tasks have claimed. It is optimistic, so that nothing possible is
// refused: a drained or lost node may return, and a changing service may free all its claims.
import { isSame } from "../../digest.ts";
import type { Node } from "../../model/node.ts";
import type { Claims, Service, ServiceTarget } from "../../model/service.ts";
import { mayBeOneShot, type ServiceSpec } from "../../model/spec.ts";
import type { Release } from "../../model/stack.ts";
import { unmetConstraint } from "../../placement/constraints.ts";
import { isSharedVolume, localData } from "../../placement/data.ts";
import { isOnHold } from "../../recovery/marks.ts";
import { formerNames } from "../renames.ts";
import type { StackPass } from "../stack-pass.ts";
import { targetOf } from "../targets.ts";

/** One service that the release has to place tasks for, or take tasks from. */
export interface Demand {
  short: string;
  name: string;
  spec: ServiceSpec;
  /** How many of its tasks must run at once. */
  tasks: number;
  /** The nodes that may run them. */
  nodes: Node[];
  runsOnce: boolean;
  /** A bridge network keeps all its tasks on one node. */
  isOnOneNode: boolean;
  /** Its first new task must run beside all the old ones. */
  overlaps: boolean;
  /** It stops tasks without having to place one first. */
  shrinks: boolean;
  /** What its running tasks take up. */
  claimed?: Claims;
  /** The nodes that have its data, if every slot is pinned. */
  pinnedTo?: Node[];
}

export interface Forecast {
  demands: Demand[];
  /** The claims that stay until the release has succeeded. This includes most services that it prunes. */
  lasting: Claims[];
}

type Target = Omit<ServiceTarget, "serial">;

const placementOf = ({ spec, group }: Target): unknown => [
  spec.mode,
  spec.placement,
  spec.imageNodes,
  spec.autoscale,
  group,
];

const isSteady = ({ target, status, generation }: Service, pass: StackPass): boolean =>
  !isOnHold({ generation }, pass.input.generation) &&
  status?.serial === target.serial &&
  status.settled &&
  !target.removing &&
  !target.spec.autoscale &&
  !target.spec.job &&
  !mayBeOneShot(target.spec);

/** The nodes with the service's own data, if each slot that it will have is pinned. */
function pinnedNodes(pass: StackPass, short: string, { spec, replicas }: Target): Node[] | undefined {
  const name = pass.fullName(short);
  const slots = Object.keys(pass.activeService(short)?.slots ?? {});
  if (spec.mode === "global" || spec.autoscale || replicas === 0 || slots.length !== replicas) return undefined;
  const nodes = slots.map((slot) => {
    const pin = pass.input.pins?.find((one) => one.service === name && one.slot === slot && !one.tentative);
    const isBinding = pin && localData(spec.template, name, slot).some((data) => pin.data.includes(data));
    return isBinding ? pass.input.nodes.find(({ id, removing }) => id === pin.node && !removing) : undefined;
  });
  return nodes.every((node) => node !== undefined) ? [...new Set(nodes)] : undefined;
}

/** A new service that shares a local volume with another prefers the nodes that have that volume. */
function besideSharedVolume(pass: StackPass, name: string, spec: ServiceSpec, nodes: Node[]): Node[] {
  const { pins = [] } = pass.input;
  const volumes = localData(spec.template, name, "1").filter(isSharedVolume);
  if (spec.mode === "global" || volumes.length === 0 || pins.some(({ service }) => service === name)) return nodes;
  const sharing = pins.filter(({ data }) => data.some((one) => volumes.includes(one)));
  const beside = nodes.filter(({ id }) => sharing.some(({ node }) => node === id));
  return beside.length > 0 ? beside : nodes;
}

function demandOf(pass: StackPass, release: Release, short: string, claimed: Claims | undefined): Demand | undefined {
  const next = targetOf(pass, release, short, release.cause === "rollback" ? "rollback" : "update");
  const { spec, replicas } = next;
  const active = pass.activeService(short);
  const runsOnce = spec.job || mayBeOneShot(spec);
  if (runsOnce && active?.target.revision === next.revision && active.status?.settled) return undefined;
  const steady = active && isSteady(active, pass) ? active : undefined;
  const before = steady?.target;
  const isReplaced = before?.revision !== next.revision || before.spec.mode !== spec.mode;
  if (before && !isReplaced && before.replicas === replicas && isSame(placementOf(before), placementOf(next)))
    return undefined;

  const isGlobal = spec.mode === "global";
  const pinnedTo = runsOnce ? undefined : pinnedNodes(pass, short, next);
  const nodes = (pinnedTo ?? pass.input.nodes).filter(
    (node) =>
      !unmetConstraint(node, spec.placement.constraints) &&
      (spec.imageNodes?.includes(node.id) ?? true) &&
      (!isGlobal || (node.availability === "active" && node.state === "ready")),
  );
  const count = spec.autoscale ? Math.max(1, spec.autoscale.min) : replicas;
  const name = pass.fullName(short);
  return {
    short,
    name,
    spec,
    // Tasks that run once can run one after another.
    tasks: isGlobal ? nodes.length : runsOnce ? Math.min(1, count) : count,
    nodes: besideSharedVolume(pass, name, spec, nodes),
    runsOnce,
    isOnOneNode: next.group !== undefined && localData(spec.template, name, "1").length === 0,
    overlaps: isReplaced && next.config.order === "start-first",
    shrinks:
      before !== undefined &&
      (isGlobal
        ? nodes.length < steady!.status!.wanted
        : count < (before.spec.mode === "global" ? steady!.status!.wanted : before.replicas)),
    claimed,
    pinnedTo,
  };
}

export function forecastOf(pass: StackPass, release: Release): Forecast {
  const { services, claims = [], otherReleases } = pass.input;
  const changingStacks = new Set(otherReleases.map(({ stack }) => stack));
  const steady = new Set(
    services.filter((service) => isSteady(service, pass) && !changingStacks.has(service.stack)).map(({ name }) => name),
  );
  const claimed = new Map(claims.filter(({ service }) => steady.has(service)).map((one) => [one.service, one]));
  const demands = release.members.flatMap(
    (short) => demandOf(pass, release, short, claimed.get(pass.fullName(short))) ?? [],
  );
  for (const { name } of demands) claimed.delete(name);
  // A renamed service is stopped before its successor starts.
  for (const { short } of demands)
    for (const name of formerNames(pass, release, short)) claimed.delete(pass.fullName(name));
  return { demands, lasting: [...claimed.values()] };
}

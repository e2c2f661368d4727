import { getsVip } from "../calls/eligibility.ts";
import { digest } from "../digest.ts";
import { rolloutOf, type Service, type ServiceTarget } from "../model/service.ts";
import type { ServiceSpec } from "../model/spec.ts";
import type { Release } from "../model/stack.ts";
import type { Version } from "../model/task.ts";
import { possibleConfig } from "../placement/start-first.ts";
import { isCrashLooping } from "../planner/failures/crash-loop.ts";
import { mentionsHost } from "../scaling/rules.ts";
import { areSameVersions } from "./history.ts";
import { stoppingWriters } from "./renames.ts";
import type { StackPass } from "./stack-pass.ts";

export const revisionOf = ({ template, job }: ServiceSpec): string => digest([template, job]);

/** Whether another service could call this one by name. On an external network, Baton assumes so. */
export function hasPeers(pass: StackPass, services: Record<string, ServiceSpec>, short: string): boolean {
  const others = [
    ...Object.entries(services).flatMap(([name, spec]) => (name === short ? [] : spec)),
    ...pass.input.services.flatMap(({ stack, target }) => (stack === pass.name ? [] : target.spec)),
  ];
  return services[short]!.template.networks.some(
    ({ name, external }) =>
      external === true ||
      !name.startsWith(`${pass.name}_`) ||
      others.some(({ template }) => template.networks.some((network) => network.name === name)),
  );
}

/** A global service is on every node anyway, and Baton cannot know how far a network of the user's own reaches. */
function bridgesOf({ mode, template }: ServiceSpec): string[] {
  if (mode === "global" || template.networking !== "bridge") return [];
  return template.networks.filter(({ external, driver }) => !external && !driver).map(({ name }) => name);
}

/** The services that bridge networks tie to one node with this one, itself included. */
export function bridgedWith(services: Record<string, ServiceSpec>, short: string): string[] {
  const group = new Set([short]);
  const bridges = new Set<string>();
  for (const member of group) {
    for (const bridge of bridgesOf(services[member]!)) {
      if (bridges.has(bridge)) continue;
      bridges.add(bridge);
      for (const [name, spec] of Object.entries(services)) if (bridgesOf(spec).includes(bridge)) group.add(name);
    }
  }
  return [...group].toSorted();
}

export function groupOf(pass: StackPass, services: Record<string, ServiceSpec>, short: string): ServiceTarget["group"] {
  const members = bridgedWith(services, short);
  if (members.length === 1) return undefined;
  const specs = members.map((name) => services[name]!);
  const nodeLists = specs
    .flatMap(({ imageNodes, livePaths }) => [imageNodes, livePaths && [livePaths.node]])
    .filter((ids) => ids !== undefined);
  const platforms = specs.flatMap(
    ({ template, imagePlatforms }) => template.options.platform ?? (imagePlatforms?.length === 1 ? imagePlatforms : []),
  );
  return {
    services: members.filter((name) => name !== short).map((name) => pass.fullName(name)),
    constraints: specs.flatMap(({ placement }) => placement.constraints),
    nodes: nodeLists[0]?.filter((node) => nodeLists.every((list) => list.includes(node))),
    platforms: platforms.length > 0 ? platforms : undefined,
  };
}

export function versionOf({ target: { release, revision, spec } }: Service): Version {
  return { release, revision, template: spec.template, job: spec.job, ingress: spec.ingress };
}

export function hasVip(pass: StackPass, { services, replicas }: Release, short: string): boolean {
  const hadVip = pass.services.get(short)?.target.hasVip ?? pass.orphansOf(short).some(({ vipBridges }) => vipBridges);
  return getsVip(services[short]!, replicas[short] ?? 1, pass.input.nodes, hadVip);
}

function hasDirectCallers(pass: StackPass, release: Release, short: string): boolean {
  const names = [short, pass.fullName(short)].map((name) => `tasks.${name}`);
  const specs = [...Object.values(release.services), ...pass.input.services.map(({ target }) => target.spec)];
  return specs.some(({ template }) => mentionsHost(template, names));
}

function stableVersion(service: Service | undefined, nextRevision: string): Version | undefined {
  if (!service) return undefined;
  const { stable, paused, handedOver } = service.target;
  const version = rolloutOf(service)?.state === "complete" && !paused && !handedOver ? versionOf(service) : stable;
  return version?.revision === nextRevision ? undefined : version;
}

export function targetOf(
  pass: StackPass,
  release: Release,
  short: string,
  kind: "update" | "rollback",
): Omit<ServiceTarget, "serial"> {
  const spec = release.services[short]!;
  // A rollback uses the `rollback_config` of the version that it undoes, which is the most recent one.
  const config =
    kind === "update" ? spec.update : (pass.services.get(short)?.target.spec.rollback ?? spec.rollback ?? spec.update);
  const isRepeated = (): boolean =>
    areSameVersions(pass.releases.get(release.number - 1)?.services ?? {}, release.services);
  const service = pass.activeService(short);
  // A service that the release prunes goes on calling until the rollout is over.
  const present = [...pass.services].map(([name, { target }]) => [name, target.spec] as const);
  return {
    kind,
    release: release.number,
    spec,
    revision: revisionOf(spec),
    replicas: release.replicas[short] ?? 1,
    config: possibleConfig(spec, config),
    stable: stableVersion(service, revisionOf(spec)),
    repeated: (service && isCrashLooping(service) && isRepeated()) || undefined,
    hasPeers: hasPeers(pass, { ...Object.fromEntries(present), ...release.services }, short),
    hasVip: hasVip(pass, release, short) || undefined,
    hasDirectCallers: hasDirectCallers(pass, release, short) || undefined,
    group: groupOf(pass, release.services, short),
    takesOverFrom: stoppingWriters(pass, short, spec),
  };
}

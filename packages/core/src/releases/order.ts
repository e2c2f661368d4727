import { goesBackOnData, rolloutOf, type Service } from "../model/service.ts";
import { Dependency, mayBeOneShot, type ServiceSpec } from "../model/spec.ts";
import type { Release } from "../model/stack.ts";
import { reachable } from "../reachable.ts";
import { isAdopting } from "../recovery/marks.ts";
import type { StackPass } from "./stack-pass.ts";
import { revisionOf } from "./targets.ts";

export type Gate = { service: string; condition: ServiceSpec["dependsOn"][string] };

/**
 * What each member of a release waits for: its `depends_on`, and, if it has tasks already, every one-shot service of
 * the release. A failed migration then leaves old tasks alone, except those of the services that it depends on.
 */
export function gatesOf(pass: StackPass, release: Release): Map<string, Gate[]> {
  const members = new Set(release.members);
  const hasTasks = (short: string): boolean =>
    pass.activeService(short) !== undefined || pass.orphansOf(short).length > 0;
  const oneShots = release.members.filter((short) => {
    const spec = release.services[short]!;
    const service = pass.activeService(short);
    return (
      (spec.job || mayBeOneShot(spec)) &&
      !spec.schedule &&
      (service?.target.revision !== revisionOf(spec) || rolloutOf(service)?.state !== "complete")
    );
  });
  const excluding = (short: string): string[] =>
    release.services[short]?.job
      ? []
      : release.members.filter((name) => release.services[name]!.exclusive?.includes(short));
  const goFirst = reachable(oneShots, (short) => [
    ...Object.keys(release.services[short]?.dependsOn ?? {}),
    ...excluding(short),
  ]);
  return new Map(
    release.members.map((short) => {
      const declared = Object.entries(release.services[short]!.dependsOn).filter(([name]) => members.has(name));
      const gates: Gate[] = declared.map(([service, condition]) => ({ service, condition }));
      if (hasTasks(short) && !goFirst.has(short)) {
        gates.push(...oneShots.map((service): Gate => ({ service, condition: "completed" })));
      }
      gates.push(...excluding(short).map((service): Gate => ({ service, condition: "completed" })));
      return [short, gates];
    }),
  );
}

/** The members that one waits for, directly or through others. */
export function awaitedBy(gates: Map<string, Gate[]>, short: string): Set<string> {
  const awaited = reachable([short], (name) => gates.get(name)?.map(({ service }) => service) ?? []);
  awaited.delete(short);
  return awaited;
}

export function isOpen({ condition }: Pick<Gate, "condition">, { target, rollout, status }: Service): boolean {
  if (rollout?.serial !== target.serial || status?.serial !== target.serial) return false;
  if (rollout.state === "complete") return true;
  if (condition === "completed") return status.completed === status.wanted && status.settled;
  return (condition === "healthy" ? status.upToDate : status.started) >= status.wanted;
}

/** The parts of a service's state that matter to its stack's planner, which is woken only when they change. */
export function milestonesOf(service: Service): unknown[] {
  const { rollout, status } = service;
  const gates = Dependency.options.map((condition) => isOpen({ condition }, service));
  return [
    rollout?.serial,
    rollout?.state,
    status?.serial,
    status?.settled,
    isAdopting(service),
    goesBackOnData(service),
    status?.suspension,
    status?.exclusive,
    service.restart?.state,
    ...gates,
  ];
}

/** Each member's place in the order, from 1. Members of a dependency cycle are left out. */
export function stagesOf(gates: Map<string, Gate[]>): Map<string, number> {
  const stages = new Map<string, number>();
  for (let stage = 1; ; stage++) {
    const next = [...gates].filter(
      ([short, own]) => !stages.has(short) && own.every(({ service }) => stages.has(service)),
    );
    if (next.length === 0) return stages;
    for (const [short] of next) stages.set(short, stage);
  }
}

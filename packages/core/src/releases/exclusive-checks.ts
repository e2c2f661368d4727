import type { ServiceSpec } from "../model/spec.ts";
import type { Release } from "../model/stack.ts";
import { fixedHostPorts } from "../placement/claims.ts";
import { reachable } from "../reachable.ts";
import { RefusedError } from "../refusals.ts";
import type { StackPass } from "./stack-pass.ts";
import { revisionOf } from "./targets.ts";

type Specs = Record<string, Pick<ServiceSpec, "dependsOn" | "exclusive" | "job">>;

export interface ExclusiveProblem {
  /** A clause that follows `x-baton.exclusive`. */
  message: string;
  /** The place in the list of the name that it is about. */
  index?: number;
  unknownName?: string;
}

/** What is wrong with one service's `exclusive`, given all the services of its stack. */
export function exclusiveProblem(services: Specs, short: string): ExclusiveProblem | undefined {
  const { exclusive = [], job } = services[short]!;
  if (exclusive.length > 0 && !job) return { message: 'is only for a service that runs once: give it restart: "no"' };
  const needed = reachable(exclusive.length > 0 ? [short] : [], (name) => Object.keys(services[name]?.dependsOn ?? {}));
  for (const [index, name] of exclusive.entries()) {
    if (name === short) return { index, message: `cannot name ${short} itself` };
    if (!Object.hasOwn(services, name))
      return { index, message: `names ${name}, which is no service of this stack`, unknownName: name };
    if (needed.has(name) && !services[name]!.job)
      return { index, message: `would stop ${name}, which ${short} depends on; remove it from one of the two` };
  }
  return undefined;
}

/** Refuses an `exclusive` that cannot work. Returns warnings of what the stop of the named services costs. */
export function checkExclusive(pass: StackPass, { services, members }: Release): string[] {
  for (const short of members) {
    const problem = exclusiveProblem(services, short);
    if (problem)
      throw new RefusedError("invalid-exclusive", { service: pass.fullName(short), problem: problem.message });
  }
  return members.flatMap((short) => {
    const oneShot = services[short]!;
    if (pass.activeService(short)?.target.revision === revisionOf(oneShot)) return [];
    return (oneShot.exclusive ?? []).flatMap((name) => {
      const { target, status } = pass.activeService(name) ?? {};
      if (!target || !status?.ready) return [];
      const start = `${pass.fullName(name)} is stopped while ${pass.fullName(short)} runs`;
      const { template } = target.spec;
      const isDirect = fixedHostPorts(template).length > 0 || template.options.networkMode === "host";
      const skipsCanary = services[name]!.canary && target.revision !== revisionOf(services[name]!);
      return [
        ...(isDirect ? [`${start}. Traffic to its host ports passes no edge, and will fail meanwhile.`] : []),
        ...(skipsCanary ? [`${start}, so its new version gets no canary.`] : []),
      ];
    });
  });
}

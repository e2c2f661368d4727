// Guarantee 12: a renamed service never runs at the same time as the old one whose data it takes over.
import { mayShareData, type ServiceSpec } from "../model/spec.ts";
import type { Release } from "../model/stack.ts";
import type { Template } from "../model/template.ts";
import { commonData } from "../placement/data.ts";
import { RefusedError } from "../refusals.ts";
import { presentServices } from "./removal.ts";
import type { StackPass } from "./stack-pass.ts";

/** The data that both write to, unless one says that this is meant. Jobs run beside services by design. */
export function contestedData(a: ServiceSpec, b: ServiceSpec): string | undefined {
  return mayShareData(a) || mayShareData(b) ? undefined : commonData(a.template, b.template);
}

/** What a service runs. After lost writes, only its containers may tell. */
function runningTemplate(pass: StackPass, short: string): Template | undefined {
  const target = pass.activeService(short)?.target;
  if (target) return target.handedOver ? undefined : target.spec.template;
  return pass.orphansOf(short).at(-1)?.template;
}

/** The data of `old` that a service would begin to write to. Services that already share theirs go on doing so. */
function dataTaken(pass: StackPass, short: string, spec: ServiceSpec, old: ServiceSpec): string | undefined {
  const running = runningTemplate(pass, short);
  return running && commonData(running, old.template) ? undefined : contestedData(spec, old);
}

/** The pruned services whose data this one takes over.  They must exit before it starts. */
export function formerNames(pass: StackPass, release: Release, short: string): string[] {
  return release.prune.filter((name) => {
    const old = pass.activeService(name)?.target.spec;
    return old && dataTaken(pass, short, release.services[short]!, old);
  });
}

/** Stops a service's tasks, but keeps its count and its data's version in case the release is rolled back. */
export function handOverData(pass: StackPass, short: string): void {
  const { target } = pass.services.get(short)!;
  if (target.handedOver) return;
  pass.retarget(short, { ...target, kind: "scale", paused: undefined, skipJobs: undefined, handedOver: true });
}

/** The full names of the services that are stopping, and whose exit this one has to wait for. */
export function stoppingWriters(pass: StackPass, short: string, spec: ServiceSpec): string[] | undefined {
  const awaited = pass.services.get(short)?.target.takesOverFrom ?? [];
  const names = [...pass.services].flatMap(([other, { name, target }]) => {
    const isStopping = other !== short && (target.handedOver || target.removing);
    return isStopping && (awaited.includes(name) || dataTaken(pass, short, spec, target.spec)) ? name : [];
  });
  return names.length > 0 ? names : undefined;
}

/** A service that is gone, or that a deploy has brought back to share its data, is no longer waited for. */
export function endHandovers(pass: StackPass): void {
  for (const [short, { target }] of pass.services) {
    if (!target.takesOverFrom) continue;
    const left = target.takesOverFrom.filter((name) =>
      [...pass.services.values()].some((old) => old.name === name && (old.target.handedOver || old.target.removing)),
    );
    if (left.length < target.takesOverFrom.length)
      pass.amend(short, { takesOverFrom: left.length > 0 ? left : undefined });
  }
}

/** `named` are the services that the change names. The release only carries over or prunes the others. */
export function refuseSecondWriters(pass: StackPass, release: Release, named: string[]): void {
  const others = [...new Set([...presentServices(pass), ...Object.keys(release.services)])].filter(
    (name) => !named.includes(name),
  );
  for (const short of named) {
    const spec = release.services[short]!;
    for (const name of others) {
      const isOnHold = pass.isServiceOnHold(name) || pass.orphansOf(name).length > 0;
      if (!isOnHold && !Object.hasOwn(release.services, name)) continue;
      const found = pass.orphansOf(name).at(-1);
      const old =
        release.services[name] ??
        pass.services.get(name)?.target.spec ??
        (found && { ...spec, template: found.template, job: found.job });
      const data = old && dataTaken(pass, short, spec, old);
      if (data)
        throw new RefusedError("second-writer", { stack: pass.name, service: short, other: name, data, isOnHold });
    }
  }
}

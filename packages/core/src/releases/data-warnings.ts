import { mayShareData, type ServiceSpec } from "../model/spec.ts";
import type { Release } from "../model/stack.ts";
import type { Mount } from "../model/template.ts";
import { commonData, dataOfAllSlots, isWritableData } from "../placement/data.ts";
import { contestedData, formerNames } from "./renames.ts";
import type { StackPass } from "./stack-pass.ts";

/** Warnings about a release's effect on data. `named` are the services that its change names. */
export function dataWarnings(pass: StackPass, release: Release, named: string[]): string[] {
  return named.flatMap((short) => [
    ...secondTaskWarnings(pass, short, release.services[short]!, release.replicas[short]!),
    ...emptyStartWarnings(pass, short, release.services[short]!),
    ...formerNames(pass, release, short).map((name) => {
      const data = contestedData(release.services[short]!, pass.services.get(name)!.target.spec);
      return `${pass.fullName(short)} takes over ${data} from ${pass.fullName(name)}, which is stopped first. Neither answers in between.`;
    }),
  ]);
}

const mostTasks = ({ autoscale }: ServiceSpec, replicas: number): number => autoscale?.max ?? replicas;

export function secondTaskWarnings(pass: StackPass, short: string, spec: ServiceSpec, replicas: number): string[] {
  const before = pass.activeService(short)?.target;
  if (!before || spec.mode === "global" || mayShareData(spec)) return [];
  if (mostTasks(before.spec, before.replicas) > 1 || mostTasks(spec, replicas) < 2) return [];
  const isOnlyWriter = (mount: Mount): boolean =>
    commonData({ mounts: [mount] }, before.spec.template) !== undefined &&
    [...pass.services].every(
      ([name, { target }]) =>
        name === short || target.spec.job || !commonData({ mounts: [mount] }, target.spec.template),
    );
  const data = dataOfAllSlots({ mounts: spec.template.mounts.filter(isOnlyWriter) });
  if (data.length === 0) return [];
  return [
    `${pass.fullName(short)} was the only writer of ${data.join(", ")}, and gets a second task. On one node both write to the same data, which corrupts a database; on another node a local volume starts empty. If this is meant, set x-baton.shares_data: true.`,
  ];
}

const sourceOf = (mount: Mount): string | undefined => (mount.type === "tmpfs" ? undefined : mount.source);

function emptyStartWarnings(pass: StackPass, short: string, { template }: ServiceSpec): string[] {
  const before = pass.activeService(short)?.target.spec.template.mounts.filter(isWritableData) ?? [];
  const wasUsed = (source: string): boolean =>
    [...pass.releases.values()].some(
      ({ state, services }) =>
        state === "succeeded" &&
        Object.values(services).some((spec) => spec.template.mounts.some((mount) => sourceOf(mount) === source)),
    );
  return before.flatMap((old) => {
    const mount = template.mounts.find(({ target }) => target === old.target);
    if (!mount || mount.type === "tmpfs" || (mount.type === "bind" && mount.project)) return [];
    const [from, to] = [sourceOf(old), mount.source];
    if (from === to || (to && wasUsed(to))) return [];
    const unnamed = "an anonymous volume";
    const keep = from && old.type === "volume" ? ` To keep using it, give the volume "name: ${from}".` : "";
    return `${pass.fullName(short)} mounts ${to ?? unnamed} at ${old.target} in place of ${from ?? unnamed}, so it starts empty unless that already has data. The old data is kept, but not copied.${keep}`;
  });
}

export function leftRunningWarnings(pass: StackPass, release: Release, named: string[]): string[] {
  const left = Object.keys(release.services).filter((short) => !named.includes(short));
  if (left.length === 0) return [];
  const names = left.map((short) => pass.fullName(short)).join(", ");
  const [verb, them] = left.length === 1 ? ["is", "it"] : ["are", "them"];
  return [`${names} ${verb} not in the file, and ${verb} left running. To remove ${them}, deploy with --prune.`];
}

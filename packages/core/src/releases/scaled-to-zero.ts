// A file with no `replicas` keeps the current count, also where `scale` has set it to 0.
import type { Release } from "../model/stack.ts";
import { RefusedError } from "../refusals.ts";
import type { StackPass } from "./stack-pass.ts";
import { revisionOf } from "./targets.ts";

function hasNoTasks({ services, replicas }: Release, short: string): boolean {
  const spec = services[short];
  return spec?.mode === "replicated" && !spec.autoscale && replicas[short] === 0;
}

/** The services that have no tasks though the file does not ask for that. */
export const scaledToZero = (release: Release): string[] =>
  Object.keys(release.services).filter(
    (short) => hasNoTasks(release, short) && release.services[short]!.replicas !== 0,
  );

function startsTasks(pass: StackPass, release: Release, short: string): boolean {
  if (hasNoTasks(release, short)) return false;
  const { target } = pass.activeService(short) ?? {};
  if (!target) return pass.orphansOf(short).length === 0;
  if (release.replicas[short]! > target.replicas) return true;
  // A service that runs must always be able to go back.
  return release.cause !== "rollback" && target.revision !== revisionOf(release.services[short]!);
}

/** Refuses to start a service whose dependency was scaled to 0, and returns a warning for each that stays at 0. */
export function checkScaledToZero(pass: StackPass, release: Release): string[] {
  const stopped = scaledToZero(release);
  const dependenciesOf = (short: string): string[] => Object.keys(release.services[short]!.dependsOn);

  for (const short of release.members) {
    const missing = dependenciesOf(short).filter((name) => stopped.includes(name));
    if (missing.length === 0 || !startsTasks(pass, release, short)) continue;
    const names = missing.map((name) => pass.fullName(name));
    throw new RefusedError("dependency-at-zero", { service: pass.fullName(short), stopped: names });
  }
  return release.members.flatMap((short) => {
    const name = pass.fullName(short);
    if (stopped.includes(short))
      return `${name} stays at 0 replicas, as it was scaled. To start it: baton scale ${name}=1`;
    if (hasNoTasks(release, short)) return [];
    return dependenciesOf(short)
      .filter((other) => hasNoTasks(release, other))
      .map((other) => `${name} runs without ${pass.fullName(other)}, which it depends on and which has 0 replicas.`);
  });
}

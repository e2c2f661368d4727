import type { Service } from "../model/service.ts";
import { mayBeOneShot, type ServiceSpec } from "../model/spec.ts";
import { projectMountsOf } from "../project-files.ts";
import type { Release, Stack } from "../model/stack.ts";
import { isStopped } from "../model/suspension.ts";
import { shortNameOf } from "../model/task.ts";
import { rollbackTarget } from "./history.ts";

/** Guarantee 11: one reason to keep an image. */
export interface ImageNeed {
  stack: string;
  pinned: string;
  spec: ServiceSpec;
  /** Set if it holds project files, and is not the image that the service runs. */
  path?: string;
  /**
   * `running`: a service runs it, so its containers keep it. `idle`: a service has it, but may have no container.
   * `previous`: one of a service's last two good images, or one that the next rollback would start.
   * `history`: only another kept release has it.
   */
  use: "running" | "idle" | "previous" | "history";
}

/** What one stack needs. `services` are its own. */
export function imageNeedsOf(stack: Stack, releases: Release[], services: Service[]): ImageNeed[] {
  const needs: ImageNeed[] = [];
  const add = (spec: ServiceSpec, use: ImageNeed["use"], filesUse = use): void => {
    const pinned = spec.template.pinnedImage;
    const need = { stack: stack.name, spec };
    if (pinned !== undefined) needs.push({ ...need, pinned, use: stack.removing ? "history" : use });
    for (const { project } of projectMountsOf(spec.template))
      needs.push({ ...need, pinned: project.pin, path: project.path, use: stack.removing ? "history" : filesUse });
  };
  const releaseSpec = (release: number, service: string): ServiceSpec | undefined =>
    releases.find(({ number }) => number === release)?.services[shortNameOf({ stack: stack.name, service })];
  for (const service of services) {
    const { name, target, dataVersion } = service;
    const { spec, replicas } = target;
    const mayHaveNoTask =
      spec.job ||
      isStopped(service) ||
      mayBeOneShot(spec) ||
      (spec.mode === "replicated" && (spec.autoscale?.min ?? replicas) === 0);
    if (target.removing) continue;
    // No task is a container of the image that holds its project files, so that always needs a guard.
    add(spec, mayHaveNoTask ? "idle" : "running", "idle");
    // An automatic rollback stops at this version, also if its release failed.
    if (dataVersion && dataVersion.revision !== target.revision)
      add({ ...(releaseSpec(dataVersion.release, name) ?? spec), template: dataVersion.template }, "previous");
  }
  for (const spec of Object.values(rollbackTarget(releases, services)?.services ?? {})) add(spec, "previous");

  const newestFirst = releases.toSorted((a, b) => b.number - a.number);
  const lastTwoGood = newestFirst.filter(({ state }) => state === "succeeded").slice(0, 2);
  // Counted by image, since a rollback passes over releases that changed nothing.
  const goodPins = new Map(
    lastTwoGood.flatMap((release) => Object.keys(release.services)).map((short) => [short, new Set<unknown>()]),
  );
  for (const release of newestFirst) {
    for (const [short, spec] of Object.entries(release.services)) {
      const pins = release.state === "succeeded" ? goodPins.get(short) : undefined;
      if (pins && pins.size < 2) pins.add(spec.template.pinnedImage);
      add(
        spec,
        pins?.has(spec.template.pinnedImage) ? "previous" : "history",
        lastTwoGood.includes(release) ? "previous" : "history",
      );
    }
  }
  return needs;
}

/** By pin: the images that no running container protects from `docker image prune -a`, and that are still needed. */
export function imagesToGuard(needs: ImageNeed[]): Map<string, ImageNeed> {
  const running = new Set(needs.filter(({ use }) => use === "running").map(({ pinned }) => pinned));
  const guarded = needs.filter(({ use, pinned }) => use !== "history" && !running.has(pinned));
  return new Map(guarded.map((need) => [need.pinned, need]));
}

import type { ServiceStatus } from "../../model/service.ts";
import { isReady } from "../../model/task.ts";
import type { PassView } from "../pass.ts";

/** The ready tasks of other versions than the target, oldest first. */
export function outdatedVersions(pass: PassView): ServiceStatus["outdated"] {
  const versions = new Map<string, NonNullable<ServiceStatus["outdated"]>[number]>();
  for (const task of pass.tasks.toSorted((a, b) => a.release - b.release)) {
    const { revision, release, template } = task;
    if (!isReady(task) || revision === pass.target.revision) continue;
    versions.set(revision, { release, image: template.image, tasks: (versions.get(revision)?.tasks ?? 0) + 1 });
  }
  return versions.size > 0 ? [...versions.values()] : undefined;
}

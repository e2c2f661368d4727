// Guarantee 12 within one service: no version starts on data that a newer one was ready on, and none beside its old self.
import { goesBackOnData } from "../model/service.ts";
import { isCanarySlot, type Version } from "../model/task.ts";
import { hasWritableData } from "../placement/data.ts";
import type { Pass } from "./pass.ts";

/** Another service's exit wakes nobody. */
const LOOK_AGAIN_MS = 500;

/** A canary task has volumes of its own, and an adopted task's template is not whole. */
export function recordDataVersion(pass: Pass): void {
  for (const task of pass.tasks) {
    if (task.readyAt === undefined || task.adopted || isCanarySlot(task.slot) || !hasWritableData(task)) continue;
    const { release, revision, template, job, ingress } = task;
    if (release > (pass.dataVersion?.release ?? 0)) pass.dataVersion = { release, revision, template, job, ingress };
  }
}

export const isOlderThanData = ({ dataVersion }: Pass, { release, revision }: Version): boolean =>
  dataVersion !== undefined && release < dataVersion.release && revision !== dataVersion.revision;

/** A task got ready just as its release was rolled back. The stack's planner is woken, and corrects the target. */
export const awaitsNewTarget = ({ target, dataVersion }: Pass): boolean => goesBackOnData({ target, dataVersion });

/** A service's claims last until its containers were seen to exit and were removed. */
export function awaitsHandover(pass: Pass, slot: string): boolean {
  const holder = pass.input.claims.find(
    ({ service, nodes }) =>
      pass.target.takesOverFrom?.includes(service) && Object.values(nodes).some(({ tasks }) => tasks > 0),
  );
  if (!holder) return false;
  pass.explain(slot, `waits for ${holder.service}, which has its data, to exit`);
  pass.wakeBy(pass.now + LOOK_AGAIN_MS);
  return true;
}

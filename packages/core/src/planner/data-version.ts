// Guarantee 12 within one service: no version starts on data that a newer one was ready on, and none beside its old self.
import { goesBackOnData, type Service } from "../model/service.ts";
import { isCanarySlot, type Version } from "../model/task.ts";
import { hasWritableData } from "../placement/data.ts";
import { isRebuiltFromLabels } from "../recovery/marks.ts";
import type { Pass, PassView } from "./pass.ts";

/** Another service's exit does not wake this planner, so it polls. */
const POLL_MS = 500;

/** Skips canary tasks, which have their own volumes, and adopted tasks, whose template lacks the environment. */
function recordDataVersion(pass: Pass): void {
  for (const task of pass.tasks) {
    if (task.readyAt === undefined || isRebuiltFromLabels(task) || isCanarySlot(task.slot) || !hasWritableData(task))
      continue;
    const { release, revision, template, job, ingress } = task;
    if (release > (pass.dataVersion?.release ?? 0)) pass.dataVersion = { release, revision, template, job, ingress };
  }
}

export const isOlderThanData = ({ dataVersion }: PassView, { release, revision }: Version): boolean =>
  dataVersion !== undefined && release < dataVersion.release && revision !== dataVersion.revision;

/**
 * Records the newest version that was ready on the data. If a rollback is aiming at an older one, the service waits
 * for the stack's planner to correct its target, and this returns what to store meanwhile.
 */
export function awaitDataVersion(pass: Pass): Partial<Service> | undefined {
  recordDataVersion(pass);
  if (!goesBackOnData(pass)) return undefined;
  pass.explain({ code: "keeping-data-version" });
  return { dataVersion: pass.dataVersion };
}

/** After a rename, waits until the old service has no claim, which shows that its containers exited and are gone. */
export function waitsForFormerWriter(pass: Pass, slot: string): boolean {
  const holder = pass.input.claims.find(
    ({ service, nodes }) =>
      pass.target.takesOverFrom?.includes(service) && Object.values(nodes).some(({ tasks }) => tasks > 0),
  );
  if (!holder) return false;
  pass.explain({ code: "awaiting-former-writer", service: holder.service }, slot);
  pass.wakeBy(pass.now + POLL_MS);
  return true;
}

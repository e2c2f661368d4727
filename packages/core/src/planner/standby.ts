// Guarantee 5 for a suspension that ends in a new version: its containers are created before the old tasks stop.
// These standby tasks are kept apart from the others until the service gets the target that they were made for.
import { isSame } from "../digest.ts";
import { type ServiceTarget, type SuspensionStatus, upcomingOf } from "../model/service.ts";
import type { Task } from "../model/task.ts";
import { Pass, type PassView } from "./pass.ts";
import { addTask } from "./replacement/new-task.ts";

const isOnReadyNode = (pass: PassView, task: Task): boolean => pass.node(task.node)?.state === "ready";

/** Turns standby tasks into ordinary ones: to be started if their version is now the target, else to be removed. */
export function releaseStandbys(pass: Pass): void {
  const upcoming = upcomingOf(pass.input.service);
  pass.standbys = pass.standbys.filter((task) => {
    const isSound = isOnReadyNode(pass, task) && task.ending?.kind !== "interrupted" && pass.slots.has(task.slot);
    if (isSound && task.revision === upcoming?.revision) return true;
    const isUsed = isSound && task.standby!.reusable && task.revision === pass.target.revision && !task.ending;
    if (!isUsed) pass.stop(task, "not needed");
    pass.add(Object.assign(task, { standby: undefined }));
    return false;
  });
}

/** What a container's names and slot depend on. If that changes, only the pull of the image is gained. */
const wiringOf = ({ hasVip = false, spec }: Pick<ServiceTarget, "hasVip" | "spec">): unknown[] => [
  hasVip,
  spec.mode,
  spec.template.networks,
  spec.template.networking,
];

/** A slot for which no node has room yet goes without, and gets its task once the old one is gone. */
export function prepareStandbys(pass: Pass): void {
  const { input, target } = pass;
  const upcoming = upcomingOf(input.service);
  const lacking = [...pass.slots.keys()].filter((slot) => !pass.standbys.some((task) => task.slot === slot));
  if (!upcoming || lacking.length === 0) return;
  const spec = { ...upcoming.spec, mode: pass.spec.mode };
  const future = new Pass({
    ...input,
    nonce: `${input.nonce}.standby`,
    service: { ...input.service, target: { ...upcoming, spec, serial: target.serial + 1 }, slots: {} },
    tasks: [...pass.tasks, ...pass.standbys].map((task) => ({ ...task, standby: undefined })),
  });
  const standby = { reusable: isSame(wiringOf(target), wiringOf(upcoming)) };
  for (const slot of lacking) {
    const task = addTask(future, slot);
    if (task) pass.standbys.push({ ...task, standby });
  }
  pass.reliesOnOthers ||= future.reliesOnOthers;
}

export function standbyStatus(pass: PassView): Pick<SuspensionStatus, "prepared" | "failure"> {
  const failed = pass.standbys.find(({ ending }) => ending);
  if (failed) return { failure: `${pass.nameOf(failed.slot)} ${failed.ending!.message}` };
  const isPrepared = pass.standbys.every(({ state }) => state === "prepared");
  return { prepared: isPrepared ? upcomingOf(pass.input.service)?.revision : undefined };
}

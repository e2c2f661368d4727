// A restart of Docker stops every task on its node at once. They start again in the order of `depends_on`.
// So do services whose suspension ends.
import { serviceName } from "../../model/basics.ts";
import type { Service, Slot } from "../../model/service.ts";
import { isStopped } from "../../model/suspension.ts";
import { hasReached, isReady, type Task } from "../../model/task.ts";
import { isOnHold } from "../../recovery/marks.ts";
import type { Pass, PassView, Prerequisite } from "../pass.ts";

/** After this long a task starts anyway, so that a broken dependency cannot keep it down. */
const LONGEST_WAIT_MS = 60_000;
/** How long it may take until every task that the restart stopped is recorded as ended. */
const DETECTION_MS = 15_000;
/** Another service's progress does not wake this one. */
const POLL_MS = 250;

const waitEnd = ({ interruptedAt = -Infinity }: Slot): number => interruptedAt + LONGEST_WAIT_MS;

const isResuming = ({ suspended, resumedAt }: Slot): boolean => suspended === true || resumedAt !== undefined;

/** Whether the planner needs the service's prerequisites in this pass. */
export const isRecovering = ({ slots, schedule }: Service, tasks: Task[], now: number): boolean =>
  (schedule?.due?.at ?? schedule?.next ?? Infinity) <= now + POLL_MS ||
  tasks.some(({ ending }) => ending?.kind === "interrupted") ||
  Object.values(slots).some((slot) => now < waitEnd(slot) || isResuming(slot));

/** A job is not run again, so what the job depends on is waited for in its place. */
export function dependenciesOf(service: Service, all: Service[]): Omit<Prerequisite, "tasks">[] {
  const byName = new Map(all.map((other) => [other.name, other]));
  const dependents = new Set([service]);
  const found: Omit<Prerequisite, "tasks">[] = [];
  for (const { stack, target } of dependents) {
    for (const [short, condition] of Object.entries(target.spec.dependsOn)) {
      const other = byName.get(serviceName(stack, short));
      if (other?.stack !== stack || other.name === service.name) continue;
      if (condition === "completed" || other.target.spec.job) dependents.add(other);
      else found.push({ service: other, condition });
    }
  }
  return found;
}

/** A task that started before the restart has probably stopped, even if its record does not say so yet. */
function mayHaveStopped({ now }: PassView, { engineRestart, interruptedAt = 0 }: Slot, task: Task): boolean {
  if (engineRestart?.node !== task.node || now >= interruptedAt + DETECTION_MS) return false;
  return (task.engineStartedAt ?? 0) < engineRestart.startedAt;
}

function isAwaited(pass: PassView, slot: Slot, { service, tasks, condition }: Prerequisite): boolean {
  const willRun = Object.values(service.slots).some(({ finished }) => !finished);
  // After a suspension, only what was suspended too is waited for.
  if (pass.now >= waitEnd(slot) && !Object.values(service.slots).some(isResuming)) return false;
  if (!willRun || isStopped(service) || service.scaling?.asleep || isOnHold(service, pass.input.generation))
    return false;
  const isUp = (task: Task): boolean =>
    condition === "healthy" ? isReady(task) : hasReached(task, "running") && task.desired === "running" && !task.ending;
  return !tasks.some((task) => isUp(task) && !mayHaveStopped(pass, slot, task));
}

/** What a scheduled run that could have started at `since` still waits for. */
export function awaitedByRun(pass: PassView, since: number): string[] {
  const slot = { failures: [], interruptedAt: since };
  const awaited = pass.now < waitEnd(slot) ? pass.input.prerequisites?.filter((one) => isAwaited(pass, slot, one)) : [];
  return [...new Set(awaited?.map(({ service }) => service.name))];
}

/** Whether the slot's next task must wait before it starts. If so, it says for what. */
export function waitsForDependencies(pass: Pass, name: string): boolean {
  const slot = pass.slots.get(name);
  if (!slot || (pass.now >= waitEnd(slot) && slot.resumedAt === undefined)) return false;
  const awaited = pass.input.prerequisites?.filter((one) => isAwaited(pass, slot, one)) ?? [];
  if (awaited.length === 0) return false;
  const services = [...new Set(awaited.map(({ service }) => service.name))];
  const timeoutMs = slot.resumedAt === undefined ? LONGEST_WAIT_MS : pass.spec.progressDeadlineMs;
  pass.explain({ code: "awaiting-dependencies", services, timeoutMs }, name);
  pass.wakeBy(pass.now + POLL_MS);
  return true;
}

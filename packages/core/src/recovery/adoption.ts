import { mayBeOneShot } from "../model/spec.ts";
import { hasPassedMonitor, hasReached, type Task } from "../model/task.ts";
import type { Pass, PassView } from "../planner/pass.ts";
import type { Service } from "../model/service.ts";
import { pinnedTo } from "../volumes/moved.ts";
import { hasResumed, isOnHold, isResynced } from "./marks.ts";

/**
 * Guarantee 7: a service acts only once it knows what runs. Until then, this records why it waits,
 * and returns the changes to store. It returns nothing once the pass may go on.
 */
export function awaitRecovery(pass: Pass): Partial<Service> | undefined {
  const { service, generation, nodes } = pass.input;
  const isResuming = !hasResumed(service, generation);
  const unlisted = nodes.filter((node) => isResuming && node.state !== "lost" && !isResynced(node, generation));
  if (isOnHold(service, generation)) pass.explain({ code: "on-hold" });
  else if (unlisted.length > 0) pass.explain({ code: "awaiting-resync", nodes: unlisted.map(({ name }) => name) });
  else return adoptTasks(pass, isResuming) ? undefined : { resumedIn: generation };
  return {};
}

/** Takes in the service's orphans, and returns whether every task has been compared with its container. */
function adoptTasks(pass: Pass, isResuming: boolean): boolean {
  const { service, nodes } = pass.input;
  for (const task of pass.tasksAndRuns) if (isResuming && task.state !== "removed") task.unexamined = true;
  const known = new Set(pass.tasksAndRuns.map(({ id }) => id));
  for (const orphan of nodes.flatMap((node) => node.orphans)) {
    if (orphan.service !== service.name || known.has(orphan.id)) continue;
    const isElsewhere = (pass.pins.get(orphan.slot)?.node ?? orphan.node) !== orphan.node;
    pass.add({ ...orphan, adopted: true, unexamined: true, ...(isResuming && isElsewhere && { newerThanPin: true }) });
  }
  // Labels hold no environment, but a task of the target's revision must have the target's.
  for (const task of pass.tasks.filter(({ adopted, revision }) => adopted && revision === pass.target.revision))
    Object.assign(task, { template: pass.spec.template, adopted: undefined });

  const awaited = pass.tasksAndRuns.filter(
    (task) => task.unexamined && pass.node(task.node) && !pass.isOnLostNode(task),
  );
  for (const task of awaited) pass.explain({ code: "adopting", task: task.id }, task.slot);
  return awaited.length === 0;
}

/**
 * Baton may have signalled this task, and Redis lost the record of that. Its exit is then no failure of the release,
 * and the next task in its slot is judged instead. A task that passed `monitor` is judged as usual, and so is a job,
 * which must not run twice.
 */
export function mayHaveBeenStopped({ rollout, spec }: PassView, task: Task): boolean {
  if (!task.outlivedLoss || !task.ending || rollout.state !== "rolling") return false;
  return (
    task.ending.at <= rollout.startedAt ||
    !hasReached(task, "running") ||
    !(task.job || mayBeOneShot(spec) || hasPassedMonitor(task))
  );
}

/** The store lost a move, and its source has no mark. A container that was started since shows where the data is. */
export function correctPins(pass: Pass): void {
  for (const [slot, pin] of pass.pins) {
    const tasks = pass.wantedIn(slot);
    const isVacant =
      pass.node(pin.node)?.state === "ready" && tasks.every(({ node, ending }) => node !== pin.node || ending);
    const moved = tasks.find((task) => task.newerThanPin && task.node !== pin.node && hasReached(task, "starting"));
    if (moved && isVacant) pass.pins.set(slot, pinnedTo(pin, moved.node));
  }
}

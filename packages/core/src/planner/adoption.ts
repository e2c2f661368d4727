import { mayBeOneShot } from "../model/spec.ts";
import { hasReached, type Task } from "../model/task.ts";
import type { Pass } from "./pass.ts";

/**
 * Guarantee 7: before a service acts in a new generation, every node that answers has listed its containers,
 * and each task has been looked at. Returns false while that is still going on.
 */
export function learnWhatRuns(pass: Pass): boolean {
  const { service, generation, nodes } = pass.input;
  if (service.resumedIn !== generation) {
    for (const task of pass.tasks) if (task.state !== "removed") task.unexamined = true;
  }

  const known = new Set(pass.tasks.map(({ id }) => id));
  for (const orphan of nodes.flatMap((node) => node.orphans)) {
    if (orphan.service !== service.name || known.has(orphan.id)) continue;
    pass.add({ ...orphan, adopted: true, unexamined: true });
  }

  const unknown = pass.tasks.filter((task) => task.unexamined && pass.node(task.node) && !pass.isOnLostNode(task));
  for (const task of unknown) pass.explain(task.slot, "is being compared with its container");
  for (const task of pass.tasks) completeAdopted(pass, task);
  return unknown.length === 0;
}

/** Labels hold no environment, but a task of the target's revision has the target's. */
function completeAdopted({ target }: Pass, task: Task): void {
  if (!task.adopted || task.revision !== target.revision) return;
  task.template = target.spec.template;
  task.adopted = undefined;
}

export function unsurveyedNodes({ input: { service, generation, nodes } }: Pass): string[] {
  if (service.resumedIn === generation) return [];
  return nodes.filter((node) => node.state !== "lost" && node.surveyed !== generation).map(({ name }) => name);
}

/**
 * A forgotten signal may be the cause, however slowly the task took to it. Its end then says nothing about the rollout
 * that found it, and its successor is judged instead. A one-shot that was seen running is not risked twice.
 */
export function mayHaveBeenStopped({ rollout, spec }: Pass, task: Task): boolean {
  if (!task.outlivedLoss || !task.ending || rollout.state !== "rolling") return false;
  return (
    task.ending.at <= rollout.startedAt ||
    !hasReached(task, "running") ||
    !(task.job || mayBeOneShot(spec) || task.proven)
  );
}

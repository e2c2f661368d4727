import { hasReached, type Task } from "./model/task.ts";
import { hasOutlivedLoss, needsAdoption } from "./recovery/marks.ts";

export type Step =
  "prepare" | "start" | "await-healthy" | "register-in-lb" | "watch" | "drain" | "stop-after-exit" | "sleep" | "adopt";

/** The step that a worker should run for a task. None, if the task is waiting for the planner. */
export function nextStep(task: Task): Step | undefined {
  if (task.state === "removed") return undefined;
  if (needsAdoption(task)) return "adopt";
  if (task.desired === "stopped") {
    const mayBeRouted = hasReached(task, hasOutlivedLoss(task) ? "starting" : "healthy");
    return mayBeRouted && !hasReached(task, "stopping") ? "drain" : "stop-after-exit";
  }
  if (task.ending) return undefined;
  if (task.state === "pending") return "prepare";
  if (task.desired === "prepared") return undefined;
  if (!hasReached(task, "running")) return "start";
  if (task.state === "running") return "await-healthy";
  if (task.state === "healthy") return "register-in-lb";
  return task.asleep ? "sleep" : "watch";
}

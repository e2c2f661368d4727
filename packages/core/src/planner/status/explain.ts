import type { ServiceStatus } from "../../model/service.ts";
import { isReady, type Task } from "../../model/task.ts";
import { describeReason, type Reason } from "../../reasons.ts";
import { describeTask } from "../../words.ts";
import { crashReasons } from "../failures/crash-loop.ts";
import { waitsForLostNode } from "../failures/node-loss.ts";
import { isOutdated, Pass, type PassView } from "../pass.ts";
import { causeToReplace } from "../replacement/causes.ts";
import { slotRejection } from "../replacement/filters.ts";
import { pinOf } from "../slots/pins.ts";

export const isRunningJob = (task: Task): boolean =>
  task.job && task.state === "running" && task.desired === "running" && !task.ending;

function reasonOfTask(pass: PassView, task: Task): Reason | undefined {
  const node = pass.node(task.node)!;
  if (node.state === "unreachable") return { code: "node-unreachable", node: node.name };
  if (task.desired === "stopped") return { code: "task-stopping", progress: describeTask(task) };
  if (task.job && isOutdated(pass, task)) return { code: "awaiting-old-job", release: task.release };
  if (!isReady(task) && task.state !== "prepared") return { code: "task-not-ready", progress: describeTask(task) };
  const isPinned = node.availability === "drain" && !slotRejection(pass, task.slot, node);
  return isPinned ? { code: "pinned-to-drained-node", node: node.name, tiedTo: bridgedPins(pass, task) } : undefined;
}

/** For a task with no data of its own: the services on its bridge networks whose data keeps it on its node. */
function bridgedPins(pass: PassView, { slot, node }: Task): string[] | undefined {
  if (pinOf(pass, slot)) return undefined;
  const hasData = (service: string): boolean =>
    pass.input.pins.some((pin) => pin.service === service && pin.node === node);
  return pass.target.group?.services.filter(hasData);
}

/** The delay after the last replacement keeps nothing waiting, so it is no reason. */
function explainDelay(pass: Pass): void {
  const until = Math.min(...[...pass.slots.values()].map(({ busyUntil = Infinity }) => busyUntil));
  if (until === Infinity) return;
  if (!pass.tasks.some((task) => isReady(task) && pass.slots.has(task.slot) && causeToReplace(pass, task))) return;
  const setting = pass.isRollingBack ? "rollback_config" : "update_config";
  pass.explain({ code: "update-delay", setting, delayMs: pass.config.delayMs, until });
}

/** Adds a reason for each task and slot that is not as it should be. */
export function explainTasks(pass: Pass): void {
  for (const [slot, tasks] of pass.tasksBySlot) {
    const isStranded = !pass.slots.has(slot) && tasks.some((task) => !task.abandoned && pass.isOnLostNode(task));
    const wait = isStranded ? waitsForLostNode(pass, slot) : undefined;
    if (wait) pass.explain(wait, slot);
  }
  for (const task of pass.tasks) {
    const reason = reasonOfTask(pass, task);
    if (reason) pass.explain({ ...reason, task: task.id }, task.slot);
  }
  explainDelay(pass);
  pass.reasons.unshift(...crashReasons(pass));
  if (pass.scaling?.wakeFailure) pass.reasons.unshift({ code: "wake-failed", cause: pass.scaling.wakeFailure });
  for (const [name, { finished }] of pass.slots)
    if (finished?.outcome === "given-up") pass.explain({ code: "not-restarted", cause: finished.message }, name);
}

const REASONS_KEPT = 20;

/** The reasons as they are stored, each sentence once. */
export function reasonsOf({ reasons }: PassView): Pick<ServiceStatus, "causes" | "reasons"> {
  const distinct = [...new Map(reasons.map((reason) => [describeReason(reason), reason]))].slice(0, REASONS_KEPT);
  return { causes: distinct.map(([, reason]) => reason), reasons: distinct.map(([sentence]) => sentence) };
}

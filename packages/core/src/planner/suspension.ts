// The service's side of a suspension, and of an exclusive one-shot's turn. The stack's side is releases/suspensions.ts.
import { serviceName } from "../model/basics.ts";
import type { ServiceStatus, SuspensionStatus } from "../model/service.ts";
import { activeCauses } from "../model/suspension.ts";
import { hasReached, isReady, type Task } from "../model/task.ts";
import { describeSuspension, type Reason } from "../reasons.ts";
import type { Pass, PassView } from "./pass.ts";
import { standbyStatus } from "./standby.ts";

/** A job may be half-way through its work, so only `stop` ends one. */
const isLeftToFinish = (pass: PassView, task: Task): boolean => task.job && pass.suspension?.kind !== "stop";

/** Stops the tasks of a suspended service. Except after `stop`, `fillAndReplace` then prepares their successors. */
export function suspendTasks(pass: Pass): void {
  const { suspension } = pass;
  if (!suspension) return resumeSlots(pass);
  for (const slot of pass.slots.values()) Object.assign(slot, { suspended: true, resumedAt: undefined });
  for (const task of pass.tasks) {
    const mustGo = task.desired === "running" || suspension.kind === "stop";
    if (mustGo && !isLeftToFinish(pass, task)) pass.stop(task, describeSuspension(suspension));
  }
  pass.explain({ code: "suspended", cause: suspension });
}

function resumeSlots(pass: Pass): void {
  for (const [name, slot] of pass.slots) {
    if (slot.suspended) {
      Object.assign(slot, { suspended: undefined, resumedAt: pass.now });
      pass.rollout.progress = { mark: 0, at: pass.now };
    }
    if (slot.resumedAt === undefined) continue;
    const isBack = slot.finished !== undefined || pass.sleepsStopped || pass.tasksIn(name).some(isReady);
    if (isBack || pass.now >= slot.resumedAt + pass.spec.progressDeadlineMs) slot.resumedAt = undefined;
  }
}

const isHolding = ({ input }: PassView): boolean => activeCauses(input.service).some(({ kind }) => kind !== "stop");

const lacksTurn = ({ spec, input }: PassView): boolean =>
  spec.exclusive?.some((short) => !input.service.turn?.includes(short)) ?? false;

/** The one place that keeps tasks from starting. It takes back what earlier phases decided in this pass. */
export function withholdStarts(pass: Pass): void {
  if (!isHolding(pass) && !lacksTurn(pass)) return;
  const started = new Set(pass.input.tasks.flatMap(({ id, desired }) => (desired === "running" ? id : [])));
  for (const task of pass.tasksAndRuns) {
    if (task.desired !== "running" || started.has(task.id)) continue;
    task.desired = "prepared";
    // Guarantee 5: nothing is stopped for a one-shot that has no container yet, or whose release has failed.
    const isCalledOff = pass.halted && pass.slots.has(task.slot);
    if (task.state === "prepared" && !isCalledOff && lacksTurn(pass)) pass.awaitsTurn = true;
  }
  const services = pass.spec.exclusive?.map((short) => serviceName(pass.input.service.stack, short)) ?? [];
  if (pass.awaitsTurn) pass.explain({ code: "awaiting-turn", services });
}

/** Unknown counts as running, also for a task that was given up on a lost node. */
const isPossiblyRunning = (task: Task): boolean => task.desired === "running" || hasReached(task, "starting");

function obstacleOf(pass: PassView, task: Task): Reason | undefined {
  if (pass.isOnLostNode(task)) return { code: "unconfirmed-stop", node: pass.node(task.node)!.name, task: task.id };
  const isRunningJob = task.desired === "running" && isLeftToFinish(pass, task);
  return isRunningJob ? { code: "awaiting-job", task: task.id } : undefined;
}

/** What the stack's planner needs to know. */
export function reportSuspension(pass: Pass): Pick<ServiceStatus, "suspension" | "exclusive"> {
  const { service } = pass.input;
  const running = pass.tasksAndRuns.filter(isPossiblyRunning);
  const isExclusive = pass.spec.exclusive !== undefined || service.turn !== undefined;
  // An abort can make a service exclusive again while a task that needed no turn has exited and awaits its removal.
  const isAtWork = running.some((task) => service.turn !== undefined || !task.ending);
  const exclusive = isExclusive && isAtWork ? "running" : pass.awaitsTurn ? "waiting" : undefined;
  if (!service.suspensions) return { exclusive };

  const obstacles = running.flatMap((task) => obstacleOf(pass, task) ?? []);
  const isStop = pass.suspension?.kind === "stop";
  const hasContainers = pass.tasksAndRuns.some((task) => !pass.isOnLostNode(task));
  const suspension: SuspensionStatus = {
    stopped: activeCauses(service).length > 0 && (isStop ? !hasContainers : obstacles.length === running.length),
    isHolding: (isHolding(pass) && !isStop) || undefined,
    obstacle: obstacles.find(({ code }) => code === "unconfirmed-stop") ?? obstacles[0],
    ...standbyStatus(pass),
  };
  if (suspension.obstacle) pass.explain(suspension.obstacle);
  return { exclusive, suspension };
}

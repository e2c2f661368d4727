import type { ServiceRoutes } from "../model/routes.ts";
import type { Claims, Pin, Service, ServiceStatus } from "../model/service.ts";
import type { Task } from "../model/task.ts";
import { claimsByNode } from "../placement/claims.ts";
import { awaitRecovery, correctPins } from "../recovery/adoption.ts";
import { followMoves } from "../volumes/moved.ts";
import { awaitDataVersion } from "./data-version.ts";
import { advanceCanary, beginCanary, failIfCanaryTerminated } from "./replacement/canary.ts";
import { clearEndedCrashLoops } from "./failures/crash-loop.ts";
import { archiveRemoved, resetFailures, stopTerminated } from "./failures/terminations.ts";
import { failIfUnbound, type Listeners, listenersOf } from "./listeners.ts";
import { abandonUnneeded } from "./failures/node-loss.ts";
import { Pass, type PassView, type ServiceInput } from "./pass.ts";
import { moveTasksToNewMode } from "./slots/mode-change.ts";
import { dropUnusedPins, refreshPins } from "./slots/pins.ts";
import { fillAndReplace, applyUpdateDelay } from "./replacement/replacement.ts";
import { beginRestart, evaluateRestart } from "./restart.ts";
import { moveToNewIngress, routesOf } from "./routing.ts";
import { scaleToLoad, pauseSleepers, stopSleepers } from "./slots/autoscale.ts";
import { updateSlots } from "./slots/slots.ts";
import { prepareStandbys, releaseStandbys } from "./standby.ts";
import { reportSuspension, suspendTasks, withholdStarts } from "./suspension.ts";
import { reasonsOf } from "./status/explain.ts";
import { evaluateRollout } from "./status/rollout.ts";
import type { RunRecord } from "../model/run.ts";
import { endRuns, startRuns } from "./runs/runs.ts";
import { followSchedule } from "./runs/schedule.ts";

export type { ServiceInput };

/** All that the service's planner writes, as it should now be. */
export interface ServicePlan {
  /** Unset once it is removed. */
  service?: Service;
  tasks: Task[];
  /** Tasks that have just left `tasks`, for the history. */
  archived: Task[];
  /** Unset while the service stands still: its routes, claims and pins then stay as they are. */
  shared?: { routes?: ServiceRoutes; claims?: Claims; pins: Pin[] };
  /** Lines for the stack's history. */
  announcements: string[];
  /** Runs that have just failed or been missed, for the webhook. */
  failedRuns: RunRecord[];
  reliesOnOthers: boolean;
  /** Whether an edge's next report may let it go on. */
  awaitsEdges: boolean;
  wakeAt?: number;
}

/**
 * One pass over one service, whatever woke it. The planner is pure: it gets the stored state, and returns the next.
 * Each phase works on what the phases before it left in the pass.
 */
export function planService(input: ServiceInput): ServicePlan {
  const pass = new Pass({ ...input, pins: followMoves(input.pins, input.nodes) });
  const waiting = awaitRecovery(pass) ?? awaitDataVersion(pass);
  if (waiting) return standStill(pass, waiting);

  const stateBefore = pass.rollout.state;
  chooseSlots(pass);
  handleFailures(pass);
  const listeners = openPorts(pass);
  planRuns(pass);
  replaceTasks(pass, listeners);
  withholdStarts(pass);
  prepareStandbys(pass);
  const status = { ...reportSuspension(pass), ...evaluateRollout(pass, listeners) };

  evaluateRestart(pass);

  // Once a rollout has ended, other rules and timers apply.
  if (pass.rollout.state !== stateBefore) pass.wakeBy(pass.now);
  // An edge that dies sends no last report, so waiting for one needs a timer too.
  if (listeners.state !== "open" && pass.rollout.state === "rolling") pass.wakeBy(pass.now + 1000);
  return planOf(pass, status, listeners);
}

/** From the target, the nodes and the load, decides `slots` and `scaling`. Guarantee 8 is `refreshPins`. */
export function chooseSlots(pass: Pass): void {
  releaseStandbys(pass);
  moveTasksToNewMode(pass);
  correctPins(pass);
  refreshPins(pass);
  archiveRemoved(pass);
  beginCanary(pass);
  scaleToLoad(pass);
  updateSlots(pass);
}

/** From the tasks that have terminated or are on lost nodes, updates each slot's failures. It may fail the rollout. */
export function handleFailures(pass: Pass): void {
  resetFailures(pass);
  beginRestart(pass);
  failIfCanaryTerminated(pass);
  stopTerminated(pass);
  clearEndedCrashLoops(pass);
  suspendTasks(pass);
  abandonUnneeded(pass);
  dropUnusedPins(pass);
}

/** From the edges' reports, finds whether the service's ports are open. It fails the rollout if one cannot be. */
function openPorts(pass: Pass): Listeners {
  const listeners = listenersOf(pass);
  failIfUnbound(pass, listeners);
  if (listeners.state === "open") moveToNewIngress(pass);
  return listeners;
}

/** From the schedule and from what users have asked for, decides which runs end, are created and start. */
function planRuns(pass: Pass): void {
  endRuns(pass);
  followSchedule(pass);
  startRuns(pass);
}

/** From the slots, decides which tasks are created, started and stopped. Guarantees 3 to 5 are in `fillAndReplace`. */
function replaceTasks(pass: Pass, listeners: Listeners): void {
  applyUpdateDelay(pass);
  if (!pass.suspension) advanceCanary(pass);
  stopSleepers(pass);
  if (pass.suspension?.kind !== "stop") fillAndReplace(pass, listeners);
  pauseSleepers(pass);
  archiveRemoved(pass);
}

/** What to store. Guarantees 1 and 6 are in `routesOf`. */
function planOf(pass: PassView, status: ServiceStatus, listeners: Listeners): ServicePlan {
  const tasks = [...pass.tasksAndRuns, ...pass.standbys];
  const { schedule, runHistory, failedRuns } = pass;
  const { input, rollout, scaling, dataVersion, restartsTotal, archived, announcements, reliesOnOthers } = pass;
  const { service, generation } = input;
  const plan = { archived, announcements, failedRuns, reliesOnOthers, awaitsEdges: listeners.state !== "open" };
  const pins = [...pass.pins.values()];
  // What is left on a lost node is removed as a stray if the node returns.
  const isEmpty = tasks.every((task) => task.abandoned && pass.isOnLostNode(task));
  if (pass.target.removing && isEmpty) return { ...plan, tasks: [], shared: { pins } };
  const slots = Object.fromEntries(pass.slots);
  const bySlot = new Map(pass.tasksBySlot);
  for (const task of pass.standbys) bySlot.set(task.slot, [...pass.tasksIn(task.slot), task]);
  for (const task of pass.runs) bySlot.set(task.id, [task]);
  const claims: Claims = { service: service.name, nodes: claimsByNode(bySlot.values(), !pass.startsFirst) };
  if (tasks.some((task) => task.anonymousVolumes?.length)) claims.hasAnonymousVolumes = true;
  return {
    ...plan,
    service: {
      ...service,
      resumedIn: generation,
      restart: pass.restart,
      rollout,
      scaling,
      dataVersion,
      restartsTotal,
      slots,
      schedule,
      runHistory,
      status,
    },
    tasks,
    shared: { routes: routesOf(pass), claims, pins },
    wakeAt: pass.wakeAt,
  };
}

/** A plan that starts and stops nothing, and says why. */
function standStill(pass: PassView, changes: Partial<Service>): ServicePlan {
  const { service } = pass.input;
  const nothingKnown = { serial: 0, wanted: service.target.replicas, ready: 0, completed: 0, started: 0, upToDate: 0 };
  const status = {
    ...(service.status ?? nothingKnown),
    settled: false,
    adopting: true,
    suspension: undefined,
    ...reasonsOf(pass),
  };
  return {
    service: { ...service, ...changes, status },
    tasks: [...pass.tasksAndRuns, ...pass.standbys],
    failedRuns: [],
    archived: [],
    announcements: [],
    reliesOnOthers: false,
    awaitsEdges: false,
  };
}

import type { ServiceRoutes } from "../model/routes.ts";
import type { Claims, Pin, Service } from "../model/service.ts";
import type { Task } from "../model/task.ts";
import { claimsByNode } from "../placement/claims.ts";
import { learnWhatRuns, unsurveyedNodes } from "./adoption.ts";
import { advanceCanary, beginCanary, failOnCanaryEnding } from "./canary.ts";
import { clearEndedCrashLoops } from "./crash-loop.ts";
import { awaitsNewTarget, recordDataVersion } from "./data-version.ts";
import { archiveRemoved, forgiveAtNewRollout, retireEnded } from "./endings.ts";
import { failIfUnbound, listenersOf } from "./listeners.ts";
import { abandonUnneeded } from "./node-loss.ts";
import { Pass, type ServiceInput } from "./pass.ts";
import { dropUnusedPins, refreshPins } from "./pins.ts";
import { fillAndReplace, restAfterReplacement } from "./replacement.ts";
import { moveToNewIngress, routesOf } from "./routing.ts";
import { followLoad, pauseSleepers, stopSleepers } from "./scaling.ts";
import { settleSlots } from "./slots.ts";
import { judge } from "./verdict.ts";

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
  reliesOnOthers: boolean;
  /** Whether an edge's next report may let it go on. */
  awaitsEdges: boolean;
  wakeAt?: number;
}

/** One pass over one service, whatever woke it. */
export function planService(input: ServiceInput): ServicePlan {
  const { service, generation } = input;
  const pass = new Pass(input);
  // Guarantee 7: after the store lost writes, nothing is started or removed until a deploy says so.
  if (service.generation !== generation) {
    return standStill(pass, ["on hold, since Redis lost writes. Deploy the stack again to resume"]);
  }
  const unsurveyed = unsurveyedNodes(pass);
  if (unsurveyed.length > 0) return standStill(pass, [`waits for ${unsurveyed.join(", ")} to list containers`]);
  if (!learnWhatRuns(pass)) return standStill(pass, pass.reasons, { resumedIn: generation });

  recordDataVersion(pass);
  const { dataVersion } = pass;
  if (awaitsNewTarget(pass)) return standStill(pass, ["keeps the version that was ready on its data"], { dataVersion });

  const stateBefore = pass.rollout.state;
  refreshPins(pass);
  archiveRemoved(pass);
  beginCanary(pass);
  followLoad(pass);
  settleSlots(pass);
  forgiveAtNewRollout(pass);
  failOnCanaryEnding(pass);
  retireEnded(pass);
  clearEndedCrashLoops(pass);
  abandonUnneeded(pass);
  dropUnusedPins(pass);
  restAfterReplacement(pass);

  const listeners = listenersOf(pass);
  failIfUnbound(pass, listeners);
  if (listeners.state === "open") moveToNewIngress(pass);
  advanceCanary(pass);
  stopSleepers(pass);
  fillAndReplace(pass, listeners);
  pauseSleepers(pass);
  archiveRemoved(pass);
  const status = judge(pass, listeners);
  // Other rules and timers hold once a rollout has ended.
  if (pass.rollout.state !== stateBefore) pass.wakeBy(pass.now);

  const plan = {
    archived: pass.archived,
    announcements: pass.announcements,
    reliesOnOthers: pass.reliesOnOthers,
    awaitsEdges: listeners.state !== "open",
  };
  const pins = [...pass.pins.values()];
  if (pass.target.removing && isEmpty(pass)) return { ...plan, tasks: [], shared: { pins } };
  const nodes = claimsByNode(pass.tasksBySlot.values(), !pass.startsFirst);
  return {
    ...plan,
    service: {
      ...service,
      resumedIn: generation,
      rollout: pass.rollout,
      scaling: pass.scaling,
      dataVersion,
      slots: Object.fromEntries(pass.slots),
      status,
    },
    tasks: pass.tasks,
    shared: { routes: routesOf(pass), claims: { service: service.name, nodes }, pins },
    // An edge that dies sends no last report.
    wakeAt:
      plan.awaitsEdges && pass.rollout.state === "rolling"
        ? Math.min(pass.wakeAt ?? Infinity, pass.now + 1000)
        : pass.wakeAt,
  };
}

/** What is left on a lost node is removed as a stray if the node returns. */
const isEmpty = (pass: Pass): boolean => pass.tasks.every((task) => task.abandoned && pass.isOnLostNode(task));

function standStill(pass: Pass, reasons: string[], changes: Partial<Service> = {}): ServicePlan {
  const { service } = pass.input;
  const nothingKnown = { serial: 0, wanted: service.target.replicas, ready: 0, completed: 0, started: 0, upToDate: 0 };
  const status = { ...(service.status ?? nothingKnown), settled: false, adopting: true, reasons };
  return {
    service: { ...service, ...changes, status },
    tasks: pass.tasks,
    archived: [],
    announcements: [],
    reliesOnOthers: false,
    awaitsEdges: false,
  };
}

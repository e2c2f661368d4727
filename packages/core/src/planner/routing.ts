import { isSame } from "../digest.ts";
import type { Ingress } from "../model/ingress.ts";
import { isSameTarget, middlewareTargets, portsOverlap, routeKey } from "../model/ingress-keys.ts";
import type { ServiceRoutes, Backend } from "../model/routes.ts";
import { isReady, type Task } from "../model/task.ts";
import { callRoutesOf, sourcesOf } from "./call-routes.ts";
import { splitOf } from "./replacement/canary.ts";
import { isOutdated, type Pass, type PassView } from "./pass.ts";
import { hasFailedToWake } from "./slots/autoscale.ts";

const BASE_HOLD_MS = 60_000;

/** A change of ports or routes alone restarts nothing. The old ones close once the new ones are open. */
export function moveToNewIngress(pass: Pass): void {
  const { ingress } = pass.spec;
  for (const task of pass.tasks) {
    if (!isOutdated(pass, task) && task.desired !== "stopped" && !isSame(task.ingress, ingress)) task.ingress = ingress;
  }
}

/** Guarantee 1: only ready tasks are routed. Those on lost nodes are used only if there is no other. */
function routedTasks(pass: PassView): Task[] {
  const ready = pass.tasks.filter((task) => isReady(task) && !task.asleep);
  const reachable = ready.filter((task) => !pass.isOnLostNode(task));
  return reachable.length > 0 ? reachable : ready;
}

/** Edges send one side's requests to the other if it has no task, but none to a canary at 0%. */
export function canaryShare(pass: PassView): number | undefined {
  const percent = splitOf(pass)?.percent;
  if (!percent) return percent;
  const tasks = routedTasks(pass);
  if (tasks.every((task) => isOutdated(pass, task))) return 0;
  return tasks.some((task) => isOutdated(pass, task)) ? percent : 100;
}

function backendOf(pass: PassView, task: Task, port: number): Backend[] {
  const endpoint = task.endpoints?.[port];
  if (!endpoint) return [];
  const host = pass.node(task.node)?.host;
  const direct = host === undefined || !endpoint.direct ? undefined : { ...endpoint.direct, host };
  const canary = (splitOf(pass) && !isOutdated(pass, task)) || undefined;
  return [{ task: task.id, node: task.node, direct, published: endpoint.published, canary }];
}

/**
 * The target's ports or routes, then those that only older tasks have. Each task is reached at its own version's port.
 */
function withBackends<Entry extends { target: number }>(
  pass: PassView,
  entriesOf: (ingress: Ingress) => Entry[],
  isSameEntry: (a: Entry, b: Entry) => boolean,
): (Entry & { targets: Backend[] })[] {
  const tasks = routedTasks(pass);
  const entries = pass.target.handedOver ? [] : [...entriesOf(pass.spec.ingress)];
  for (const task of tasks) {
    entries.push(...entriesOf(task.ingress).filter((own) => !entries.some((entry) => isSameEntry(entry, own))));
  }
  return entries.map((entry) => ({
    ...entry,
    targets: tasks.flatMap((task) => {
      const own = isOutdated(pass, task)
        ? entriesOf(task.ingress).find((other) => isSameEntry(entry, other))
        : undefined;
      return backendOf(pass, task, (own ?? entry).target);
    }),
  }));
}

/** Guarantee 6: long enough for a stop-first replacement that takes all the time which its file allows. */
function holdTimeout({ spec, slots }: PassView): number {
  const isAway = [...slots.values()].some(({ suspended, resumedAt }) => suspended || resumedAt !== undefined);
  const baseMs = BASE_HOLD_MS + (isAway ? spec.progressDeadlineMs : 0);
  const { stopGraceMs, healthcheck } = spec.template;
  return spec.holdTimeoutMs ?? baseMs + spec.drainTimeoutMs + stopGraceMs + (healthcheck?.startPeriodMs ?? 0);
}

function isTaskExpected(pass: PassView): boolean {
  if (pass.suspension?.kind === "stop") return false;
  return [...pass.slots.values()].some(({ finished }) => !finished) && !hasFailedToWake(pass);
}

/** A service with no port has an entry too: it replaces the one that an edge may have kept after lost writes. */
export function routesOf(pass: PassView): ServiceRoutes {
  const { service, generation } = pass.input;
  const split = splitOf(pass);
  const middlewarePorts = withBackends(pass, middlewareTargets, isSameTarget);
  return {
    service: service.name,
    stack: service.stack,
    generation,
    release: pass.target.release,
    expected: isTaskExpected(pass),
    holdTimeoutMs: holdTimeout(pass),
    loadWindowMs: pass.spec.autoscale?.windowMs,
    split,
    calls: callRoutesOf(pass, routedTasks(pass), (task) => split !== undefined && !isOutdated(pass, task)),
    sources: sourcesOf(pass),
    ports: withBackends(pass, ({ ports }) => ports, portsOverlap),
    routes: withBackends(
      pass,
      ({ routes }) => routes,
      (a, b) => routeKey(a) === routeKey(b),
    ),
    middlewarePorts: middlewarePorts.length > 0 ? middlewarePorts : undefined,
    sharedMiddlewares: pass.spec.ingress.sharedMiddlewares,
    maintenance: service.maintenance && true,
  };
}

import type { ServiceRoutes } from "@baton/core";
import { type Edge, backendsOf } from "../history/edge.ts";
import { containerAt } from "../machine/machine.ts";
import type { Checker } from "./checker.ts";
import type { Life } from "./life.ts";

const STREAM_GRACE_MS = 2000;
/** Baton's times are whole milliseconds, read off Redis's answers. */
export const CLOCK_ERROR_MS = 2;

/** Guarantee 1. */
export function readyBeforeRouted({ lives, world }: Checker, edge: Edge, entry: ServiceRoutes): void {
  for (const { task, direct, published } of backendsOf(entry)) {
    const { container, readyAt } = lives.find((life) => life.task === task && life.readyAt !== undefined) ?? {};
    if (!container || readyAt === undefined)
      return world.fail("1", `${edge.process.name} routes to ${task}, which never passed a check`);
    const address = direct?.host === edge.process.host ? direct : published;
    const found = address && containerAt(edge.process, address);
    if (container.isRunning && found !== container && found !== "silence") {
      world.fail("1", `${edge.process.name} does not reach ${container.title} at ${address?.address}`);
    }
  }
}

/** Guarantee 1, for calls by name. */
export function readyBeforeNamed({ world }: Checker, { container, readyAt }: Life): void {
  if (readyAt === undefined) world.fail("1", `${container.title} gets its service's name before it passed a check`);
}

export const drainBegin = ({ now }: Checker, life: Life): number =>
  Math.min(life.unroutedAt ?? Infinity, life.dismissedAt ?? now);

export const isPastDrainTimeout = (checker: Checker, life: Life): boolean =>
  checker.now - drainBegin(checker, life) >= life.terms.drainTimeoutMs - CLOCK_ERROR_MS;

/** Whether the edge has kept its lease throughout the task's drain. */
export const isWaitedFor = (checker: Checker, { process }: Edge, life: Life): boolean =>
  process.isAlive && process.lapsedAt < drainBegin(checker, life) && !checker.world.redis.hasLapsed(process);

/** Guarantee 2, and guarantee 10 for a task that only other services reach. */
export function drainedBeforeSignalled(checker: Checker, life: Life): void {
  const { edges, world, now } = checker;
  const { container, service } = life;
  if (container.signalledAt !== undefined || isPastDrainTimeout(checker, life)) return;
  const rule = container.request.template.routedPorts.length > 0 ? "2" : "10";
  const isHolding = edges.some(({ heldAt }) => heldAt.has(service));
  const areStreamsDue = isHolding && now - drainBegin(checker, life) >= STREAM_GRACE_MS - CLOCK_ERROR_MS;
  for (const edge of edges.filter((one) => isWaitedFor(checker, one, life))) {
    const { name } = edge.process;
    if (edge.routesTo(container)) return world.fail(rule, `${container.title} is signalled while ${name} routes to it`);
    const open = edge.requests.filter((request) => request.container === container);
    if (open.some(({ lastsMs }) => lastsMs !== Infinity || !areStreamsDue))
      world.fail(rule, `${container.title} is signalled with a request from ${name} in flight`);
  }
}

/** Guarantee 6: the table tells the edges to hold, and for long enough. */
export function heldNotRefused({ records, terms, world, lives }: Checker, name: string): void {
  const [service, entry] = [records.services.get(name), records.routes.get(name)];
  const { spec, mayFinish, drainTimeoutMs } = terms.get(name)!;
  if (!service || service.target.removing || spec.ingress.ports.length === 0 || mayFinish) return;
  if (service.suspensions?.some(({ cause, active }) => active && cause.kind === "stop")) return;
  if (
    backendsOf(entry).length > 0 ||
    (spec.mode === "global" ? Object.keys(service.slots).length : service.target.replicas) === 0
  )
    return;
  const mayHaveFailedToWake =
    spec.autoscale &&
    (service.scaling?.wakeFailure ?? lives.some((life) => life.service === name && life.endingKnownAt !== undefined));
  if (!entry?.ports.length || (!entry.expected && !mayHaveFailedToWake)) {
    world.fail("6", `edges are told to refuse requests for ${name}, though a task is on its way`);
  } else if (entry.holdTimeoutMs < 60_000 + drainTimeoutMs + spec.template.stopGraceMs) {
    world.fail("6", `edges hold requests for ${name} for only ${entry.holdTimeoutMs} ms`);
  }
}

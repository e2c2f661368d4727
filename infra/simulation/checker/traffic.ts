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

/** Guarantee 2. */
export function drainedBeforeSignalled({ edges, world, now }: Checker, life: Life): void {
  const { container, terms, service } = life;
  const since = Math.min(life.unroutedAt ?? Infinity, life.dismissedAt ?? now);
  if (container.signalledAt !== undefined || now - since >= terms.drainTimeoutMs - CLOCK_ERROR_MS) return;
  const isHolding = edges.some(({ heldAt }) => heldAt.has(service));
  for (const edge of edges) {
    const { process } = edge;
    if (!process.isAlive || process.lapsedAt >= since || world.redis.hasLapsed(process)) continue;
    if (edge.routesTo(container))
      return world.fail("2", `${container.title} is signalled while ${process.name} routes to it`);
    const open = edge.requests.filter((request) => request.container === container);
    const areStreamsDue = isHolding && now - since >= STREAM_GRACE_MS - CLOCK_ERROR_MS;
    if (open.some(({ lastsMs }) => lastsMs !== Infinity || !areStreamsDue)) {
      world.fail("2", `${container.title} is signalled with a request from ${process.name} in flight`);
    }
  }
}

/** Guarantee 6: the table tells the edges to hold, and for long enough. */
export function heldNotRefused({ records, terms, world, lives }: Checker, name: string): void {
  const [service, entry] = [records.services.get(name), records.routes.get(name)];
  const { spec, mayFinish, drainTimeoutMs } = terms.get(name)!;
  if (!service || service.target.removing || spec.ingress.ports.length === 0 || mayFinish) return;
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

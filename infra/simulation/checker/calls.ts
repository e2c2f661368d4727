// Guarantee 10. A call in flight at a signal is tested with guarantee 2, in traffic.ts.
import { ORIGIN } from "../clock.ts";
import type { Edge, Request } from "../history/edge.ts";
import type { Container } from "../machine/container.ts";
import type { Machine } from "../machine/machine.ts";
import type { Checker } from "./checker.ts";
import type { Life } from "./life.ts";
import { drainBegin, isPastDrainTimeout, isWaitedFor } from "./traffic.ts";

/** With a shorter timeout, slow requests alone can use it up. */
const LONG_DRAIN_MS = 30_000;

/** Whether two containers share one of the networks that the file declares. */
export function areNeighbours(a: Container, b: Container): boolean {
  return a.attachments.some(
    ({ network }) =>
      !network.startsWith("0_") &&
      b.attachments.some((other) => other.network === network) &&
      (a.machine === b.machine || a.machine.network(network)?.kind === "overlay"),
  );
}

/** Whether a caller finds a service: at its VIP, or at a task that has the name itself. */
export function resolves(caller: Container, service: string): boolean {
  const { vips, world } = caller.machine;
  const hasName = (other: Container): boolean =>
    other.attachments.some(({ aliases }) => aliases.includes(service)) && areNeighbours(caller, other);
  return vips.sourceFor(caller, service) !== undefined || world.containers().some(hasName);
}

export function readyBeforeCalled({ lives, world }: Checker, who: string, tasks: string[]): void {
  const unready = tasks.find((task) => !lives.some((life) => life.task === task && life.readyAt !== undefined));
  if (unready) world.fail("10", `${who} sends calls to ${unready}, which never passed a check`);
}

/** A client may resolve a name only once, so each neighbour that was ready before its task was made must be found. */
export function namesBeforeStart({ lives, records, world }: Checker, life: Life): void {
  const { container } = life;
  const task = records.tasks.get(life.task);
  if (!task || life.dismissedAt !== undefined || life.outlivedLoss) return;
  if (container.machine.vips.diedAt >= task.createdAt - ORIGIN) return;
  for (const other of lives) {
    const { state, desired, readyAt = Infinity } = records.tasks.get(other.task) ?? {};
    if (other.service === life.service || !other.container.isRunning || other.outlivedLoss) continue;
    if (state !== "ready" || desired !== "running" || readyAt >= task.createdAt) continue;
    const { handedOver, removing } = records.services.get(other.service)!.target;
    if (!handedOver && !removing && areNeighbours(container, other.container) && !resolves(container, other.service))
      world.fail("10", `${container.title} starts while the name ${other.service} does not resolve`);
  }
}

/** The rules are all that a caller has while its edge is dead, which may be at any moment. */
export function outOfRulesBeforeSignalled(checker: Checker, life: Life): void {
  const { world, records, lives } = checker;
  const { container, service, task } = life;
  if (container.signalledAt !== undefined || isPastDrainTimeout(checker, life)) return;
  const isWaitedOn = (machine: Machine): boolean =>
    records.nodeOf(machine)?.state === "ready" && checker.wasReadySince(machine, drainBegin(checker, life));
  for (const other of lives) {
    const { machine, isRunning } = other.container;
    if (other.service === service || !isRunning || other.dismissedAt !== undefined || !isWaitedOn(machine)) continue;
    if (machine.vips.sourceFor(other.container, service) && machine.vips.rules.get(service)?.tasks.includes(task))
      world.fail("10", `${container.title} is signalled while ${machine.name} sends it the calls of ${other.service}`);
  }
}

export function notSignalledWhenUnblocked(checker: Checker, edge: Edge, life: Life): void {
  const { signalledAt, title } = life.container;
  if (signalledAt !== undefined && !isPastDrainTimeout(checker, life) && isWaitedFor(checker, edge, life))
    checker.world.fail("10", `${edge.process.name} lets a call through to ${title}, which has been signalled`);
}

/** A drain must not reach its timeout because its request waits for a held call that waits for this same drain. */
export function noDeadlock(checker: Checker, life: Life): void {
  const { edges, world, faultsEndAt } = checker;
  const since = drainBegin(checker, life);
  if (life.container.signalledAt !== undefined || life.terms.drainTimeoutMs < LONG_DRAIN_MS) return;
  if (!isPastDrainTimeout(checker, life) || faultsEndAt >= since) return;
  const open = edges.flatMap(({ requests }) => requests);
  const lastCall = (request: Request): Request => (request.awaited ? lastCall(request.awaited) : request);
  // The rounds that let calls through come at doubling intervals, so a call that is held late may miss the last.
  const isStuck = (call: Request): boolean =>
    !call.container && open.includes(call) && call.arrivedAt < since + LONG_DRAIN_MS / 3;
  const awaitedBy = ({ container }: Life): string[] =>
    open
      .filter((request) => request.container === container)
      .map(lastCall)
      .filter(isStuck)
      .map(({ service }) => service);
  const awaited = new Set(awaitedBy(life));
  for (const service of awaited)
    for (const other of checker.present(service)) for (const next of awaitedBy(other)) awaited.add(next);
  if (awaited.has(life.service))
    world.fail("10", `${life.container.title} drains until its timeout, waiting for a call back to its own service`);
}

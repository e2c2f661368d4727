import type { Task } from "@baton/core";
import type { Checker } from "./checker.ts";
import type { Life } from "./life.ts";
import { CLOCK_ERROR_MS } from "./traffic.ts";

const hasRun = ({ container }: Life): boolean => container.startedAt !== undefined;

/** Guarantee 3, and for start-first guarantee 4's limit on extra containers. */
export function exitedBeforeReplaced(checker: Checker, life: Life): void {
  const { world } = checker;
  const { container, terms, slot } = life;
  if (checker.lives.some((other) => other !== life && other.task === life.task && hasRun(other))) {
    return world.fail("7", `${container.title} runs a second time`);
  }
  if (life.isCanary || life.run || life.isWrittenOff) return;
  const others = checker
    .present(life.service)
    .filter((other) => other !== life && hasRun(other) && !other.isWrittenOff && !other.isCanary);
  const previous = others.find((other) => other.slot === slot);
  if (!previous) return;
  if (!terms.mayOverlap) {
    return world.fail(
      "3",
      `${container.title} starts while ${previous.container.title} is ${previous.container.status}`,
    );
  }
  const running = [life, ...others.filter((other) => other.container.isRunning && !other.wasNodeLost)];
  const extras = running.length - new Set(running.map((each) => each.slot)).size;
  if (extras > terms.parallelism) world.fail("4", `${container.title} starts, which makes ${extras} extra containers`);
}

/** A stop is decided, then signalled, then forced when the grace period is over, and the last logs are kept. */
export function signalledInOrder(
  { world, now, records, mayRepeatCalls }: Checker,
  life: Life,
  action: "signal" | "kill" | "remove",
): void {
  const { container } = life;
  if (life.dismissedAt === undefined && (hasRun(life) || life.endingKnownAt === undefined)) {
    return world.fail("7", `nobody decided to ${action} ${container.title}`);
  }
  if (action === "signal" && container.signalledAt !== undefined && !mayRepeatCalls && records.tasks.has(life.task)) {
    world.fail("3", `${container.title} is signalled twice`);
  }
  if (action === "kill" && !(now - container.signalledAt! >= container.request.template.stopGraceMs - CLOCK_ERROR_MS)) {
    world.fail("3", `${container.title} is killed before its grace period is over`);
  }
  if (action === "remove" && hasRun(life) && !container.wereLastLogsRead && records.tasks.has(life.task)) {
    world.fail("3", `${container.title} is removed with its last logs unread`);
  }
}

/** The ready tasks among these that are stopped to be replaced: not for scaling, sleep, a suspension, a canary or a node that is gone. */
export function takedowns({ lives, records }: Checker, stopped: Task[]): Life[] {
  return stopped.flatMap((task) => {
    const life = lives.find((each) => each.task === task.id && each.container.isRunning);
    const [service, node] = [records.services.get(task.service), records.nodes.get(task.node)];
    if (!life || !service || !node || task.state !== "ready" || life.container.brokeAt !== undefined) return [];
    if (life.endingKnownAt !== undefined || life.isCanary || life.wasNodeLost || life.wasNodeRemoved) return [];
    const isScaledAway = life.terms.spec.mode === "replicated" && !service.slots[life.slot];
    const fallsAsleep = service.scaling?.asleep && life.terms.spec.autoscale?.sleep === "stop";
    const isSuspended = service.suspensions?.some(({ active }) => active);
    return service.target.removing || isSuspended || isScaledAway || fallsAsleep ? [] : life;
  });
}

/** Guarantee 5. A global task that leaves its node has no replacement. */
export function preparedBeforeStopped({ lives, records, world }: Checker, life: Life): void {
  if (!records.services.get(life.service)!.slots[life.slot]) return;
  const isPrepared = lives.some(
    (other) =>
      other !== life && other.service === life.service && other.slot === life.slot && other.dismissedAt === undefined,
  );
  if (!isPrepared) world.fail("5", `${life.container.title} is taken down before its replacement is created`);
}

/** Guarantee 4, for the tasks that one write takes down. */
export function oneBudget(checker: Checker, taken: Life[]): void {
  if (taken.length === 0) return;
  const { records, world } = checker;
  const { service, terms } = taken[0]!;
  const readAt = world.actor!.busySince((key) => key === `service/${service}`);
  const all = checker.lives.filter((life) => life.service === service && !life.isCanary);
  const { slots } = records.services.get(service)!;
  const gone = new Set<Life>();
  const readyIn = (slot: string): Life[] =>
    all.filter((life) => life.slot === slot && life.seemedReadyAt(readAt) && !gone.has(life));
  const isOnLostNode = (slot: string): boolean =>
    records.nodes.get(slot)?.state === "lost" ||
    all.some((life) => life.slot === slot && records.nodeOf(life.container.machine)?.state === "lost");
  const expected = new Set([
    ...Object.keys(slots).filter((slot) => slots[slot]!.finished?.outcome !== "completed"),
    ...(terms.spec.mode === "global"
      ? all.filter((life) => life.container.isRunning && !life.wasNodeRemoved).map(({ slot }) => slot)
      : []),
  ]);
  // Those that leave another ready task in their slot come first, which is the most lenient order.
  for (const life of taken.toSorted((a, b) => readyIn(b.slot).length - readyIn(a.slot).length)) {
    const lacking = [...expected].filter((slot) => readyIn(slot).length === 0 && !isOnLostNode(slot));
    if (lacking.length >= terms.parallelism) {
      return world.fail(
        "4",
        `${life.container.title} is taken down while slot ${lacking.join(" and ")} has no ready task`,
      );
    }
    gone.add(life);
  }
}

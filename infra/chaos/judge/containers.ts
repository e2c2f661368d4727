import type { Violation } from "../record.ts";
import { type Case, type Container, isRunningAt } from "./case.ts";

type Signalled = Container & { signalledAt: number };

/** Guarantee 7: however often a step is repeated, a task runs once. */
export function* judgeDuplicates({ containers }: Case): Generator<Violation> {
  const starts = new Map<string, number>();
  for (const { name, starts: own, startedAt: at = 0 } of containers) {
    starts.set(name, (starts.get(name) ?? 0) + own);
    if (own > 0 && starts.get(name)! > 1) yield { rule: "no duplicate", at, message: `${name} was started again` };
  }
}

/** Guarantee 3, and guarantee 4's limit on extra containers. Those on a lost node are not counted. */
export function* judgeStarts({ containers, order, parallelism }: Case): Generator<Violation> {
  for (const next of containers) {
    const { name, slot, startedAt: at } = next;
    if (at === undefined) continue;
    const counted = containers.filter((other) => other.strandedAt > at || other.engine === next.engine);
    if (order === "start-first") {
      const running = counted.filter((other) => isRunningAt(other, at) && other.strandedAt > at);
      const extras = running.length - new Set(running.map((other) => other.slot)).size;
      if (extras > parallelism) yield { rule: "one budget", at, message: `${name} made ${extras} extra containers` };
      continue;
    }
    for (const last of counted) {
      // An engine that crashes may not get to report a removal.
      const goneAt = last.removedAt ?? last.endedAt;
      if (last !== next && last.slot === slot && (last.startedAt ?? Infinity) <= at && at < goneAt)
        yield { rule: "exited before replaced", at, message: `${name} started before ${last.name} was gone` };
    }
  }
}

/** Ready containers that were stopped to be replaced: not scaled down, and not left behind on a lost node. */
function takenDown({ containers, commands }: Case): Signalled[] {
  const scales = commands.filter(({ replicas }) => replicas !== undefined);
  const isOutsideBudget = ({ signalledAt, strandedAt, createdAt }: Signalled): boolean =>
    strandedAt < signalledAt ||
    scales.some(({ from, to }) => from <= signalledAt && Math.max(createdAt, signalledAt - 5000) <= to);
  return containers
    .filter((container): container is Signalled => container.hasServed && container.signalledAt !== undefined)
    .filter((container) => !isOutsideBudget(container));
}

/** Guarantees 4 and 5. A slot on a lost node is not counted, nor one that a crash emptied, which Baton may not know yet. */
export function* judgeStops(subject: Case): Generator<Violation> {
  const { containers, order, parallelism } = subject;
  const rivalsOf = (old: Signalled): Container[] =>
    containers.filter(
      (other) => other !== old && other.slot === old.slot && (other.removedAt ?? Infinity) > old.warmAt,
    );
  const stops = takenDown(subject).map((old) => ({
    old,
    rivals: rivalsOf(old),
    refilledAt: Math.min(
      ...rivalsOf(old)
        .filter((other) => other.warmAt > old.warmAt || isRunningAt(other, old.signalledAt))
        .map(({ warmAt }) => warmAt),
    ),
  }));
  for (const { old, rivals } of stops) {
    const { name, signalledAt: at } = old;
    if (!rivals.some(({ createdAt }) => createdAt <= at))
      yield { rule: "prepared before stopped", at, message: `${name} was signalled before its replacement existed` };
    const empty = stops.filter(
      (stop) => stop.old.signalledAt <= at && at < Math.min(stop.refilledAt, stop.old.strandedAt),
    );
    if (empty.some((stop) => stop.old === old) && empty.length > (order === "start-first" ? 0 : parallelism))
      yield { rule: "one budget", at, message: `stopping ${name} left ${empty.length} slots without a ready task` };
  }
}

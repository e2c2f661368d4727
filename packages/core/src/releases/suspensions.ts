// The stack's side of a suspension. The service's side is planner/suspension.ts.
import { isSame } from "../digest.ts";
import { hasFinishedStop, type Service, type Suspension, type SuspensionStatus } from "../model/service.ts";
import type { SuspensionCause } from "../model/suspension.ts";
import { reachable } from "../reachable.ts";
import { describeReason } from "../reasons.ts";
import { hasResumed } from "../recovery/marks.ts";
import type { StackPass } from "./stack-pass.ts";

interface SuspendOptions {
  /** Stop the tasks without preparing, and in no order. */
  immediately?: boolean;
  upcoming?: (short: string) => Suspension["upcoming"];
}

const suspensionFor = (service: Service, cause: SuspensionCause): Suspension | undefined =>
  service.suspensions?.find((one) => isSame(one.cause, cause));

/** The short names of the services that have a suspension for this cause. */
export const suspendedFor = (pass: StackPass, cause: SuspensionCause): string[] =>
  [...pass.services].flatMap(([short, service]) => (suspensionFor(service, cause) ? short : []));

/** A report from before Redis lost writes says nothing of what runs now. */
function reportOf(pass: StackPass, short: string): SuspensionStatus | undefined {
  const service = pass.services.get(short)!;
  return hasResumed(service, pass.input.generation) ? service.status?.suspension : undefined;
}

/** Whether a service has been told to stop its tasks for this cause, and has yet to report that it has. */
export const isDraining = (pass: StackPass, cause: SuspensionCause): boolean =>
  [...pass.services].some(
    ([short, service]) => suspensionFor(service, cause)?.active && reportOf(pass, short)?.stopped === false,
  );

/** Why the services that a one-shot waits for cannot be stopped, in sentences. */
export const obstaclesTo = (pass: StackPass, oneShot: Service): string[] =>
  suspendedFor(pass, { kind: "exclusive", service: oneShot.name }).flatMap((short) => {
    const { name, status } = pass.services.get(short)!;
    return status?.suspension?.obstacle ? `${name} ${describeReason(status.suspension.obstacle)}.` : [];
  });

function put(pass: StackPass, short: string, cause: SuspensionCause, suspension: Suspension | undefined): void {
  const service = pass.services.get(short)!;
  if (isSame(suspensionFor(service, cause), suspension)) return;
  const all = [
    ...(service.suspensions ?? []).filter((one) => !isSame(one.cause, cause)),
    ...(suspension ? [suspension] : []),
  ];
  pass.services.set(short, { ...service, suspensions: all.length > 0 ? all : undefined });
}

/** The services that a request to this one may lead to, by `depends_on` and by the calls that edges have seen. */
function calleesOf(pass: StackPass, short: string): Set<string> {
  return reachable([short], (caller) => {
    const isSeen = ({ name }: Service): boolean | undefined =>
      pass.input.callers?.some((seen) => seen[name]?.includes(pass.fullName(caller)));
    const called = [...pass.services].flatMap(([name, callee]) => (isSeen(callee) ? name : []));
    return [...Object.keys(pass.services.get(caller)?.target.spec.dependsOn ?? {}), ...called];
  });
}

/**
 * Those that no other of `running` calls. A caller's last requests, and its shutdown, need its callees, so it stops
 * first. Services that call each other stop together.
 */
function nextToStop(pass: StackPass, shorts: string[], running: string[]): string[] {
  const callees = new Map([...shorts, ...running].map((short) => [short, calleesOf(pass, short)]));
  const calls = (caller: string, callee: string): boolean => callees.get(caller)!.has(callee);
  return shorts.filter((short) => !running.some((other) => calls(other, short) && !calls(short, other)));
}

/**
 * Moves these services toward having no running task, and returns whether all have observed that none runs.
 * Call it in every pass until `resume`: the stack is woken whenever there is a next step.
 *
 * No request is held for a suspension that cannot finish. So nothing stops until every service is prepared and has no
 * obstacle, and an obstacle that appears during the drains brings them all back.
 */
export function suspend(
  pass: StackPass,
  cause: SuspensionCause,
  names: string[],
  options: SuspendOptions = {},
): boolean {
  const shorts = names.filter((short) => pass.services.has(short));
  const own = (short: string): Suspension => suspensionFor(pass.services.get(short)!, cause)!;
  for (const short of shorts) {
    // A service that has never been planned must not start its first task.
    const active = options.immediately || !pass.services.get(short)!.status || own(short)?.active;
    put(pass, short, cause, { ...own(short), cause, active, upcoming: options.upcoming?.(short) });
  }
  const hasObstacle = (short: string): boolean => reportOf(pass, short)?.obstacle !== undefined;
  const isPrepared = (short: string): boolean => {
    const [report, { upcoming }] = [reportOf(pass, short), own(short)];
    return report !== undefined && (!upcoming || report.prepared === upcoming.revision);
  };
  const hasStopped = (short: string): boolean =>
    own(short).active === true &&
    reportOf(pass, short)?.stopped === true &&
    (cause.kind !== "stop" || hasFinishedStop(pass.services.get(short)!));
  const pending = shorts.filter((short) => !own(short).active);
  const activate = (chosen: string[], active: true | undefined): void => {
    for (const short of chosen) put(pass, short, cause, { ...own(short), active });
  };

  if (cause.kind === "stop" || (shorts.every(isPrepared) && !shorts.some(hasObstacle))) {
    const running = shorts.filter((short) => !hasStopped(short) && !(own(short).active && hasObstacle(short)));
    activate(nextToStop(pass, pending, running), true);
  } else if (!options.immediately && shorts.some((short) => own(short).active && hasObstacle(short))) {
    activate(shorts, undefined);
  }
  // After lost writes, a service may have containers and no record.
  if (names.some((short) => !shorts.includes(short) && pass.orphansOf(short).length > 0)) return false;
  return shorts.every((short) => hasStopped(short) && isPrepared(short) && !hasObstacle(short));
}

export function markSuperseded(pass: StackPass, cause: SuspensionCause, shorts: string[], isSuperseded?: true): void {
  for (const short of suspendedFor(pass, cause).filter((one) => shorts.includes(one)))
    put(pass, short, cause, { ...suspensionFor(pass.services.get(short)!, cause)!, isSuperseded });
}

/** Ends a suspension. The services start in the order of `depends_on`, unless they have another. */
export function resume(pass: StackPass, cause: SuspensionCause, shorts = suspendedFor(pass, cause)): void {
  for (const short of shorts) if (pass.services.has(short)) put(pass, short, cause, undefined);
}

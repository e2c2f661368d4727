// `x-baton.exclusive`: a one-shot's task starts only during its turn, which it gets once the services that it names
// have no running task. The turn and its end are stored in the one-shot's own record, as is the report that one of its
// tasks may run. So the write that ends a turn fails if a task has been started meanwhile.
import { isSame } from "../digest.ts";
import { isRestarting, rolloutOf, type Service, type Suspension } from "../model/service.ts";
import type { Release } from "../model/stack.ts";
import { activeCauses, isStopped, type SuspensionCause } from "../model/suspension.ts";

import { hasResumed, isAdopting } from "../recovery/marks.ts";
import { beginService } from "./advance.ts";
import type { StackPass } from "./stack-pass.ts";
import { isDraining, resume, suspend, suspendedFor } from "./suspensions.ts";
import { revisionOf, targetOf } from "./targets.ts";

export function advanceExclusive(pass: StackPass): void {
  for (const short of pass.services.keys()) advanceTurn(pass, short);
  const names = new Set([...pass.services.values()].map(({ name }) => name));
  for (const { cause } of [...pass.services.values()].flatMap(({ suspensions = [] }) => suspensions))
    if (cause.kind === "exclusive" && !names.has(cause.service)) resume(pass, cause);
}

function advanceTurn(pass: StackPass, short: string): void {
  const service = pass.services.get(short)!;
  const { name, target, status, turn } = service;
  const cause: SuspensionCause = { kind: "exclusive", service: name };
  const named = target.spec.exclusive ?? [];
  const isKnown = hasResumed(service, pass.input.generation) && !isAdopting(service);
  if (!isKnown || (status?.exclusive !== "running" && status?.serial !== target.serial)) return;
  const upcoming = (other: string): Suspension["upcoming"] => upcomingTarget(pass, service, other);

  if (status.exclusive === "running") {
    // With no turn, its task was adopted after lost writes.
    suspend(pass, cause, turn ?? named, { immediately: true, upcoming });
    return setTurn(pass, short, { turn: turn ?? named });
  }
  const wantsTurn =
    status.exclusive === "waiting" &&
    !isSuspendedItself(service) &&
    !isOvertaken(pass, short) &&
    !yieldsToNamed(pass, service);
  const isAdoption = wantsTurn && adoptNamed(pass, named);
  const isClear = wantsTurn && suspend(pass, cause, named, { upcoming, immediately: isAdoption });
  setTurn(
    pass,
    short,
    isClear ? { turn: named } : { awaitsDrains: (wantsTurn && isDraining(pass, cause)) || undefined },
  );
  // After a migration the old version must not start again while a release is on its way to the service.
  const hasMigrated = status.completed > 0 && status.settled && !target.spec.schedule;
  const isKept = (other: string): boolean =>
    wantsTurn ? named.includes(other) : hasMigrated && isAboutToChange(pass, other);
  const released = suspendedFor(pass, cause).filter((other) => !isKept(other));
  resume(pass, cause, released);
}

/**
 * After lost writes a service can stop its tasks only once it has a target, which its release would give it only after
 * the one-shot. So it gets that now, and must be suspended at once. Returns whether any did.
 */
function adoptNamed(pass: StackPass, named: string[]): boolean {
  const { newest } = pass;
  if (newest?.state !== "rolling") return false;
  const isUnknown = (short: string): boolean =>
    pass.services.has(short) ? pass.isServiceOnHold(short) : pass.orphansOf(short).length > 0;
  const unknown = named.filter((short) => newest.members.includes(short) && isUnknown(short));
  for (const short of unknown) beginService(pass, newest, short);
  return unknown.length > 0;
}

function setTurn(pass: StackPass, short: string, { turn, awaitsDrains }: Pick<Service, "turn" | "awaitsDrains">): void {
  const service = pass.services.get(short)!;
  if (!isSame([service.turn, service.awaitsDrains], [turn, awaitsDrains]))
    pass.services.set(short, { ...service, turn, awaitsDrains });
}

/** This is what makes one-shots that name each other take turns. */
const isSuspendedItself = ({ suspensions = [] }: Service): boolean => suspensions.length > 0;

/** When each rollout, restart and return from a suspension that the service is in the middle of began. */
function changesUnderWay({ now }: StackPass, service: Service): number[] {
  const { target, restart, slots } = service;
  if (target.spec.job || isStopped(service)) return [];
  const rollout = target.paused ? undefined : rolloutOf(service);
  const isReleased = activeCauses(service).length === 0;
  return [
    ...(rollout?.state === "rolling" ? [rollout.startedAt] : []),
    ...(isRestarting(restart) ? [restart.at] : []),
    ...Object.values(slots).flatMap(({ suspended, resumedAt = [] }) => (suspended && isReleased ? now : resumedAt)),
  ];
}

/**
 * A quick schedule would stop each new task before it has answered the held requests or passed `monitor`. So a scheduled
 * service's run lets the named services finish coming up, but does not wait so long that it would fail.
 */
function yieldsToNamed(pass: StackPass, { target: { spec } }: Service): boolean {
  if (!spec.schedule) return false;
  const named = spec.exclusive?.flatMap((short) => pass.activeService(short) ?? []) ?? [];
  const end = Math.max(...named.flatMap((one) => changesUnderWay(pass, one))) + spec.progressDeadlineMs / 2;
  if (pass.now < end) pass.wakeBy(end);
  return pass.now < end;
}

const hasYetToReach = (pass: StackPass, release: Release, short: string): boolean =>
  release.state === "rolling" &&
  release.members.includes(short) &&
  pass.services.get(short)!.target.release !== release.number;

/** The release under way is about to change or remove the one-shot, so its present version is not run. */
function isOvertaken(pass: StackPass, short: string): boolean {
  const { newest } = pass;
  return newest?.state === "rolling" && (hasYetToReach(pass, newest, short) || newest.prune.includes(short));
}

/** The release under way has a new version of this service, and has not given it that yet. */
function isAboutToChange(pass: StackPass, short: string): boolean {
  const { newest } = pass;
  if (!newest || !hasYetToReach(pass, newest, short)) return false;
  const spec = newest.services[short]!;
  return !spec.job && revisionOf(spec) !== pass.services.get(short)!.target.revision;
}

/** That version, if it is of the one-shot's own release. */
function upcomingTarget(pass: StackPass, oneShot: Service, short: string): Suspension["upcoming"] {
  const { newest } = pass;
  if (newest?.number !== oneShot.target.release || !isAboutToChange(pass, short)) return undefined;
  return targetOf(pass, newest, short, newest.cause === "rollback" ? "rollback" : "update");
}

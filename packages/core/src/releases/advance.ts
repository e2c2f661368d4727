import { rolloutOf, type Service, upcomingOf } from "../model/service.ts";
import type { UpdateConfig } from "../model/spec.ts";
import type { Release } from "../model/stack.ts";
import { isStopped } from "../model/suspension.ts";

import { gatesOf, isOpen } from "./order.ts";
import { removeService } from "./removal.ts";
import { endHandovers, formerNames, handOverData } from "./renames.ts";
import type { StackPass } from "./stack-pass.ts";
import { acceptDataVersions, correctRollbacks, rollServicesBack } from "./roll-back.ts";
import { obstaclesTo, resume } from "./suspensions.ts";
import { revisionOf, targetOf } from "./targets.ts";

const sentence = (text: string): string => (/[.!?]$/.test(text) ? text : `${text}.`);
const failureOf = (service: Service): string => sentence(`${service.name}: ${service.rollout?.failure}`);

/** Gives services their new targets in dependency order, and decides whether the newest release has ended. */
export function advanceRelease(pass: StackPass): void {
  correctRollbacks(pass);
  const release = pass.newest;
  if (release?.state === "rolling") advanceRolling(pass, release);
  else if (release?.state === "rolling-back") advanceRollback(pass, release);
  else if (release && isStillComingUp(pass, release))
    beginReadyServices(pass, release, (short) => isAbsent(pass, short));
  endHandovers(pass);
}

const isAbsent = (pass: StackPass, short: string): boolean =>
  !pass.services.has(short) && pass.orphansOf(short).length === 0;

/** A failed first release has nothing to roll back to, so its other services still start, unless it was aborted. */
export const isStillComingUp = (pass: StackPass, release: Release): boolean =>
  release.state === "failed" &&
  !release.aborted &&
  !pass.lastGood &&
  release.members.some((short) => isAbsent(pass, short));

function startedService(pass: StackPass, release: Release, short: string): Service | undefined {
  const service = pass.activeService(short);
  return service?.target.release === release.number ? service : undefined;
}

function beginReadyServices(
  pass: StackPass,
  release: Release,
  isAllowed: (short: string) => boolean = () => true,
): void {
  for (const [short, gates] of gatesOf(pass, release)) {
    if (startedService(pass, release, short) || !isAllowed(short)) continue;
    const isClear = gates.every((gate) => {
      const service = startedService(pass, release, gate.service);
      return service && isOpen(gate, service);
    });
    if (isClear) beginService(pass, release, short);
  }
}

/** Gives a service its target of this release, unless it has that already. */
export function beginService(pass: StackPass, release: Release, short: string): void {
  if (startedService(pass, release, short)) return;
  for (const name of formerNames(pass, release, short)) handOverData(pass, name);
  resume(pass, { kind: "stop" }, [short]);
  pass.retarget(short, targetOf(pass, release, short, release.cause === "rollback" ? "rollback" : "update"));
}

function advanceRolling(pass: StackPass, release: Release): void {
  const services = (): Service[] => release.members.flatMap((short) => startedService(pass, release, short) ?? []);
  const failed = services().filter((service) => rolloutOf(service)?.state === "failed");
  const fatal = failed.find(({ target }) => target.config.failureAction !== "continue");
  if (fatal)
    return failRelease(
      pass,
      release,
      [failureOf(fatal), ...obstaclesTo(pass, fatal)].join(" "),
      fatal.target.config.failureAction,
    );

  for (const short of release.members) {
    const service = pass.activeService(short);
    const upcoming = service && upcomingOf(service);
    const failure = upcoming?.release === release.number && service?.status?.suspension?.failure;
    if (failure) return failRelease(pass, release, sentence(`${service.name}: ${failure}`), "rollback");
  }

  beginReadyServices(pass, release);
  if (services().some((service) => (rolloutOf(service)?.state ?? "rolling") === "rolling")) return;
  if (failed[0]) return pass.moveTo(release, "failed", failureOf(failed[0]));

  // Guarantee 9: a service that broke while it waited for the others must pass its rollout again.
  const broken = release.members.filter((short) => !pass.services.get(short)!.status?.settled);
  for (const short of broken) pass.retarget(short, pass.services.get(short)!.target);
  if (broken.length > 0) return;

  pass.moveTo(release, "succeeded");
  pass.stack = { ...pass.stack!, lastGood: release.number };
  acceptDataVersions(pass, release);
  for (const short of release.prune) removeService(pass, short);
}

export function failRelease(
  pass: StackPass,
  release: Release,
  reason: string,
  failureAction: UpdateConfig["failureAction"],
): void {
  const good = pass.lastGood;
  if (good && failureAction === "rollback" && release.cause !== "rollback")
    return rollBack(pass, release, good, reason);

  pass.moveTo(release, good && failureAction === "pause" ? "paused" : "failed", reason);
  for (const short of release.members) {
    const service = startedService(pass, release, short);
    if (service && rolloutOf(service)?.state !== "complete") pass.amend(short, { paused: true });
  }
  advanceRelease(pass);
}

/** The old versions come back on what an exclusive one-shot has changed. */
function migrationNotes(pass: StackPass, release: Release, good: Release): string[] {
  return release.members.flatMap((short) => {
    const { name, target, status } = startedService(pass, release, short) ?? {};
    if (!target?.spec.exclusive || target.spec.schedule || status?.serial !== target.serial || !status.completed)
      return [];
    const before = good.services[short];
    return before && revisionOf(before) === target.revision ? [] : `${name} has run, and is not undone.`;
  });
}

function rollBack(pass: StackPass, release: Release, good: Release, reason: string): void {
  const notes = [...migrationNotes(pass, release, good), ...rollServicesBack(pass, good)];
  pass.moveTo(release, "rolling-back", reason);
  pass.revise(release, { notes: [...release.notes, ...notes], reason: [reason, ...notes].join(" ") });
  for (const note of notes) pass.announce(note);
  advanceRelease(pass);
}

function advanceRollback(pass: StackPass, release: Release): void {
  const services = [...pass.services.values()];
  const returning = services.filter(({ target }) => target.skipJobs && target.kind === "rollback" && !target.removing);
  const awaited = [
    ...returning.filter((service) => !isStopped(service)),
    ...services.filter(({ target }) => target.removing),
  ];
  if (awaited.some((service) => (rolloutOf(service)?.state ?? "rolling") === "rolling")) return;
  const failed = returning.find((service) => rolloutOf(service)?.state === "failed");
  if (!failed) return pass.moveTo(release, "rolled-back", release.reason);
  const reason = `${release.reason} The rollback to release ${pass.stack!.lastGood} failed too: ${failureOf(failed)}`;
  pass.moveTo(release, "failed", reason);
}

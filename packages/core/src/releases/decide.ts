import { authorizeRelease } from "../access/authorize.ts";
import { refuseTakenNames } from "../access/ownership.ts";
import { isSame } from "../digest.ts";
import type { InventoryRound } from "../model/inventory.ts";
import { type Change, type Decision, isLifecycleRequest, type Release } from "../model/stack.ts";
import { isStopped } from "../model/suspension.ts";
import { rolloutOf } from "../model/service.ts";
import { isCrashLooping } from "../planner/failures/crash-loop.ts";
import { isResynced } from "../recovery/marks.ts";
import { RefusedError } from "../refusals.ts";
import { duration } from "../words.ts";
import { checkRelease } from "./checks.ts";
import { dataWarnings, leftRunningWarnings, secondTaskWarnings } from "./data-warnings.ts";
import { currentVersion, draftDeploy, draftRollback, draftUpdate } from "./draft.ts";
import { expiredReleases } from "./history.ts";
import { abort, promote } from "./promote-abort.ts";
import { effectsOf } from "./effects.ts";
import { refuseIfMoved } from "./expectation.ts";
import { goingBackWarnings } from "./going-back.ts";
import { changesOf } from "./preview.ts";
import { renewedExpiry } from "./expiry.ts";
import { decideLifecycle, startForRelease } from "./lifecycle.ts";
import { beginRemoval, presentServices } from "./removal.ts";
import { lostMiddlewareWarnings } from "./middlewares.ts";
import { refuseSecondWriters } from "./renames.ts";
import { awaitedInventory, checkReuse } from "./reuse.ts";
import { refuseOversizedStack, refuseOversizedScale } from "./size.ts";
import type { StackPass } from "./stack-pass.ts";
import { releasesOnData } from "./roll-back.ts";
import { scheduleProblem } from "../planner/runs/rules.ts";

/** Everything that can refuse a change comes before the first write, so a refusal leaves the stack as it was. */
export function decide(pass: StackPass, change: Change): Decision | InventoryRound {
  const { request } = change;
  const warnings = new Set<string>();
  if (request.kind === "remove") return remove(pass, change);
  if (request.kind === "deploy")
    return acceptRelease(pass, change, draftDeploy(pass, change, request, warnings), warnings);
  // A rollback to a named release resumes a stack that is on hold, as a deploy does.
  if (request.kind !== "rollback" || request.to === undefined || !pass.isOnHold) requireStack(pass);
  if (isLifecycleRequest(request)) return decideLifecycle(pass, request, change.lookups);
  refuseIfMoved(pass, request);
  if (request.kind === "scale") return scale(pass, request.replicas);
  if (request.kind === "promote") return promote(pass, request);
  if (request.kind === "abort") return abort(pass);
  const draft = request.kind === "update" ? draftUpdate(pass, change, request, warnings) : draftRollback(pass, request);
  return acceptRelease(pass, change, draft, warnings);
}

export function requireStack(pass: StackPass): void {
  if (pass.isOnHold || (!pass.stack && pass.orphans.length > 0)) throw new RefusedError("on-hold", { name: pass.name });
  if (!pass.stack) throw noSuchStack(pass);
  if (pass.stack.removing) throw new RefusedError("being-removed", { stack: pass.name });
}

function noSuchStack({ name, input }: StackPass): RefusedError {
  const unlisted = input.nodes.find((node) => !isResynced(node, input.generation));
  if (unlisted) return new RefusedError("stack-not-listed", { name, node: unlisted.name });
  return new RefusedError("no-such-stack", { name });
}

/** The release that already does what the draft would, if there is one. */
function equivalentRelease(pass: StackPass, draft: Release): Release | undefined {
  const { newest, lastGood } = pass;
  if (pass.isOnHold || pass.stack?.removing) return undefined;
  const isAlike = (release: Release): boolean =>
    isSame([release.services, release.replicas], [draft.services, draft.replicas]);
  if (newest?.state === "rolling") {
    const coversIt =
      draft.members.every((short) => newest.members.includes(short)) && isSame(newest.prune, draft.prune);
    return coversIt && isAlike(newest) ? newest : undefined;
  }
  const isAtRest = (short: string): boolean => {
    const service = pass.activeService(short);
    if (
      !service ||
      isStopped(service) ||
      pass.isServiceOnHold(short) ||
      !isSame(service.target.spec, draft.services[short])
    )
      return false;
    return (
      service.target.replicas === draft.replicas[short] &&
      rolloutOf(service)?.state === "complete" &&
      service.status!.settled &&
      !isCrashLooping(service)
    );
  };
  const isDone = newest?.state !== "rolling-back" && draft.prune.length === 0 && draft.members.every(isAtRest);
  return lastGood && isDone && isAlike(lastGood) ? lastGood : undefined;
}

/** Refuses a release that puts data at risk. Returns warnings. */
function checkData(pass: StackPass, { request }: Change, draft: Release): string[] {
  const isDeploy = request.kind === "deploy";
  const named = request.kind === "update" ? [request.service] : Object.keys((isDeploy ? request.spec : draft).services);
  refuseSecondWriters(pass, draft, named);
  return [...dataWarnings(pass, draft, named), ...(isDeploy ? leftRunningWarnings(pass, draft, named) : [])];
}

function acceptRelease(
  pass: StackPass,
  change: Change,
  draft: Release,
  warnings: Set<string>,
): Decision | InventoryRound {
  authorizeRelease(change, draft, pass.input);
  refuseTakenNames(pass.input.ownedNames ?? [], draft, change.author);
  if (change.request.kind === "deploy") refuseOversizedStack(draft, pass.input.nodes.length);
  for (const warning of checkData(pass, change, draft)) warnings.add(warning);
  for (const warning of checkRelease(pass, draft, change.author)) warnings.add(warning);
  for (const warning of lostMiddlewareWarnings(pass, draft.services, change.author)) warnings.add(warning);
  if ([...pass.services.values()].some(({ maintenance }) => maintenance))
    warnings.add(`Maintenance stays on after this release. To end it: baton maintenance off ${pass.name}`);
  const round = awaitedInventory(pass, change, draft);
  if (round) return round;
  for (const warning of checkReuse(pass, change, draft)) warnings.add(warning);
  const equivalent = equivalentRelease(pass, draft);
  const credentials = { ...pass.stack?.credentials, ...change.credentials };
  const expiry = renewedExpiry(pass, change.request);
  // A file deployed as usual must not make its stack vanish without a word.
  if (expiry && (change.request.kind !== "deploy" || !change.request.expiresInSeconds))
    warnings.add(
      `${pass.name} still expires, ${duration(expiry.afterMs)} from now. To keep it, deploy with --expires never.`,
    );
  if (equivalent) {
    const acknowledged = equivalent === pass.newest ? undefined : pass.stack!.release;
    pass.stack = { ...pass.stack!, credentials, acknowledged, expiry };
    return { outcome: "unchanged", release: equivalent.number, warnings: [...warnings] };
  }
  const before = pass.copy();
  pass.supersede(`release ${draft.number} took its place.`);
  // After lost writes the last good release may be older than what runs, so never roll back to it automatically.
  const lastGood = pass.isOnHold || pass.stack?.removing ? undefined : pass.stack?.lastGood;
  pass.stack = {
    name: pass.name,
    generation: pass.input.generation,
    release: draft.number,
    lastGood,
    credentials,
    expiry,
  };
  pass.releases.set(draft.number, { ...draft, token: change.author?.token });
  for (const warning of startForRelease(pass, draft)) warnings.add(warning);
  const effects = effectsOf(before, pass);
  const notes = [...warnings, ...(draft.cause === "rollback" ? goingBackWarnings(effects) : [])];
  pass.revise(draft, { notes, changes: changesOf(effects) });
  pass.announce(`Release ${draft.number} began${draft.restores ? `, restoring release ${draft.restores}` : ""}.`);
  forgetOldReleases(pass);
  return { outcome: "accepted", release: draft.number, warnings: notes };
}

function forgetOldReleases(pass: StackPass): void {
  const onData = releasesOnData(pass);
  for (const { number } of expiredReleases([...pass.releases.values()]))
    if (!onData.includes(number)) pass.releases.delete(number);
}

function scale(pass: StackPass, counts: Record<string, number>): Decision {
  for (const short of Object.keys(counts)) {
    const service = pass.fullName(short);
    const { spec } = currentVersion(pass, short);
    const { mode, autoscale } = spec;
    const problem = scheduleProblem({ [short]: { ...spec, replicas: counts[short] } }, short);
    if (problem) throw new RefusedError("invalid-schedule", { service, problem });
    if (autoscale) throw new RefusedError("autoscaled", { service, min: autoscale.min, max: autoscale.max });
    if (mode === "global") throw new RefusedError("global-not-scalable", { service });
    if (pass.activeService(short)?.target.handedOver) throw new RefusedError("data-handed-over", { service });
    if (!pass.activeService(short)) throw new RefusedError("not-started", { service });
  }
  const warnings = Object.entries(counts).flatMap(([short, replicas]) =>
    secondTaskWarnings(pass, short, currentVersion(pass, short).spec, replicas),
  );
  refuseOversizedScale(pass, counts);
  // A rollback keeps the count that the user chose.
  for (const release of new Set([pass.newest, pass.lastGood])) {
    if (!release) continue;
    const own = Object.entries(counts).filter(([short]) => Object.hasOwn(release.replicas, short));
    pass.revise(release, { replicas: { ...release.replicas, ...Object.fromEntries(own) } });
  }
  const targets = (): unknown[] => Object.keys(counts).map((short) => pass.services.get(short)!.target);
  const before = targets();
  for (const [short, replicas] of Object.entries(counts)) scaleService(pass, short, replicas);
  return { outcome: isSame(before, targets()) ? "unchanged" : "accepted", warnings };
}

function scaleService(pass: StackPass, short: string, replicas: number): void {
  const service = pass.services.get(short)!;
  const { target, status } = service;
  const state = rolloutOf(service)?.state ?? "rolling";
  if (replicas !== target.replicas) pass.announce(`${service.name} scales from ${target.replicas} to ${replicas}.`);
  if (state === "rolling" && !target.paused) return pass.amend(short, { replicas });
  if (replicas === target.replicas && status?.settled) return;
  // Scaling must not resume a rollout that has failed.
  const paused = target.paused === true || (state === "failed" && target.kind !== "scale");
  pass.retarget(short, { ...target, kind: "scale", replicas, paused: paused || undefined });
}

function remove(pass: StackPass, { author }: Change): Decision {
  if (!pass.stack && presentServices(pass).length === 0) throw noSuchStack(pass);
  const warnings = lostMiddlewareWarnings(pass, {}, author);
  beginRemoval(pass);
  return { outcome: "accepted", warnings };
}

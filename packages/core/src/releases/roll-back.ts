// What an automatic rollback does to each service. Guarantee 12: it never goes back past a version that was ready on
// the data, because that version may have migrated it.
import { isSame } from "../digest.ts";
import { goesBackOnData, rolloutOf, type Service } from "../model/service.ts";
import type { Release } from "../model/stack.ts";
import type { Version } from "../model/task.ts";
import type { Template } from "../model/template.ts";
import { removeService } from "./removal.ts";
import { contestedData, handOverData } from "./renames.ts";
import type { StackPass } from "./stack-pass.ts";
import { revisionOf, targetOf, versionOf } from "./targets.ts";

export const dataVersionOf = (service: Service): Version | undefined =>
  service.dataVersion ?? (rolloutOf(service)?.wroteData ? versionOf(service) : undefined);

/** The releases that a rollback may need for a service's data, which therefore stay on record. */
export const releasesOnData = (pass: StackPass): number[] =>
  [...pass.services.values()].flatMap(({ dataVersion }) => dataVersion?.release ?? []);

/** After a successful release, rollbacks return to its versions, even for services with no task or no data. */
export function acceptDataVersions(pass: StackPass, release: Release): void {
  for (const [short, spec] of Object.entries(release.services)) {
    const service = pass.activeService(short);
    if (!service?.dataVersion) continue;
    const { target, dataVersion } = service;
    const isNewer = target.release > dataVersion.release && target.revision !== dataVersion.revision;
    if (isNewer && target.revision === revisionOf(spec))
      pass.services.set(short, { ...service, dataVersion: versionOf(service) });
  }
}

/** Keeps or puts a service on the version that was last ready on its data. Returns a note for the user. */
function keepDataVersion(pass: StackPass, good: Release, short: string): string {
  const service = pass.services.get(short)!;
  const { name, target } = service;
  const { release: number, revision, template, job, ingress } = dataVersionOf(service)!;
  const next = `To take it back too: baton rollback ${pass.name}`;
  if (target.revision === revision && !target.handedOver)
    return `${name} stays on its new version, which may have written to its volume. ${next}`;

  const recorded = pass.releases.get(number)?.services[short];
  const spec = recorded && revisionOf(recorded) === revision ? recorded : { ...target.spec, template, job, ingress };
  const services = { ...good.services, [short]: spec };
  const release = { ...good, number, services, replicas: { [short]: target.replicas, ...good.replicas } };
  pass.retarget(short, { ...targetOf(pass, release, short, "rollback"), skipJobs: true });
  return `${name} goes back only to its version of release ${number}, which may have written to its volume. ${next}`;
}

const imageOf = ({ pinnedImage, image }: Template): string => pinnedImage?.replace(/^.*@/, "") ?? image;

/** The service that took this one's data under a new name and was ready on it, if it runs another image. */
function newerSuccessorOf(pass: StackPass, good: Release, short: string): string | undefined {
  const old = pass.activeService(short);
  if (!old) return undefined;
  let newest = { short, version: dataVersionOf(old) };
  const image = imageOf((newest.version ?? good.services[short]!).template);
  for (const [name, successor] of pass.services) {
    const version = dataVersionOf(successor);
    const isRenamed = !Object.hasOwn(good.services, name) && (old.target.handedOver || successor.target.handedOver);
    if (!version || !isRenamed || successor.target.removing || !contestedData(successor.target.spec, old.target.spec))
      continue;
    if (version.release > (newest.version?.release ?? 0)) newest = { short: name, version };
  }
  return newest.version && imageOf(newest.version.template) !== image ? newest.short : undefined;
}

/** The release did not reach this service, or changed nothing of it, and no one-shot has stopped it. */
const isAsGood = ({ target, rollout, suspensions }: Service, good: Release, short: string): boolean =>
  !suspensions?.some(({ cause, active }) => active && cause.kind === "exclusive") &&
  isSame(target.spec, good.services[short]) &&
  target.replicas === good.replicas[short] &&
  !target.handedOver &&
  rollout?.state === "complete";

/** Returns the stack's services to the last good release, and says which of them do not go all the way. */
export function rollServicesBack(pass: StackPass, good: Release): string[] {
  const successors = new Map(Object.keys(good.services).map((short) => [short, newerSuccessorOf(pass, good, short)]));
  const kept = new Set([...successors.values()].filter((successor) => successor !== undefined));
  const notes: string[] = [];
  // Stops come first, so that each service that returns knows whose exit to wait for.
  for (const short of pass.services.keys()) if (!successors.has(short) && !kept.has(short)) removeService(pass, short);
  for (const [short, successor] of successors) {
    if (successor === undefined) continue;
    handOverData(pass, short);
    notes.push(`${pass.fullName(short)} stays stopped, since ${pass.fullName(successor)} has taken over its data.`);
  }
  for (const short of kept) notes.push(keepDataVersion(pass, good, short));
  for (const [short, successor] of successors) {
    if (successor !== undefined) continue;
    const service = pass.activeService(short);
    const version = service && dataVersionOf(service);
    if (version && version.revision !== revisionOf(good.services[short]!)) {
      notes.push(keepDataVersion(pass, good, short));
    } else if (!service || !isAsGood(service, good, short)) {
      pass.retarget(short, { ...targetOf(pass, good, short, "rollback"), skipJobs: true });
    } else if (service.target.release > good.number) {
      // Otherwise it and its later tasks would bear the number of the release that was undone.
      pass.amend(short, { release: good.number });
    }
  }
  return notes;
}

/** A new task may get ready on its data after the rollback was decided. Its version is then kept after all. */
export function correctRollbacks(pass: StackPass): void {
  const good = pass.lastGood ?? pass.newest;
  for (const [short, service] of pass.services) {
    if (!good || !goesBackOnData(service) || pass.isServiceOnHold(short)) continue;
    const note = keepDataVersion(pass, good, short);
    pass.announce(note);
    const { newest } = pass;
    if (newest?.state === "rolling-back")
      pass.revise(newest, { notes: [...newest.notes, note], reason: `${newest.reason} ${note}` });
  }
}

// Which release a plain `rollback` goes back to, and which releases are kept so that it can.
import { isSame } from "../digest.ts";
import type { Service } from "../model/service.ts";
import type { ServiceSpec } from "../model/spec.ts";
import type { Release } from "../model/stack.ts";
import { shortNameOf } from "../model/task.ts";

const RELEASES_KEPT = 20;
/** The version that runs, and two steps back. */
const GOOD_VERSIONS_KEPT = 3;

/** Leaves out the count, forced restarts, and what Baton fills in from the state of the cluster. */
const versionOf = (spec: ServiceSpec): ServiceSpec => ({
  ...spec,
  replicas: undefined,
  imageNodes: undefined,
  secretFiles: undefined,
  template: { ...spec.template, restartCount: undefined, networking: undefined },
});

export const isSameVersion = (a: ServiceSpec, b: ServiceSpec): boolean => isSame(versionOf(a), versionOf(b));

export function areSameVersions(a: Release["services"], b: Release["services"]): boolean {
  const names = Object.keys(a);
  return (
    names.length === Object.keys(b).length &&
    names.every((short) => Object.hasOwn(b, short) && isSameVersion(a[short]!, b[short]!))
  );
}

const newestFirst = (releases: Release[]): Release[] => releases.toSorted((a, b) => b.number - a.number);

/**
 * The releases that succeeded and that no rollback has undone, newest first. If release 5 restored release 2, it undid
 * 3 and 4, unless 5 failed.
 */
function goodReleases(releases: Release[]): Release[] {
  const good: Release[] = [];
  let highest = Infinity;
  for (const release of newestFirst(releases)) {
    const { number, state, restores } = release;
    if (number > highest) continue;
    if (state === "succeeded") good.push(release);
    if (restores !== undefined && state !== "failed" && state !== "paused") highest = restores;
  }
  return good;
}

/** An automatic rollback can leave a service on the failed version, so then only the services show what runs. */
function runningAfter(newest: Release, services: Service[]): Release["services"] {
  if (newest.state !== "rolled-back") return newest.services;
  const active = services.filter(({ target }) => !target.removing);
  return Object.fromEntries(
    active.map(({ stack, name, target }) => [shortNameOf({ stack, service: name }), target.spec]),
  );
}

/** What a plain `rollback` restores, given one stack's releases and services. */
export function rollbackTarget(releases: Release[], services: Service[]): Release | undefined {
  const [newest] = newestFirst(releases);
  if (!newest) return undefined;
  const running = runningAfter(newest, services);
  return goodReleases(releases).find((release) => !areSameVersions(release.services, running));
}

/** However many releases fail or only restart a service, the last good one and those that `rollback` needs stay. */
export function expiredReleases(releases: Release[]): Release[] {
  const sorted = newestFirst(releases);
  const versions: Release[] = [];
  for (const release of goodReleases(sorted)) {
    const newer = versions.at(-1);
    if (!newer || !areSameVersions(newer.services, release.services)) versions.push(release);
  }
  const kept = [sorted.find(({ state }) => state === "succeeded"), ...versions.slice(0, GOOD_VERSIONS_KEPT)];
  return sorted.slice(RELEASES_KEPT).filter((release) => !kept.includes(release));
}

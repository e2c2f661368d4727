import { compareReleases, RefusedError, type Release } from "@baton/core";
import { releasesOf, type Store } from "@baton/store";
import type { Differences } from "../schemas/insights.ts";
import { byName } from "./basics.ts";

/**
 * What a release recorded of itself. One that has no record is compared with the last one before it that was not taken
 * back. If that is no longer kept, nothing is known.
 */
export function differencesOf(release: Release, all: Release[]): Differences {
  const { number, changes } = release;
  const earlier = all.filter((one) => one.number < number && one.state !== "rolled-back");
  const before = earlier.toSorted((a, b) => a.number - b.number).at(-1);
  const services = changes ?? (before || number === 1 ? compareReleases(before, release) : []);
  return {
    release: number,
    from: before?.number,
    recorded: changes !== undefined,
    services: services.toSorted(byName),
  };
}

export async function viewDifferences(
  store: Store,
  stack: string,
  number: number,
  from?: number,
): Promise<Differences> {
  const releases = await store.documents.list(releasesOf(stack));
  const numbered = (wanted: number): Release => {
    const found = releases.find((release) => release.number === wanted);
    if (found) return found;
    throw new RefusedError("no-such-release", { stack, release: wanted });
  };
  const after = numbered(number);
  if (from === undefined) return differencesOf(after, releases);
  return { release: number, from, recorded: false, services: compareReleases(numbered(from), after).toSorted(byName) };
}

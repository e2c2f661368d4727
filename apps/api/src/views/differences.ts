import { differences, RefusedError, type Release, serviceName, type ServiceSpec } from "@baton/core";
import { releasesOf, type Store } from "@baton/store";
import type { Differences } from "../schemas/insights.ts";
import { naturally } from "./basics.ts";

type Entry = Omit<Differences["services"][number], "name">;

const specIn = (release: Release | undefined, short: string): ServiceSpec | undefined =>
  release && Object.hasOwn(release.services, short) && !release.prune.includes(short)
    ? release.services[short]
    : undefined;

function compare(before: Release | undefined, after: Release, short: string): Entry | undefined {
  const [old, now] = [specIn(before, short), specIn(after, short)];
  if (!now) return old && { change: "removed", details: [] };
  if (!old) return { change: "added", details: [`image: ${now.template.image}`] };
  const [had, has] = [before!.replicas[short], after.replicas[short]];
  const scaling = now.mode === "replicated" && had !== has ? [`replicas: ${had} -> ${has}`] : [];
  const details = [...differences(old, now), ...scaling];
  return details.length > 0 ? { change: "changed", details } : undefined;
}

/** Without `from`, against the release that it replaced: the last one before it that was not taken back. */
export async function viewDifferences(
  store: Store,
  stack: string,
  number: number,
  from?: number,
): Promise<Differences> {
  const releases = (await store.documents.list(releasesOf(stack))).toSorted((a, b) => a.number - b.number);
  const numbered = (wanted: number): Release => {
    const found = releases.find((release) => release.number === wanted);
    if (found) return found;
    throw new RefusedError("no-such-release", { stack, release: wanted });
  };
  const after = numbered(number);
  const before =
    from === undefined
      ? releases.findLast((release) => release.number < number && release.state !== "rolled-back")
      : numbered(from);
  const services = Object.keys({ ...before?.services, ...after.services })
    .toSorted(naturally)
    .flatMap((short) => {
      const entry = compare(before, after, short);
      return entry ? [{ name: serviceName(stack, short), ...entry }] : [];
    });
  return { release: number, from: before?.number, services };
}

// A prefix alone does not say whose a name is: `a_b_data` may be `b_data` of the stack `a`, or `data` of `a_b`.
import { serviceName } from "../model/basics.ts";
import { RefusedError, type Release } from "../model/stack.ts";
import { type Author, type Holdings, maySeeStack } from "../model/token.ts";

const heldKinds = ["volume", "network", "service"] as const;
export type HeldKind = (typeof heldKinds)[number];

const hasPrefixOf = (stack: string, name: string): boolean => name.startsWith(`${stack}_`);

/** Anonymous volumes, and the networks that Baton adds for the edge and for overlays. */
const madeByBaton: Partial<Record<HeldKind, RegExp>> = { volume: /\.[0-9a-f]{10}$/, network: /^[01]_/ };

const holderOf = (all: Holdings[], kind: HeldKind, name: string): string | undefined =>
  all.find((holdings) => holdings[kind].includes(name))?.stack;

/** A name is its first user's. One that nobody has used is left to the stack with the longest prefix of it. */
export function isOwnName(all: Holdings[], stack: string, kind: HeldKind, name: string): boolean {
  if (!hasPrefixOf(stack, name) || !/^[\w.-]+$/.test(name) || madeByBaton[kind]?.test(name)) return false;
  const holder = holderOf(all, kind, name);
  if (holder !== undefined) return holder === stack;
  return !all.some((other) => other.stack.length > stack.length && hasPrefixOf(other.stack, name));
}

/** Only the fixed start of a name with placeholders is known, and it may stand for any of the stack's that has it. */
export const hasDriver = (all: Holdings[], stack: string, name: string): boolean =>
  all.some((holdings) =>
    holdings.withDriver.some((declared) => {
      const [start, rest] = declared.split("{{");
      return rest === undefined ? declared === name : holdings.stack === stack && name.startsWith(start!);
    }),
  );

function namesMadeBy({ stack, services }: Release): Record<HeldKind, string[]> {
  const templates = Object.values(services).map(({ template }) => template);
  const mounts = templates.flatMap(({ mounts }) => mounts);
  return {
    volume: mounts.flatMap((mount) => (mount.type === "volume" && !mount.external && mount.source) || []),
    network: templates.flatMap(({ networks }) => networks.flatMap(({ name, external }) => (external ? [] : name))),
    service: Object.keys(services).map((short) => serviceName(stack, short)),
  };
}

function namesWithDriver({ services }: Release): string[] {
  return Object.values(services).flatMap(({ template: { mounts, networks } }) => [
    ...mounts.flatMap((mount) => {
      if (mount.type !== "volume" || !mount.source) return [];
      return (mount.driver ?? "local") !== "local" || Object.keys(mount.driverOptions ?? {}).length > 0
        ? mount.source
        : [];
    }),
    ...networks.flatMap(({ name, driver }) => (driver ? name : [])),
  ]);
}

export function holdingsAfter(all: Holdings[], release: Release): Holdings {
  const before = all.find(({ stack }) => stack === release.stack);
  const made = namesMadeBy(release);
  const merged = (kind: HeldKind): string[] => [
    ...new Set([...(before?.[kind] ?? []), ...made[kind].filter((name) => !holderOf(all, kind, name))]),
  ];
  return {
    stack: release.stack,
    volume: merged("volume"),
    network: merged("network"),
    service: merged("service"),
    withDriver: [...new Set([...(before?.withDriver ?? []), ...namesWithDriver(release)])],
  };
}

/** Whoever deploys it: two stacks must not come to share data or a network because their names run together. */
export function refuseTakenNames(all: Holdings[], release: Release, author?: Author): void {
  const made = namesMadeBy(release);
  for (const kind of ["volume", "network"] as const) {
    for (const name of made[kind]) {
      const holder = holderOf(all, kind, name) ?? release.stack;
      const runTogether = hasPrefixOf(holder, name) && hasPrefixOf(release.stack, name);
      if (holder === release.stack || !runTogether) continue;
      const owner = maySeeStack(author, holder) ? `the stack ${holder}` : "another stack";
      throw new RefusedError(
        "conflict",
        `The ${kind} ${name} belongs to ${owner}. Give this one another name, or mark it external to share it.`,
      );
    }
  }
}

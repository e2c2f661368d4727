// Which stack owns a name. The prefix is not enough: `a_b_data` may be `b_data` of the stack `a`, or `data` of `a_b`.
import { serviceName } from "../model/basics.ts";
import type { Release } from "../model/stack.ts";
import { type Author, type OwnedNames, maySeeStack } from "../model/token.ts";
import { RefusedError } from "../refusals.ts";

export type NameKind = "volume" | "network" | "service";

const hasPrefixOf = (stack: string, name: string): boolean => name.startsWith(`${stack}_`);

/** Anonymous volumes, and the networks that Baton adds for the edge and for overlays. */
const madeByBaton: Partial<Record<NameKind, RegExp>> = { volume: /\.[0-9a-f]{10}$/, network: /^[01]_/ };

const ownerOf = (all: OwnedNames[], kind: NameKind, name: string): string | undefined =>
  all.find((names) => names[kind].includes(name))?.stack;

/** The first stack to use a name owns it. An unused name goes to the longest stack name that is its prefix. */
export function isOwnName(all: OwnedNames[], stack: string, kind: NameKind, name: string): boolean {
  if (!hasPrefixOf(stack, name) || !/^[\w.-]+$/.test(name) || madeByBaton[kind]?.test(name)) return false;
  const owner = ownerOf(all, kind, name);
  if (owner !== undefined) return owner === stack;
  return !all.some((other) => other.stack.length > stack.length && hasPrefixOf(other.stack, name));
}

/** Whether a volume or network was declared with a driver. A name with placeholders matches by the text before them. */
export const hasDriver = (all: OwnedNames[], stack: string, name: string): boolean =>
  all.some((names) =>
    names.withDriver.some((declared) => {
      const [start, rest] = declared.split("{{");
      return rest === undefined ? declared === name : names.stack === stack && name.startsWith(start!);
    }),
  );

function namesMadeBy({ stack, services }: Release): Record<NameKind, string[]> {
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
      const hasOptions = Object.keys(mount.driverOptions ?? {}).length > 0;
      return (mount.driver ?? "local") !== "local" || hasOptions ? mount.source : [];
    }),
    ...networks.flatMap(({ name, driver }) => (driver ? name : [])),
  ]);
}

export function ownedNamesAfter(all: OwnedNames[], release: Release): OwnedNames {
  const before = all.find(({ stack }) => stack === release.stack);
  const made = namesMadeBy(release);
  const merged = (kind: NameKind): string[] => [
    ...new Set([...(before?.[kind] ?? []), ...made[kind].filter((name) => !ownerOf(all, kind, name))]),
  ];
  return {
    stack: release.stack,
    volume: merged("volume"),
    network: merged("network"),
    service: merged("service"),
    withDriver: [...new Set([...(before?.withDriver ?? []), ...namesWithDriver(release)])],
  };
}

/** Keeps two stacks from sharing a volume or network by accident because their prefixes overlap. Admins are checked too. */
export function refuseTakenNames(all: OwnedNames[], release: Release, author?: Author): void {
  const made = namesMadeBy(release);
  for (const kind of ["volume", "network"] as const) {
    for (const name of made[kind]) {
      const owner = ownerOf(all, kind, name) ?? release.stack;
      const prefixesOverlap = hasPrefixOf(owner, name) && hasPrefixOf(release.stack, name);
      if (owner === release.stack || !prefixesOverlap) continue;
      throw new RefusedError("name-taken", { kind, name, owner: maySeeStack(author, owner) ? owner : undefined });
    }
  }
}

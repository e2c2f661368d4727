// Guarantee 9 for networks and volumes: a release is refused if it would reuse one that lacks the settings it asks for.
import { isSame } from "../digest.ts";
import type { Inventory, InventoryRound } from "../model/inventory.ts";
import type { Node } from "../model/node.ts";
import type { ServiceSpec } from "../model/spec.ts";
import type { Change, Release } from "../model/stack.ts";
import type { Network } from "../model/template.ts";
import { fillPlaceholders } from "../placeholders.ts";
import { RefusedError } from "../refusals.ts";
import { networkDrift, volumeDrift, type VolumeMount } from "./drift.ts";
import type { StackPass } from "./stack-pass.ts";

/** A node that has not answered by then is treated like one that is down. */
const ANSWER_TIMEOUT_MS = 30_000;

type Declaration = { name: string } & ({ kind: "network"; wanted: Network } | { kind: "volume"; wanted: VolumeMount });

/** A declaration of the new release, with those that the stack's services have for that name now. */
type Use = Declaration & { current: Declaration[] };

const keyOf = ({ kind, name }: Declaration): string => `${kind} ${name}`;

function settingsOf({ kind, wanted }: Declaration): unknown[] {
  const shared = [wanted.driver, wanted.driverOptions];
  return kind === "volume" ? shared : [...shared, wanted.internal || undefined, wanted.subnet, wanted.gateway];
}

const hasSettings = (one: Declaration): boolean => settingsOf(one).some((setting) => setting !== undefined);
const isUnchanged = (use: Use): boolean => use.current.some((one) => isSame(settingsOf(one), settingsOf(use)));
const isRelabelled = ({ current, wanted }: Use): boolean =>
  current.length > 0 && !current.some((one) => isSame(one.wanted.labels, wanted.labels));

/** A volume whose name has placeholders stands for one volume of each slot or node. */
function volumesOf(pass: StackPass, short: string, spec: ServiceSpec, replicas: number): VolumeMount[] {
  const mounts = spec.template.mounts.filter((mount) => mount.type === "volume" && !mount.external);
  const task = { id: "", stack: pass.name, service: pass.fullName(short), template: { ...spec.template, mounts } };
  const slotsOn = ({ id }: Node): string[] =>
    spec.mode === "global" ? [id] : Array.from({ length: replicas }, (_, i) => `${i + 1}`);
  const filled = mounts.some((mount) => mount.type === "volume" && mount.source?.includes("{{"))
    ? pass.input.nodes.flatMap((node) =>
        slotsOn(node).flatMap((slot) => fillPlaceholders({ ...task, slot }, node, spec.labels).mounts),
      )
    : mounts;
  return filled.filter((mount) => mount.type === "volume");
}

function declarationsOf(pass: StackPass, short: string, spec: ServiceSpec, replicas: number): Declaration[] {
  const networks = spec.template.networks.filter(({ external }) => !external);
  const volumes = new Map(volumesOf(pass, short, spec, replicas).map((mount) => [mount.source, mount]));
  return [
    ...networks.map((wanted): Declaration => ({ kind: "network", name: wanted.name, wanted })),
    ...[...volumes].flatMap(([name, wanted]): Declaration[] => (name ? [{ kind: "volume", name, wanted }] : [])),
  ];
}

/** The networks and volumes to compare with the nodes. Those with default settings, now and before, are left out. */
function usesToCheck(pass: StackPass, release: Release): Use[] {
  const running = new Map<string, Declaration[]>();
  for (const [short, { target }] of pass.services) {
    for (const one of declarationsOf(pass, short, target.spec, target.replicas))
      running.set(keyOf(one), [...(running.get(keyOf(one)) ?? []), one]);
  }
  const wasUsed = ({ kind, name }: Declaration): boolean =>
    pass.input.ownedNames?.some((ownedNames) => ownedNames[kind].includes(name)) ?? false;
  return release.members
    .flatMap((short) => declarationsOf(pass, short, release.services[short]!, release.replicas[short]!))
    .map((one): Use => ({ ...one, current: running.get(keyOf(one)) ?? [] }))
    .filter(
      (use) => hasSettings(use) || (use.current.length > 0 ? !isUnchanged(use) || isRelabelled(use) : wasUsed(use)),
    );
}

/** The query to the nodes about existing networks and volumes, while the change still has to wait for answers. */
export function awaitedInventory(pass: StackPass, change: Change, release: Release): InventoryRound | undefined {
  const ready = pass.input.nodes.filter(({ state }) => state === "ready").map(({ id }) => id);
  const { inventory: round } = change;
  if (round) {
    const isAwaited = round.nodes.some((node) => ready.includes(node) && !round.answers[node]);
    return isAwaited && pass.now < round.askedAt + ANSWER_TIMEOUT_MS ? round : undefined;
  }
  const uses = change.request.kind === "update" ? [] : usesToCheck(pass, release);
  if (uses.length === 0 || ready.length === 0) return undefined;
  const names = (kind: Use["kind"]): string[] => [
    ...new Set(uses.flatMap((use) => (use.kind === kind ? use.name : []))),
  ];
  const query = { networks: names("network"), volumes: names("volume") };
  return { query, askedAt: pass.now, nodes: ready, answers: {} };
}

function driftOn({ networks, volumes }: Inventory, stack: string, use: Use): string[] {
  if (use.kind === "volume") {
    const found = volumes.find(({ name }) => name === use.name);
    return found ? volumeDrift(use.wanted, found) : [];
  }
  const found = networks.find(({ name }) => name === use.name);
  // The worker creates a network of the stack's own anew if no container is on it.
  if (!found || (found.stack === stack && !found.isUsed)) return [];
  const declared = use.current.flatMap(({ wanted }) => Object.keys(wanted.driverOptions ?? {}));
  const declaredOptions = [...found.declaredOptions, ...(isUnchanged(use) ? [] : declared)];
  return networkDrift(stack, use.wanted, { ...found, declaredOptions });
}

/** Refuses a release whose networks or volumes cannot get their settings. Returns warnings. */
export function checkReuse(pass: StackPass, change: Change, release: Release): string[] {
  if (change.request.kind === "update") return [];
  const answers = change.inventory?.answers ?? {};
  const { nodes } = pass.input;
  const { restores } = release;
  return usesToCheck(pass, release).flatMap((use) => {
    const { kind, name } = use;
    const conflict = nodes
      .map(({ id, name: node }) => ({ node, settings: answers[id] ? driftOn(answers[id], pass.name, use) : [] }))
      .find(({ settings }) => settings.length > 0);
    const isChanged = use.current.length > 0 && !isUnchanged(use);
    if (conflict) {
      const error = new RefusedError("settings-differ", { kind, name, stack: pass.name, restores, ...conflict });
      // A difference that the stack already runs with must not block a fix, and a plain volume may be made by hand.
      const isTolerated = isUnchanged(use) || (use.kind === "volume" && !isChanged && !hasSettings(use));
      if (isTolerated) return [error.message];
      throw error;
    }
    const silent = nodes.find(({ id }) => !answers[id]);
    if (isChanged && silent) throw new RefusedError("settings-unchecked", { kind, name, node: silent.name, restores });
    return isRelabelled(use)
      ? [
          `The ${keyOf(use)} keeps its old labels where it exists, since Docker cannot change them. A new name gets the new ones.`,
        ]
      : [];
  });
}

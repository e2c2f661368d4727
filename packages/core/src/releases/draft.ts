import { isSame } from "../digest.ts";
import type { ServiceSpec } from "../model/spec.ts";
import type { Change, ChangeRequest, Release } from "../model/stack.ts";
import { isStopped } from "../model/suspension.ts";
import { shortNameOf } from "../model/task.ts";
import type { Template } from "../model/template.ts";
import { rolloutOf } from "../model/service.ts";
import { RefusedError } from "../refusals.ts";
import { plural } from "../words.ts";
import { isSameVersion, rollbackTarget } from "./history.ts";
import { refuseForeignShipments } from "./shipped.ts";
import { pinEach, pinImage, type RunningImage } from "./images.ts";
import { linkMiddlewares } from "./middlewares.ts";
import { presentServices } from "./removal.ts";
import type { StackPass } from "./stack-pass.ts";
import { revisionOf } from "./targets.ts";

type Request<Kind> = Extract<ChangeRequest, { kind: Kind }>;

interface Version {
  spec: ServiceSpec;
  replicas: number;
}

/** What each service runs, or will once the release under way gets to it. */
function currentVersions(pass: StackPass): Map<string, Version> {
  const versions = new Map<string, Version>();
  for (const [short, { target }] of pass.services) if (!target.removing) versions.set(short, target);
  const { newest } = pass;
  if (newest?.state !== "rolling") return versions;
  for (const short of newest.members)
    versions.set(short, { spec: newest.services[short]!, replicas: newest.replicas[short]! });
  return versions;
}

/** The image of each service, including services that are known only from their containers after lost writes. */
export function runningImages(pass: StackPass): Map<string, RunningImage> {
  const found = pass.orphans.map((task) => [shortNameOf(task), { template: task.template }] as const);
  const current = [...currentVersions(pass)].map(
    ([short, { spec, replicas }]) => [short, { ...spec, replicas }] as const,
  );
  return new Map<string, RunningImage>([...found, ...current]);
}

export function currentVersion(pass: StackPass, short: string): Version {
  const version = currentVersions(pass).get(short);
  if (!version) throw new RefusedError("no-such-service", { name: pass.fullName(short) });
  if (!pass.isServiceOnHold(short)) return version;
  throw new RefusedError("on-hold", { name: pass.fullName(short) });
}

/** A stack that began on bridges keeps them beside its overlays, so that old and new tasks still find each other. */
function networkingFor(pass: StackPass): Template["networking"] {
  if (!pass.input.hasOverlays) return "bridge";
  const templates = [...[...pass.services.values()].map(({ target }) => target.spec), ...pass.orphans];
  return templates.some(({ template }) => template.networking && template.networking !== "overlay")
    ? "both"
    : "overlay";
}

/** Fills in the fields of the template that Baton derives, and users do not set. */
function withDerivedFields(pass: StackPass, short: string, spec: ServiceSpec): ServiceSpec {
  const { ingress, template } = spec;
  const ports = [...ingress.ports, ...ingress.routes].map(({ target }) => target);
  ports.push(...(ingress.middlewarePorts ?? []));
  if (template.ready) ports.push(template.ready.port);
  const routedPorts = [...new Set(ports)].toSorted((a, b) => a - b);
  const hasOwnNetworks = template.networks.some(({ external, driver }) => !external && !driver);
  const before = pass.activeService(short)?.target.spec ?? pass.orphansOf(short).at(-1);
  return {
    ...spec,
    job: spec.job || spec.schedule !== undefined,
    template: {
      ...template,
      routedPorts,
      scheduled: spec.schedule && true,
      networking: hasOwnNetworks ? networkingFor(pass) : undefined,
      pausable: (spec.autoscale?.min === 0 && spec.autoscale.sleep === "pause") || undefined,
      restartCount: before?.template.restartCount,
    },
  };
}

/** An earlier Baton stored no `secretFiles`, and that alone must not make a release of an unchanged file. */
function storedIfSame(pass: StackPass, short: string, spec: ServiceSpec): ServiceSpec {
  const stored = pass.activeService(short)?.target.spec;
  return stored && spec.secretFiles && isSame(stored, { ...spec, secretFiles: undefined }) ? stored : spec;
}

interface DraftInput extends Pick<Release, "cause" | "restores"> {
  /** The services that the change names, each with the count to use if its spec gives none. */
  named: Map<string, { spec: ServiceSpec; replicas?: number }>;
  prunes: boolean;
}

/** The release that a change would make. Services that it does not name are carried over as they are. */
function draftOf(pass: StackPass, { named, prunes, ...cause }: DraftInput): Release {
  const current = currentVersions(pass);
  const { newest, stack } = pass;
  const isUnderWay = newest?.state === "rolling";
  const unnamed = [...new Set([...presentServices(pass), ...current.keys()])].filter((short) => !named.has(short));
  const prune = unnamed.filter(
    (short) => prunes || pass.activeService(short)?.target.handedOver || (isUnderWay && newest.prune.includes(short)),
  );
  const carried = [...current].filter(([short]) => !named.has(short) && !prune.includes(short));
  // Guarantee 9: a release that stops services for a one-shot has succeeded only once they are back.
  const excluded = [...named].flatMap(([short, { spec }]) =>
    spec.schedule || pass.activeService(short)?.target.revision === revisionOf(spec) ? [] : (spec.exclusive ?? []),
  );
  const isUnfinished = (short: string): boolean => {
    const service = pass.activeService(short);
    if (pass.isServiceOnHold(short)) return false;
    if (isUnderWay && newest.members.includes(short)) return true;
    if (!service || isStopped(service) || service.target.paused) return false;
    const state = rolloutOf(service)?.state ?? "rolling";
    if (excluded.includes(short) && !service.target.spec.job && !service.target.handedOver) return state !== "failed";
    return service.target.kind !== "scale" && state === "rolling";
  };
  const foundCount = (short: string): number => new Set(pass.orphansOf(short).map(({ slot }) => slot)).size || 1;
  // A carried-over service is not checked by this release. If its version failed, record its last good one.
  const asLastGood = ([short, version]: [string, Version]): [string, Version] => {
    const { target, rollout } = pass.activeService(short) ?? {};
    const hasFailed =
      !isUnfinished(short) && (target?.paused || (rollout?.state === "failed" && target?.kind !== "scale"));
    return [short, { ...version, spec: (hasFailed && pass.lastGood?.services[short]) || version.spec }];
  };
  const all = [...named, ...carried.map(asLastGood)];
  return {
    stack: pass.name,
    number: Math.max(stack?.release ?? 0, ...pass.orphans.map(({ release }) => release)) + 1,
    ...cause,
    services: Object.fromEntries(all.map(([short, { spec }]) => [short, spec])),
    replicas: Object.fromEntries(
      all.map(([short, { replicas }]) => [short, replicas ?? current.get(short)?.replicas ?? foundCount(short)]),
    ),
    members: [...named.keys(), ...carried.map(([short]) => short).filter(isUnfinished)].toSorted(),
    prune: prune.toSorted(),
    state: "rolling",
    notes: [],
    createdAt: pass.now,
  };
}

/** Unset leaves the count as it is. */
function countAtDeploy(pass: StackPass, short: string, spec: ServiceSpec, warnings: Set<string>): number | undefined {
  const service = pass.activeService(short);
  if (!service || spec.autoscale) return spec.replicas;
  const { name, target, scaling } = service;
  // A service that stops autoscaling keeps the count that it has reached.
  if (scaling || spec.replicas === undefined) return spec.replicas ?? scaling?.replicas;
  const wasScaled = spec.replicas === target.spec.replicas && spec.replicas !== target.replicas;
  if (!wasScaled || !isStopped(service) || spec.schedule) return spec.replicas;
  warnings.add(
    `${name} gets ${plural(target.replicas, "replica")}, as before it was stopped. The next deploy gives it the file's ${spec.replicas}.`,
  );
  return target.replicas;
}

export function draftDeploy(
  pass: StackPass,
  change: Change,
  request: Request<"deploy">,
  warnings: Set<string>,
): Release {
  const running = runningImages(pass);
  const carried = request.prune ? [] : [...currentVersions(pass)].map(([short, { spec }]) => [short, spec] as const);
  const linked = linkMiddlewares(
    pass,
    { named: request.spec.services, carried: Object.fromEntries(carried) },
    change.author,
    warnings,
  );
  const named = pinEach(Object.entries(linked), ([short, given]) => {
    refuseForeignShipments(pass.name, pass.fullName(short), given);
    const pinned = pinImage(given, running.get(short), change, pass.input.nodes, warnings);
    const spec = storedIfSame(pass, short, withDerivedFields(pass, short, pinned));
    return [short, { spec, replicas: countAtDeploy(pass, short, spec, warnings) }] as const;
  });
  return draftOf(pass, { cause: "deploy", named: new Map(named), prunes: request.prune });
}

export function draftUpdate(
  pass: StackPass,
  change: Change,
  request: Request<"update">,
  warnings: Set<string>,
): Release {
  let { spec } = currentVersion(pass, request.service);
  const { image, force } = request;
  if (image !== undefined) {
    const given = { ...spec, template: { ...spec.template, image, pinnedImage: undefined } };
    spec = pinImage(given, runningImages(pass).get(request.service), change, pass.input.nodes, warnings);
  }
  if (force) spec = { ...spec, template: { ...spec.template, restartCount: (spec.template.restartCount ?? 0) + 1 } };
  return draftOf(pass, { cause: "update", named: new Map([[request.service, { spec }]]), prunes: false });
}

function releaseToRestore(pass: StackPass, to: number | undefined): Release {
  if (to !== undefined) {
    const release = pass.releases.get(to);
    if (release) return release;
    throw new RefusedError("no-such-release", { stack: pass.name, release: to, isRollback: true });
  }
  const earlier = rollbackTarget([...pass.releases.values()], [...pass.services.values()]);
  if (earlier) return earlier;
  throw new RefusedError("no-earlier-release", { stack: pass.name });
}

/** A service that was only restarted since is not restarted again to undo that. */
function withCurrentRestartCount(pass: StackPass, short: string, spec: ServiceSpec): ServiceSpec {
  const service = pass.activeService(short);
  if (!service || rolloutOf(service)?.state !== "complete" || !isSameVersion(service.target.spec, spec)) return spec;
  return { ...spec, template: { ...spec.template, restartCount: service.target.spec.template.restartCount } };
}

export function draftRollback(pass: StackPass, { to }: Request<"rollback">): Release {
  const { number, services, replicas } = releaseToRestore(pass, to);
  const named = Object.entries(services).map(([short, spec]) => {
    const keepsCount = spec.replicas === undefined && pass.activeService(short);
    return [
      short,
      { spec: withCurrentRestartCount(pass, short, spec), replicas: keepsCount ? undefined : replicas[short] },
    ] as const;
  });
  return draftOf(pass, { cause: "rollback", restores: number, named: new Map(named), prunes: true });
}

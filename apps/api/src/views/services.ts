// A service gets its new target only once its dependencies are up. Until then a new service has no record and an old
// one looks finished, so both are described from the release.
import type * as model from "@baton/core";
import { isOnHold, RefusedError, serviceName } from "@baton/core";
import { stacks, type Store } from "@baton/store";
import type { Service } from "../schemas/resources.ts";
import { byName, timeOf } from "./basics.ts";
import { edgeReasons, isInMaintenance } from "./edge-reasons.ts";
import { failedRelease, type ServiceFacts, withHealth } from "./health.ts";
import { viewReasons } from "./reasons.ts";
import { describeSpec, isAtRest, storedServices, viewService } from "./service.ts";
import { storedRelease } from "./stacks.ts";

function reasonToWait(release: model.Release, short: string, views: Map<string, ServiceFacts>): model.Reason {
  const unfinished = (names: string[]): string[] =>
    names
      .filter((other) => other !== short && release.members.includes(other))
      .map((other) => serviceName(release.stack, other))
      .filter((name) => views.get(name)?.release !== release.number || !isAtRest(views.get(name)!));
  const declared = unfinished(Object.keys(release.services[short]!.dependsOn));
  const oneShots = release.members.filter((other) => {
    const { job, restart, schedule } = release.services[other]!;
    return (job || restart.condition === "none") && !schedule;
  });
  const awaited = declared.length > 0 ? declared : unfinished(oneShots);
  return { code: "awaiting-services", services: awaited, release: release.number };
}

function waitingViews(release: model.Release, views: Map<string, ServiceFacts>): ServiceFacts[] {
  return release.members.flatMap((short): ServiceFacts | [] => {
    const name = serviceName(release.stack, short);
    const present = views.get(name);
    if (present && (present.release === release.number || release.state !== "rolling")) return [];
    const reason = reasonToWait(release, short, views);
    if (present)
      return { ...present, state: isAtRest(present) ? "waiting" : present.state, ...viewReasons([reason], present) };
    return {
      name,
      stack: release.stack,
      ...describeSpec(release.services[short]!),
      release: release.number,
      outdated: [],
      state: "waiting",
      restarts: 0,
      replicas: { wanted: release.replicas[short] ?? 0, ready: 0, upToDate: 0, completed: 0 },
      ...viewReasons([reason]),
    };
  });
}

function withEdgeFacts(view: ServiceFacts, service: model.Service, all: model.Service[]): ServiceFacts {
  const { reasons, reasonDetails } = viewReasons(edgeReasons(service, all));
  return {
    ...view,
    maintenanceSince: isInMaintenance(service) ? timeOf(service.maintenance!.since) : undefined,
    reasons: [...view.reasons, ...reasons],
    reasonDetails: [...view.reasonDetails, ...reasonDetails],
  };
}

/** The services of one stack or of all, with those that a release has yet to reach. */
export async function listServices(store: Store, stackName?: string): Promise<Service[]> {
  const [all, census] = await Promise.all([storedServices(store), store.presence.census()]);
  const stored = all.filter(({ stack }) => stackName === undefined || stack === stackName);
  const views = new Map(
    stored.map((service) => [service.name, withEdgeFacts(viewService(store, service), service, all)]),
  );
  const failures = new Map<string, model.Release | undefined>();
  const expiries = new Map<string, string | undefined>();
  for (const stack of await store.documents.list(stacks)) {
    const { name, release: number, lastGood, removing, generation } = stack;
    if (stackName !== undefined && name !== stackName) continue;
    if (removing || isOnHold({ generation }, store.connection.generation)) continue;
    const release = await storedRelease(store, name, number);
    expiries.set(name, timeOf(stack.expiry?.at));
    failures.set(name, failedRelease(stack, release));
    // A first release that failed stays, and the rest of it may still come up.
    const isOpen = release?.state === "rolling" || (release?.state === "failed" && lastGood === undefined);
    if (isOpen) for (const view of waitingViews(release, views)) views.set(view.name, view);
  }
  const records = new Map(stored.map((service) => [service.name, service]));
  return [...views.values()]
    .toSorted(byName)
    .map((view) => ({ ...view, expiresAt: expiries.get(view.stack) }))
    .map((view) => withHealth(view, { census, record: records.get(view.name), failed: failures.get(view.stack) }));
}

export async function findService(store: Store, name: string): Promise<Service> {
  const service = (await listServices(store)).find((candidate) => candidate.name === name);
  if (!service) throw new RefusedError("no-such-service", { name });
  return service;
}

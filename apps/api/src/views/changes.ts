import type * as model from "@baton/core";
import { describeReason, outcomeOf, RefusedError, serviceName } from "@baton/core";
import { readChange, stacks, type Store } from "@baton/store";
import type { Change, Task } from "../schemas/resources.ts";
import { timeOf } from "./basics.ts";
import { stackEvents } from "./events.ts";
import { secretsBehind } from "./secrets.ts";
import { isAtRest, storedServices } from "./service.ts";
import { listServices } from "./services.ts";
import { storedRelease } from "./stacks.ts";
import { listTasks, nodeNamer, taskToLookAt } from "./tasks.ts";

type Named = Pick<model.Service, "name" | "stack">;
type Progress = Pick<Change, "state" | "message"> & Partial<Change>;

async function pendingProgress(store: Store, { lookups }: model.Change): Promise<Progress> {
  if ((await store.presence.workerCount()) === 0) {
    const message = "No worker is running, so the change waits. Start one with: baton serve worker";
    return { state: "pending", waitingFor: "worker", message };
  }
  const silent = Object.keys(lookups).filter((node) => Object.keys(lookups[node]!).length === 0);
  if (silent.length === 0) return { state: "pending", message: "Waiting for a worker to take the change up." };
  const names = silent.map(await nodeNamer(store)).join(", ");
  return { state: "pending", waitingFor: "images", message: `Waiting for ${names} to look up the images.` };
}

/** Only names, because a rollback removes a service that the release added and leaves just its task history. */
function concernedBy({ stack, replicas, decision }: model.DecidedChange, release?: model.Release): Named[] | undefined {
  const named = replicas ? Object.keys(replicas) : "services" in decision ? decision.services : undefined;
  const shortNames = named ?? (release && [...release.members, ...release.prune]);
  return shortNames?.map((short) => ({ stack, name: serviceName(stack, short) }));
}

async function failuresOf(store: Store, services: Named[], isOwn: (task: Task) => boolean): Promise<Task[]> {
  const tasks = (await listTasks(store, services, { history: true })).filter(isOwn);
  return services.flatMap(({ name }) => taskToLookAt(tasks.filter(({ service }) => service === name)) ?? []);
}

/** These start tasks from what the stack already has, and read no secret anew. */
const reusingKinds: model.DecidedChange["kind"][] = ["update", "scale", "start", "restart"];

async function secretWarnings(store: Store, services: model.Service[]): Promise<string[]> {
  const warnings: string[] = [];
  for (const { name, stack, target } of services) {
    const secrets = target.replicas > 0 ? await secretsBehind(store, target.spec) : [];
    if (secrets.length > 0) warnings.push(describeReason({ code: "secrets-behind", subject: name, secrets, stack }));
  }
  return warnings;
}

async function decidedProgress(store: Store, change: model.DecidedChange): Promise<Progress> {
  const { decision } = change;
  if (decision.outcome === "refused") {
    const { kind, message, details } = decision.refusal;
    return { state: "refused", refusal: kind, refusalDetails: details, message };
  }
  // Read the release first, so that the services are never older than the release they are compared with.
  const release =
    decision.release === undefined ? undefined : await storedRelease(store, change.stack, decision.release);
  const services = await storedServices(store, change.stack);
  const stack = await store.documents.get(stacks, change.stack);
  const outcome = outcomeOf(change, { generation: store.connection.generation, stack, release, services });

  const { outcome: verdict, warnings, plan } = decision;
  const progress = { ...outcome, unchanged: verdict === "unchanged", release: decision.release, warnings, plan };
  if (plan) return progress;

  const concerned = concernedBy(change, release) ?? services;
  const names = new Set(concerned.map(({ name }) => name));
  const views = (await listServices(store, change.stack)).filter(({ name }) => names.has(name));
  const busy = views.filter((view) => !isAtRest(view) && view.state !== "waiting");
  const reusing = services.filter(({ name }) => reusingKinds.includes(change.kind) && names.has(name));
  const hasCause = outcome.state === "failed" && release?.state !== "superseded";
  // A scale's tasks, and those of an automatic rollback, bear the number of an earlier release.
  const isOwn = (task: Task): boolean =>
    Date.parse(task.createdAt) >= change.createdAt || (!change.replicas && task.release === release?.number);
  return {
    ...progress,
    warnings: [...warnings, ...(await secretWarnings(store, reusing))],
    services: views,
    tasks: await listTasks(store, busy),
    failures: hasCause ? await failuresOf(store, concerned, isOwn) : [],
  };
}

/** With the stack's events after the cursor `after`, or since the change was made. */
export async function viewChange(store: Store, stack: string, id: string, after?: string): Promise<Change> {
  const found = await readChange(store, stack, id);
  if (!found) throw new RefusedError("no-such-change", { stack });
  const { createdAt } = "pending" in found ? found.pending : found.decided;
  const progress = await ("pending" in found
    ? pendingProgress(store, found.pending)
    : decidedProgress(store, found.decided));
  return {
    id,
    stack,
    kind: "pending" in found ? found.pending.request.kind : found.decided.kind,
    warnings: [],
    services: [],
    tasks: [],
    failures: [],
    ...progress,
    // Last, so that a change that has ended comes with all of its events.
    ...(await stackEvents(store, stack, after ?? `${createdAt - 1}`)),
    createdAt: timeOf(createdAt),
  };
}

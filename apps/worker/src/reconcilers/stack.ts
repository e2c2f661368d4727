import {
  type Change,
  contentsOf,
  ownedNamesAfter,
  planStack,
  type Release,
  type Service,
  type ServiceSpec,
  type StackPlan,
} from "@baton/core";
import {
  addressCounters,
  blobsOf,
  changesOf,
  decisionOf,
  eventsOf,
  type Listing,
  overlaysOf,
  ownedNames,
  readStackInput,
  releasesOf,
  releaseTallies,
  services,
  stacks,
  type Store,
  type Transaction,
} from "@baton/store";
import { networkNamesOf } from "../containers/networks.ts";
import type { DueTime } from "../context.ts";
import { retryFailedOrders } from "./certificates.ts";
import { noteEndedReleases } from "./ended-releases.ts";
import { forgetServices } from "./forget-services.ts";
import { askForInventories } from "./inventory.ts";

/** Runs the stack's planner and stores what it decided. A pass that writes rewrites the stack, so no two both commit. */
export function reconcileStack(store: Store, name: string, options: { notifies: boolean }): Promise<DueTime> {
  return store.documents.transact(async (transaction) => {
    const { input, releaseList, serviceList } = await readStackInput(store, transaction, name);
    const { stack, changes, ownedNames: owned = [] } = input;
    const plan = planStack(input);

    writeServices(transaction, serviceList, plan.services);
    writeReleases(transaction, name, releaseList, plan.releases);
    await noteEndedReleases(transaction, [...releaseList.documents.values()], plan.releases, options);
    const begun = plan.releases.find(({ number }) => !releaseList.documents.has(`${number}`));
    if (begun)
      transaction.replace(
        ownedNames,
        name,
        owned.find((one) => one.stack === name),
        ownedNamesAfter(owned, begun),
      );
    // An earlier stack of this name left its events, with its jobs' output, for those who followed its removal.
    if (!stack && plan.stack) transaction.clear(eventsOf(name));
    for (const event of plan.events) transaction.append(eventsOf(name), event);
    askAboutImages(transaction, plan);
    askForInventories(transaction, plan);
    const waiting = changes.filter(({ id }) => id !== plan.decided?.id);
    if (plan.decided) {
      await retryFailedOrders(transaction, changes, plan.decided);
      transaction.delete(changesOf(name), plan.decided.id);
      transaction.putNote(decisionOf(name, plan.decided.id), plan.decided);
      if (waiting.length > 0) transaction.wake({ kind: "stack", stack: name });
    }
    if (plan.decided || (stack && !plan.stack)) await dropUnusedBlobs(store, transaction, name, plan, waiting);
    if (!stack?.clearing)
      for (const node of plan.stack?.clearing ?? []) transaction.wake({ kind: "networks", node, stack: name });

    if (plan.stack && !transaction.isEmpty) transaction.put(stacks, name, plan.stack);
    else transaction.replace(stacks, name, stack, plan.stack);
    if (stack && !plan.stack) await forgetStack(store, transaction, name, [...releaseList.documents.values()]);
    return plan.wakeAt;
  });
}

function writeServices(transaction: Transaction, before: Listing<Service>, after: Service[]): void {
  for (const service of after) {
    if (service === before.documents.get(service.name)) continue;
    transaction.dependOnEntry(services, before, service.name);
    transaction.put(services, service.name, service);
    transaction.wake({ kind: "service", service: service.name }, service.target.kind === "scale" ? "scale" : "update");
  }
}

function writeReleases(transaction: Transaction, stack: string, before: Listing<Release>, after: Release[]): void {
  const kept = new Map(after.map((release) => [`${release.number}`, release]));
  for (const id of new Set([...before.documents.keys(), ...kept.keys()])) {
    transaction.replace(releasesOf(stack), id, before.documents.get(id), kept.get(id));
  }
}

function askAboutImages(transaction: Transaction, { question }: StackPlan): void {
  if (!question) return;
  const { id, stack, lookups } = question.change;
  const unasked = question.nodes.filter((node) => !lookups[node]);
  if (unasked.length === 0) return;
  const asked = Object.fromEntries(unasked.map((node) => [node, {}]));
  transaction.put(changesOf(stack), id, { ...question.change, lookups: { ...lookups, ...asked } });
  for (const node of unasked) transaction.wake({ kind: "images", node, stack, change: id });
}

async function dropUnusedBlobs(
  store: Store,
  transaction: Transaction,
  stack: string,
  plan: StackPlan,
  waiting: Change[],
): Promise<void> {
  const specs: ServiceSpec[] = [
    ...plan.releases.flatMap((release) => Object.values(release.services)),
    ...plan.services.map(({ target }) => target.spec),
    ...waiting.flatMap(({ request }) => (request.kind === "deploy" ? Object.values(request.spec.services) : [])),
  ];
  const used = new Set(specs.flatMap(contentsOf).flatMap((content) => ("blob" in content ? content.blob : [])));
  for (const blob of await store.documents.ids(blobsOf(stack)))
    if (!used.has(blob)) transaction.delete(blobsOf(stack), blob);
}

async function forgetStack(store: Store, transaction: Transaction, stack: string, releases: Release[]): Promise<void> {
  transaction.expire(eventsOf(stack));
  transaction.delete(releaseTallies, stack);
  await forgetServices(store, transaction, stack, releases);
  for (const name of await store.documents.ids(overlaysOf(stack))) transaction.delete(overlaysOf(stack), name);
  const specs = releases.flatMap((release) => Object.values(release.services));
  for (const name of new Set(specs.flatMap(({ template }) => networkNamesOf(stack, template))))
    transaction.delete(addressCounters, name);
}

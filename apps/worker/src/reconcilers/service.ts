import { randomUUID } from "node:crypto";
import {
  crashLoopNotice,
  dependenciesOf,
  hasResumed,
  isRecovering,
  isSame,
  milestonesOf,
  nextStep,
  planService,
  type Prerequisite,
  runNotice,
  type Service,
  type ServicePlan,
  type Task,
} from "@baton/core";
import {
  archiveService,
  archiveTask,
  claims,
  eventsOf,
  type Listing,
  nodes,
  pins,
  replicaCountsOf,
  routes,
  services,
  type Store,
  taskItem,
  tasksOf,
  type Transaction,
} from "@baton/store";
import { wakeVipNodes } from "../calls/wake.ts";
import type { DueTime } from "../context.ts";
import { queueNotice } from "./webhook.ts";

/** Runs the service's planner and stores what it decided. */
export async function reconcileService(store: Store, name: string, options: { notifies: boolean }): Promise<DueTime> {
  const outcome = await store.documents.transact((transaction) => planAndWrite(store, transaction, name, options));
  if (!outcome?.plan.awaitsEdges) return outcome?.plan.wakeAt;
  await store.dueTimes.awaitEdges({ kind: "service", service: name });
  return isSame(outcome.edges, await store.presence.edges()) ? outcome.plan.wakeAt : store.now();
}

/**
 * Every pass that writes also rewrites the service, so two passes never both commit. Steps go on meanwhile:
 * they only move tasks forward and wake the service again, so only the tasks that the pass changes are checked for conflicts.
 */
async function planAndWrite(
  store: Store,
  transaction: Transaction,
  name: string,
  { notifies }: { notifies: boolean },
): Promise<{ plan: ServicePlan; edges: unknown } | undefined> {
  const { documents } = store;
  const [service, taskList, nodeList, claimList, pinList, edges, table] = await Promise.all([
    transaction.get(services, name),
    documents.listVersioned(tasksOf(name)),
    documents.listVersioned(nodes),
    documents.listVersioned(claims),
    documents.listVersioned(pins),
    store.presence.edges(),
    documents.get(routes, name),
  ]);
  if (!service) return undefined;
  const tasks = [...taskList.documents.values()];
  const prerequisites = isRecovering(service, tasks, store.now()) ? await prerequisitesOf(store, service) : [];
  const { generation } = store.connection;
  const plan = planService({
    now: store.now(),
    generation,
    nonce: randomUUID(),
    service,
    tasks,
    prerequisites,
    nodes: [...nodeList.documents.values()],
    claims: [...claimList.documents.values()].filter((claim) => claim.service !== name),
    pins: [...pinList.documents.values()].flat(),
    edges,
  });

  // What was decided for a lost node must not be stored once it is back.
  transaction.dependOn(nodes, nodeList);
  writeTasks(transaction, service, generation, taskList, plan);
  for (const message of plan.announcements) {
    transaction.append(eventsOf(service.stack), { at: store.now(), kind: "service", service: name, message });
  }
  const seen = new Set([...plan.tasks, ...plan.archived].map(({ id }) => id));
  for (const node of nodeList.documents.values()) {
    const orphans = node.orphans.filter(({ id }) => !seen.has(id));
    if (orphans.length < node.orphans.length) transaction.put(nodes, node.id, { ...node, orphans });
  }
  if (plan.shared) {
    transaction.replace(routes, name, table, plan.shared.routes);
    await wakeVipNodes(
      store,
      transaction,
      service,
      [...nodeList.documents.values()],
      { routes: table, claims: claimList.documents.get(name) },
      plan.shared,
    );
    transaction.replace(claims, name, claimList.documents.get(name), plan.shared.claims);
    const stackPins = pinList.documents.get(service.stack) ?? [];
    const ownPins = stackPins.filter((pin) => pin.service === name);
    if (!isSame(ownPins, plan.shared.pins)) {
      const after = [...stackPins.filter((pin) => pin.service !== name), ...plan.shared.pins];
      transaction.dependOnEntry(pins, pinList, service.stack);
      transaction.replace(pins, service.stack, stackPins, after.length > 0 ? after : undefined);
    }
  }
  if (plan.reliesOnOthers) {
    transaction.dependOn(claims, claimList);
    transaction.dependOn(pins, pinList);
  }
  const notice = notifies && plan.service && crashLoopNotice(service, plan.service, store.now());
  if (notice) queueNotice(transaction, notice);
  for (const record of notifies ? plan.failedRuns : []) queueNotice(transaction, runNotice(service, record));
  noteReplicas(transaction, service, plan.service, store.now());
  writeService(transaction, service, plan.service);
  return { plan, edges };
}

async function prerequisitesOf({ documents }: Store, service: Service): Promise<Prerequisite[]> {
  if (Object.keys(service.target.spec.dependsOn).length === 0) return [];
  const all = await documents.listVersioned(services);
  return Promise.all(
    dependenciesOf(service, [...all.documents.values()]).map(async (dependency) => ({
      ...dependency,
      tasks: await documents.list(tasksOf(dependency.service.name)),
    })),
  );
}

const isUnchanged = (before: Task, after: Task): boolean =>
  (Object.keys(after) as (keyof Task)[]).every((key) => before[key] === after[key]);

function writeTasks(
  transaction: Transaction,
  service: Service,
  generation: string,
  before: Listing<Task>,
  plan: ServicePlan,
): void {
  const { name, target, rollout } = service;
  const collection = tasksOf(name);
  // A task that the deploy keeps may have no timer, so wake it to begin sampling its CPU.
  const beginsSampling = rollout?.serial !== target.serial && target.spec.autoscale?.cpu !== undefined;
  // Steps that came due while the service stood still were dropped.
  const resumes = !hasResumed(service, generation) && plan.service && hasResumed(plan.service, generation);
  for (const task of plan.tasks) {
    const old = before.documents.get(task.id);
    const hasChanged = !old || !isUnchanged(old, task);
    if (hasChanged) {
      transaction.dependOnEntry(collection, before, task.id);
      transaction.put(collection, task.id, task);
    }
    const step = nextStep(task);
    if (step && (hasChanged || beginsSampling || resumes)) transaction.wake(taskItem(task), step);
  }
  const kept = new Set(plan.tasks.map(({ id }) => id));
  for (const id of before.documents.keys()) {
    if (kept.has(id)) continue;
    transaction.dependOnEntry(collection, before, id);
    transaction.delete(collection, id);
  }
  for (const task of plan.archived) archiveTask(transaction, task);
}

function noteReplicas(transaction: Transaction, before: Service, after: Service | undefined, at: number): void {
  const countsOf = ({ status }: Service): { ready: number; wanted: number } =>
    status && !status.asleep ? { ready: status.ready, wanted: status.wanted } : { ready: 0, wanted: 0 };
  const journal = replicaCountsOf(before.name);
  if (!after) transaction.expire(journal);
  else if (!isSame(countsOf(before), countsOf(after))) transaction.append(journal, { at, ...countsOf(after) });
}

function writeService(transaction: Transaction, before: Service, after: Service | undefined): void {
  const { name, stack } = before;
  if (!after) {
    transaction.delete(services, name);
    archiveService(transaction, { stack, service: name });
  } else if (transaction.isEmpty) transaction.replace(services, name, before, after);
  else transaction.put(services, name, after);
  if (!after || !isSame(milestonesOf(before), milestonesOf(after))) transaction.wake({ kind: "stack", stack });
}

// The store's record of a node's VIPs. A drain trusts it to list every task that the rules may lead to, and a sync
// trusts it to say which rules are there already. So a change is stored before it is made, in case its worker dies.
import { isOnHold, isSame, type NodeVips, type ServiceVips } from "@baton/core";
import type { VipRequest } from "@baton/engine";
import { nodes, routes, type Store, vips } from "@baton/store";

type Served = NodeVips["services"];

const blank: ServiceVips = { addresses: {}, names: "", rules: "", tasks: [], edgePorts: [] };

const tasksOf = (calls: VipRequest["calls"] | undefined): string[] => calls?.backends.map(({ task }) => task) ?? [];

/** Its rules may be the old ones or new ones that lead to `tasks`, so the next sync sets them anew. */
const inDoubt = (entry: ServiceVips, tasks: string[]): ServiceVips => ({
  ...entry,
  rules: "",
  tasks: [...new Set([...entry.tasks, ...tasks])],
});

export const servedIn = (record: NodeVips | undefined, generation: string): Served =>
  record && !isOnHold(record, generation) ? record.services : {};

/** Stores what a sync is about to change. Returns nothing if a wanted task has left the routes since they were read. */
export function recordIntent(
  { documents }: Store,
  { node, generation, services: before }: NodeVips,
  wanted: VipRequest[],
): Promise<Served | undefined> {
  const changing = wanted.filter(
    ({ service, calls, edgePorts }) =>
      !isSame([before[service]?.tasks, before[service]?.edgePorts], [tasksOf(calls), edgePorts]),
  );
  const leaving = Object.keys(before).filter((service) => !wanted.some((one) => one.service === service));
  if (changing.length + leaving.length === 0) return Promise.resolve(before);
  return documents.transact(async (transaction) => {
    const [latest, exists, entries] = await Promise.all([
      transaction.get(vips, node),
      transaction.get(nodes, node),
      Promise.all(changing.map(({ service }) => transaction.get(routes, service))),
    ]);
    const services = { ...servedIn(latest, generation) };
    for (const [i, { service, calls }] of changing.entries()) {
      if (!tasksOf(calls).every((task) => tasksOf(entries[i]?.calls).includes(task))) return undefined;
      services[service] = inDoubt(services[service] ?? blank, tasksOf(calls));
    }
    for (const service of leaving) services[service] = inDoubt(services[service] ?? blank, []);
    if (exists) transaction.replace(vips, node, latest, { node, generation, services });
    return services;
  });
}

/** Stores what a sync has done. `intent` is what the record was before it. */
export function recordResult(
  { documents }: Store,
  { node, generation, services: served }: NodeVips,
  intent: Served,
): Promise<void> {
  return documents.transact(async (transaction) => {
    const [latest, exists] = await Promise.all([transaction.get(vips, node), transaction.get(nodes, node)]);
    const services = { ...served };
    const others = servedIn(latest, generation);
    for (const service of new Set([...Object.keys(intent), ...Object.keys(others)])) {
      const [own, other] = [served[service], others[service]];
      if (isSame(other, intent[service]) || isSame(other, own)) continue;
      // Another worker has been here meanwhile, and either may have had the newer reading.
      // The mark differs from an intent's, so that the other worker notices too if it has yet to store its result.
      services[service] = { ...inDoubt(own ?? other ?? blank, other?.tasks ?? []), rules: "raced" };
      transaction.wake({ kind: "vips", node });
    }
    const isKept = exists && Object.keys(services).length > 0;
    transaction.replace(vips, node, latest, isKept ? { node, generation, services } : undefined);
  });
}

import { isSame, Network } from "@baton/core";
import { EngineError, type NetworkDetails } from "@baton/engine";
import { nodes, overlaysOf, stacks, tasksOf } from "@baton/store";
import type { NodeContext } from "../context.ts";
import { StaleTaskError, TaskRun } from "../steps/task-run.ts";
import { networksOf, type TaskNetwork } from "./networks.ts";

export type AddressRange = TaskNetwork & Pick<NetworkDetails, "assignable"> & { inUse?: string[] };

export async function ensureNetwork(
  { store, engine, addressPool }: NodeContext,
  stack: string,
  network: TaskNetwork,
): Promise<NetworkDetails> {
  // A node that missed a stack's removal still has its bridges, and would take one for the overlay of its name.
  if (network.kind === "overlay") await engine.removeBridge(stack, network.network.name);
  const avoid = (await store.documents.list(nodes)).flatMap(({ address }) => address ?? []);
  return engine.ensureNetwork({ ...network, stack, pool: addressPool, avoid });
}

/** Removes a removed stack's networks that its own clean-up missed, since they were in use or were created later. */
export async function removeLateNetworks({ store, engine }: NodeContext, stack: string): Promise<void> {
  const record = await store.documents.get(stacks, stack);
  if (!record || record.clearing) await engine.removeNetworks(stack);
}

/** Makes the task's networks. Returns nothing while a swarm manager has yet to make one of them. */
export async function ensureNetworks(run: TaskRun): Promise<AddressRange[] | undefined> {
  const { swarm } = run.node.engine;
  const ranges: AddressRange[] = [];
  for (const wanted of networksOf(run.task)) {
    // A swarm worker does not see an overlay until a container joins it.
    const mayBeUnseen = wanted.network.external && swarm === "worker";
    let details: Partial<NetworkDetails> | undefined;
    if (wanted.kind === "overlay" && swarm !== "manager") details = await orderOverlay(run, wanted);
    else if (mayBeUnseen) details = (await run.engine.inspectNetwork(wanted.network.name)) ?? {};
    else details = await ensureNetwork(run.context, run.task.stack, wanted);
    if (!details) return undefined;
    ranges.push({
      ...wanted,
      assignable: wanted.network.external ? undefined : details.assignable,
      inUse: details.inUse,
    });
  }
  return ranges;
}

const settingsOf = ({ internal, driverOptions, subnet, gateway }: Network): object => ({
  internal,
  driverOptions,
  subnet,
  gateway,
});

async function orderOverlay(run: TaskRun, { network }: TaskNetwork): Promise<Partial<NetworkDetails> | undefined> {
  const { store } = run;
  const { id, service, stack } = run.task;
  // As in `ensureNetwork`, which runs on the manager alone.
  await run.engine.removeBridge(stack, network.name);
  const manager = (await store.documents.list(nodes)).find(
    ({ overlay, engine, state }) => overlay && engine.swarm === "manager" && state === "ready",
  );
  const order = await store.documents.transact(async (transaction) => {
    const [stored, task] = await Promise.all([
      transaction.get(overlaysOf(stack), network.name),
      transaction.get(tasksOf(service), id),
    ]);
    // Its stack may be gone too, and then nothing would delete the request.
    if (!task) throw new StaleTaskError();
    // An overlay that an earlier release had with other settings is asked for again, and made anew if it is unused.
    const known = stored?.made && !isSame(settingsOf(stored.network), settingsOf(network)) ? undefined : stored;
    if (known?.problem) transaction.delete(overlaysOf(stack), network.name);
    if (known?.made || known?.problem || !manager) return known;
    if (!known) transaction.put(overlaysOf(stack), network.name, { network });
    transaction.wake({ kind: "networks", node: manager.id, stack });
    return known;
  });
  if (order?.problem) throw new EngineError("refused", order.problem);
  if (!order?.made && !manager) {
    throw new EngineError(
      "refused",
      `The overlay ${network.name} needs a swarm manager, and none is ready. See: baton node ls`,
    );
  }
  return order?.made;
}

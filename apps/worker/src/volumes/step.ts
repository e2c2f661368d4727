import { isOnHold, type Node, type VolumeChore, type VolumeTools } from "@baton/core";
import { EngineError, openEngine } from "@baton/engine";
import { markMoved, nodes, updateVolumeOperation, VolumeError, volumeOperations, withVolumeTools } from "@baton/store";
import type { DueTime, NodeContext } from "../context.ts";
import { type ChoreContext, type ChoreResult, chores, isRefusal, StaleChoreError } from "./chores.ts";
import { copyVolumes, needsCopying } from "./copy.ts";

const RETRY_MS = 2000;

/** What follows if the node refuses a chore. Nothing, for those that cannot be given up. */
function afterRefusal(chore: VolumeChore, failure: string): ChoreResult | undefined {
  if (chore === "discard" || chore === "mark") return undefined;
  if (chore === "verify") return { changes: { isInDoubt: true } };
  return { changes: { failure }, next: chore === "swap" ? "verify" : undefined };
}

export async function runChore(context: ChoreContext): Promise<DueTime> {
  const { store, operation, node } = context;
  const chore = operation.chores[node.id]!;
  let result: ChoreResult | undefined;
  try {
    result = (await chores[chore](context)) ?? {};
  } catch (error) {
    if (error instanceof StaleChoreError) return store.now();
    if (!(error instanceof VolumeError || error instanceof EngineError)) throw error;
    if (isRefusal(error)) result = afterRefusal(chore, error.message);
  }
  if (!result) return store.now() + RETRY_MS;
  const { changes = {}, next, gone } = result;
  await updateVolumeOperation(store, operation.id, async (current, transaction) => {
    const { [node.id]: done, ...others } = current.chores;
    if (done !== chore) return false;
    if (gone) await markMoved(transaction, node.id, gone, null);
    if (chore === "prepare" || next) transaction.wake({ kind: "copy", node: current.node, operation: current.id });
    return {
      ...changes,
      ...(changes.failure && { failure: current.failure ?? changes.failure }),
      chores: next ? { ...others, [node.id]: next } : others,
      isPrepared: current.isPrepared || (chore === "prepare" && !changes.failure),
    };
  });
  return undefined;
}

/** Does what one node has to do for a volume operation now. */
export async function runVolumeStep(context: NodeContext, item: { node: string; operation: string }): Promise<DueTime> {
  const { store } = context;
  const [operation, all] = await Promise.all([
    store.documents.get(volumeOperations, item.operation),
    store.documents.list(nodes),
  ]);
  if (!operation || isOnHold(operation, store.connection.generation)) return undefined;
  const [node, source, target] = [item.node, operation.node, operation.to].map((id) =>
    all.find((one) => one.id === id),
  );
  const using = <Result>(which: Node, work: (tools: VolumeTools) => Promise<Result>): Promise<Result> =>
    withVolumeTools(store, which, openEngine, work);

  if (node && operation.chores[node.id]) {
    const sourceLabels: ChoreContext["sourceLabels"] = async () => {
      const found = source ? await using(source, (tools) => tools.listVolumes()) : [];
      return new Map(found.map(({ name, labels }) => [name, labels]));
    };
    return using(node, (tools) => runChore({ ...context, operation, node, tools, sourceLabels }));
  }
  if (!source || !target || node !== source || !needsCopying(operation)) return undefined;
  // The planner gives up on a node that stays away.
  if (source.state !== "ready" || target.state !== "ready") return store.now() + RETRY_MS;
  await using(source, (from) =>
    target === source
      ? copyVolumes(store, operation.id, from, from)
      : using(target, (to) => copyVolumes(store, operation.id, from, to)),
  );
  // If the copy was interrupted, the next run begins it anew.
  return store.now() + RETRY_MS;
}

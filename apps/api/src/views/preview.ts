import { type Action, type Author, type InventoryRound, type Preview, previewAction } from "@baton/core";
import { readStackInput, RelayError, type Store } from "@baton/store";
import { firstAnswer } from "../first-answer.ts";

/** With the 5 s in which a worker must take the call, this stays within what a client waits for. */
const INVENTORY_TIMEOUT_MS = 9000;

async function answersTo(store: Store, { nodes, query }: InventoryRound): Promise<InventoryRound["answers"]> {
  const answers: InventoryRound["answers"] = {};
  const ask = async (node: string): Promise<void> => {
    const answer = await firstAnswer(store.relay.call(node, "inventory", query), INVENTORY_TIMEOUT_MS);
    if (!(answer instanceof RelayError)) answers[node] = answer;
  };
  await Promise.all(nodes.map(ask));
  return answers;
}

/** A preview is never stored, so no worker can take it for the action. It asks the nodes what the action would. */
export async function viewPreview(store: Store, stack: string, action: Action, author: Author): Promise<Preview> {
  const { input } = await store.documents.transact((transaction) =>
    readStackInput(store, transaction, stack, { isPreview: true }),
  );
  let result = previewAction(input, action, { author });
  while ("query" in result) result = previewAction(input, action, { author, answers: await answersTo(store, result) });
  return result;
}

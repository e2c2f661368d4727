import { type Node, RefusedError, type Service, type Stack } from "@baton/core";
import { blobsOf, nodes, secrets, services, stacks, tokens } from "../collections.ts";
import type { Store } from "../store.ts";
import type { Transaction } from "../transaction.ts";
import type { Backup } from "./format.ts";
import { keepReadable } from "./sealed.ts";

/** No store has this generation, so every restored stack starts on hold. */
const NO_GENERATION = "restored";

export interface Restored {
  stacks: string[];
  warnings: string[];
}

/** If the store already has a node, only its name, role, labels and availability come from the backup. */
function restoreNodes(transaction: Transaction, saved: Node[], present: Node[]): void {
  for (const node of saved) {
    const now = present.find(({ id }) => id === node.id);
    const isTaken = present.some(({ id, name }) => name === node.name && id !== node.id);
    const name = isTaken ? (now?.name ?? `${node.name.slice(0, 56)}-${node.id.slice(0, 6)}`) : node.name;
    const settings = { name, role: node.role, labels: { ...node.labels, ...now?.labels } };
    const unseen: Node = { ...node, state: "ready", surveyed: undefined, orphans: [] };
    const availability = now?.availability === "drain" ? "drain" : node.availability;
    transaction.put(nodes, node.id, {
      ...(now ?? unseen),
      ...settings,
      availability,
      address: now?.address ?? node.address,
    });
  }
}

function warningsOf(lost: Map<string, string[]>, revived: string[]): string[] {
  const listed = (names: string[] = [], text: string): string[] =>
    names.length > 0 ? [`${text}: ${names.join(", ")}.`] : [];
  return [
    ...listed(lost.get(secrets.name), "Create these secrets again"),
    ...listed(lost.get(stacks.name), "Deploy these stacks again, for their registry logins"),
    ...listed(lost.get(nodes.name), "Add the nodes with these ids again, for their credentials"),
    ...listed(revived, "These tokens work again. Revoke any that was revoked since the backup"),
  ];
}

/** Writes it all at once, into a store with no stack. Each stack's planner then compares it with what runs. */
export async function restoreBackup(
  store: Store,
  backup: Backup,
  options: { withoutSecrets: boolean },
): Promise<Restored> {
  return store.documents.transact(async (transaction) => {
    const inUse = (await transaction.list(stacks)).map(({ name }) => name).toSorted();
    if (inUse.length > 0) throw new RefusedError("store-in-use", { stacks: inUse });
    const { collections, lost } = keepReadable(store.vault, backup.collections);
    if (lost.size > 0 && !options.withoutSecrets) throw new RefusedError("backup-key-missing");
    const { nodes: savedNodes = [], stacks: savedStacks = [], services: savedServices = [], ...others } = collections;

    restoreNodes(
      transaction,
      savedNodes.map(([, node]) => node as Node),
      await transaction.list(nodes),
    );
    for (const [name, stack] of savedStacks) {
      const restored: Stack["restored"] = lost.has(blobsOf(name).name)
        ? { state: "held", reason: "its secrets were left out" }
        : { state: "comparing" };
      transaction.put(stacks, name, { ...(stack as Stack), generation: NO_GENERATION, restored });
      transaction.wake({ kind: "stack", stack: name });
    }
    for (const [name, service] of savedServices) {
      transaction.put(services, name, { ...(service as Service), generation: NO_GENERATION, resumedIn: undefined });
    }
    const revived: string[] = [];
    for (const [name, documents] of Object.entries(others)) {
      // Keep a secret or token that was made since the store was emptied: it is newer than the backup.
      const present = new Set(await store.documents.ids({ name }));
      for (const [id, document] of documents.filter(([one]) => !present.has(one))) {
        transaction.put<unknown>({ name }, id, document);
        if (name === tokens.name) revived.push(id);
      }
    }
    return { stacks: savedStacks.map(([name]) => name), warnings: warningsOf(lost, revived) };
  });
}

// Guarantee 11: no registry has what was shipped, so a node that leaves must not take the only copy with it.
import { checkNodeRemoval, type ImageNeed, isShipped, type Node, platformOf, RefusedError } from "@baton/core";
import { askNode, claims, keptImagesOf, nodes, pins, readImageNeeds, RelayError, type Store } from "@baton/store";
import { nodesFor } from "../views/destination.ts";

/** Shorter than the minute for which a client waits. The copying goes on afterwards. */
const WAIT_MS = 45_000;

/** The nodes that could use the leaving node's copy, the best first. Each platform has its own image under one pin. */
function receiversOf({ spec, path }: ImageNeed, leaving: Node, others: Node[]): Node[] {
  const suitsAll = path !== undefined || spec.template.options.platform !== undefined;
  const able = others.filter(({ engine }) => suitsAll || platformOf(engine) === platformOf(leaving.engine));
  const active = able.filter(({ availability }) => availability === "active");
  return [...new Set([...nodesFor(active, [spec.placement.constraints]), ...able])];
}

async function copyOnlyCopies(store: Store, leaving: Node, others: Node[]): Promise<void> {
  const kept = new Set(await store.documents.ids(keptImagesOf(leaving.id)));
  const needed = (await readImageNeeds(store)).filter(({ pinned }) => isShipped(pinned) && kept.has(pinned));
  const needs = new Map(needed.map((need) => [need.pinned, need]));
  if (needs.size === 0) return;
  const presentOn = (node: Node): Promise<string[]> => askNode(store, node.id, "images", [...needs.keys()]);
  const present = new Map(await Promise.all(others.map(async (node) => [node, await presentOn(node)] as const)));
  for (const pin of await presentOn(leaving)) {
    const need = needs.get(pin)!;
    const receivers = receiversOf(need, leaving, others);
    if (!receivers[0] || receivers.some((node) => present.get(node)!.includes(pin))) continue;
    const platform = need.path ? undefined : need.spec.template.options.platform;
    await askNode(store, receivers[0].id, "obtain", { pin, platform });
  }
}

/** Has other nodes copy what only this one has. If that fails, the removal is refused unless it is forced. */
export async function handOverImages(store: Store, name: string, { force }: { force: boolean }): Promise<void> {
  const { documents } = store;
  const ready = (await documents.list(nodes)).filter(({ state, removing }) => state === "ready" && !removing);
  const leaving = ready.find((node) => node.name === name || node.id === name);
  if (!leaving || ready.length === 1) return;
  // A removal that is refused for its tasks or data should not wait for the copies first.
  checkNodeRemoval(leaving, await documents.list(claims), (await documents.list(pins)).flat(), force);

  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<string>((resolve) => (timer = setTimeout(resolve, WAIT_MS, "They are still being copied.")));
  const others = ready.filter((node) => node !== leaving);
  const copying = copyOnlyCopies(store, leaving, others).catch((error: unknown) => {
    if (!(error instanceof RelayError)) throw error;
    return `Copying them failed: ${error.message.replace(/\.?$/, ".")}`;
  });
  const cause = await Promise.race([copying, late]).finally(() => clearTimeout(timer));
  if (cause && !force) throw new RefusedError("node-has-images", { node: leaving.name, cause });
}

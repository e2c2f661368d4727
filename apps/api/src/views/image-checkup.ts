import { type Finding, type ImageInventory, lostImages, type Node } from "@baton/core";
import { keptImagesOf, readImageNeeds, RelayError, type Store } from "@baton/store";

const NODE_TIMEOUT_MS = 3000;

/** Unset if the node does not answer, which the node's own finding reports. */
async function presentOn(store: Store, node: Node, pins: string[]): Promise<string[] | undefined> {
  if (node.state !== "ready" || pins.length === 0) return undefined;
  try {
    const pipe = await store.relay.call(node.id, "images", pins);
    setTimeout(() => pipe.close("it is too slow"), NODE_TIMEOUT_MS).unref();
    for await (const present of pipe) return present;
  } catch (error) {
    if (!(error instanceof RelayError)) throw error;
  }
  return undefined;
}

export async function checkImages(store: Store, nodes: Node[]): Promise<Finding[]> {
  const needs = (await readImageNeeds(store)).filter(({ use }) => use !== "history");
  const inventories = nodes.map(async (node): Promise<ImageInventory> => {
    const kept = await store.documents.ids(keptImagesOf(node.id));
    const expected = needs.filter(({ spec, pinned }) => spec.imageNodes?.includes(node.id) ?? kept.includes(pinned));
    return { node, kept, present: await presentOn(store, node, [...new Set(expected.map(({ pinned }) => pinned))]) };
  });
  return lostImages(needs, await Promise.all(inventories));
}

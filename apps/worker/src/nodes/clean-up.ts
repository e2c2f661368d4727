import { isOnHold, projectMountsOf, type Template } from "@baton/core";
import type { EngineTools } from "@baton/engine";
import {
  addressCounters,
  changesOf,
  ownedNames,
  keptImagesOf,
  nodes,
  overlaysOf,
  pulledImagesOf,
  releasesOf,
  services,
  stacks,
  type Store,
  tasksOf,
} from "@baton/store";
import { networkNamesOf } from "../containers/networks.ts";
import type { KeptImages } from "./kept-images.ts";

interface Wanted {
  images: Set<string>;
  networks: Set<string>;
  /** Whether nothing was deployed since this was read. */
  isCurrent(): Promise<boolean>;
}

export async function notePulled(store: Store, node: string, image: string): Promise<void> {
  await store.documents.transact((transaction) => transaction.put(pulledImagesOf(node), image, store.now()));
}

/** What any kept release or any task uses. Nothing, while the store may not know all that runs or is about to. */
async function readWanted({ documents, connection }: Store): Promise<Wanted | undefined> {
  const { version, epoch, documents: allStacks } = await documents.listVersioned(stacks);
  const isKnown = (await documents.list(nodes)).every(({ orphans }) => orphans.length === 0);
  if (!isKnown || [...allStacks.values()].some((stack) => isOnHold(stack, connection.generation))) return undefined;

  const uses: [stack: string, template: Template][] = [];
  for (const stack of allStacks.keys()) {
    if ((await documents.ids(changesOf(stack))).length > 0) return undefined;
    const specs = (await documents.list(releasesOf(stack))).flatMap((release) => Object.values(release.services));
    for (const { template } of specs) uses.push([stack, template]);
  }
  for (const { name, stack, target } of await documents.list(services)) {
    const versions = [target.spec, ...(target.stable ? [target.stable] : []), ...(await documents.list(tasksOf(name)))];
    for (const { template } of versions) uses.push([stack, template]);
  }
  const networks = uses.flatMap(([stack, template]) => [
    ...networkNamesOf(stack, template),
    ...template.networks.map(({ name }) => name),
  ]);
  return {
    images: new Set(
      uses.flatMap(([, template]) =>
        [template.pinnedImage ?? [], projectMountsOf(template).map(({ project }) => project.pin)].flat(),
      ),
    ),
    networks: new Set(networks),
    isCurrent: () => documents.listVersioned(stacks).then((now) => now.epoch === epoch && now.version === version),
  };
}

const readings = new WeakMap<Store, { last: Promise<unknown>; next?: Promise<Wanted | undefined> }>();

/** A reading goes through the whole cluster, so nodes that ask while one is under way share the next. */
function readWantedSoon(store: Store): Promise<Wanted | undefined> {
  const queue = readings.get(store) ?? { last: Promise.resolve() };
  readings.set(store, queue);
  queue.next ??= queue.last.then(() => {
    queue.next = undefined;
    return readWanted(store);
  });
  queue.last = queue.next.catch(() => {});
  return queue.next;
}

/** Removes from one node the tags and networks that Baton made, and the images that it pulled, which only expired releases used. */
export async function cleanUp(
  { store, engine, images }: { store: Store; engine: EngineTools; images: KeptImages },
  node: string,
): Promise<void> {
  const { documents } = store;
  // In this order: what is on the node was wanted before it came there.
  const [kept, pulled, networks] = await Promise.all([
    documents.ids(keptImagesOf(node)),
    documents.ids(pulledImagesOf(node)),
    engine.listOwnNetworks(),
  ]);
  const wanted = await readWantedSoon(store);
  if (!wanted) return;

  for (const image of kept.filter((one) => !wanted.images.has(one))) {
    if (!(await wanted.isCurrent())) return;
    await images.release(image);
  }
  await images.forgetFingerprints(wanted.images);
  for (const image of pulled.filter((one) => !wanted.images.has(one))) {
    if (!(await wanted.isCurrent())) return;
    if (await engine.removePulledImage(image, wanted.images)) {
      await documents.transact((transaction) => transaction.delete(pulledImagesOf(node), image));
    }
  }
  // Another Baton may use the same engine.
  const ours = new Set(await documents.ids(ownedNames));
  for (const network of networks.filter(({ name, stack }) => ours.has(stack) && !wanted.networks.has(name))) {
    if (!(await wanted.isCurrent())) return;
    await documents.transact(async (transaction) => {
      for (const collection of [overlaysOf(network.stack), addressCounters]) {
        if ((await transaction.get<unknown>(collection, network.name)) !== undefined)
          transaction.delete(collection, network.name);
      }
    });
    await engine.removeNetwork(network);
  }
}

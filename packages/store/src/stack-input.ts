import type { Release, Service, StackInput } from "@baton/core";
import {
  changesOf,
  claims,
  cluster,
  nodes,
  ownedNames,
  pins,
  releasesOf,
  services,
  stacks,
  tasksOf,
} from "./collections.ts";
import type { Listing } from "./listing.ts";
import type { Store } from "./store.ts";
import type { Transaction } from "./transaction.ts";
import { volumeOperations } from "./volumes.ts";

/** Depending on the list of stacks keeps two of them from being given one port at the same moment. */
async function releasesUnderWay(store: Store, transaction: Transaction, except: string): Promise<Release[]> {
  const unsettled = (await transaction.list(stacks)).filter(
    ({ name, release, lastGood }) => name !== except && release !== lastGood,
  );
  const newest = await Promise.all(
    unsettled.map(({ name, release }) => store.documents.get(releasesOf(name), `${release}`)),
  );
  return newest.flatMap((release) => (release?.state === "rolling" ? release : []));
}

async function readForDecision(
  store: Store,
  transaction: Transaction,
  name: string,
  all: Service[],
): Promise<Partial<StackInput>> {
  const { documents } = store;
  const own = all.filter(({ stack }) => stack === name);
  const [owned, allClaims, pinLists, ...taskLists] = await Promise.all([
    transaction.list(ownedNames),
    documents.list(claims),
    documents.list(pins),
    ...own.map((service) => documents.list(tasksOf(service.name))),
  ]);
  return {
    ownedNames: owned,
    claims: allClaims,
    pins: pinLists.flat(),
    tasks: taskLists.flat(),
    otherReleases: await releasesUnderWay(store, transaction, name),
  };
}

/** What a stack's planner works on. What only a decision needs is read if a change waits, or with `isPreview`. */
export async function readStackInput(
  store: Store,
  transaction: Transaction,
  name: string,
  { isPreview = false }: { isPreview?: boolean } = {},
): Promise<{ input: StackInput; releaseList: Listing<Release>; serviceList: Listing<Service> }> {
  const stack = await transaction.get(stacks, name);
  const { documents } = store;
  const [changes, releaseList, serviceList, nodeList, network, operations] = await Promise.all([
    transaction.list(changesOf(name)),
    documents.listVersioned(releasesOf(name)),
    documents.listVersioned(services),
    documents.list(nodes),
    documents.list(cluster),
    documents.list(volumeOperations),
  ]);
  const all = [...serviceList.documents.values()];
  const isSuspending = all.some((service) => service.stack === name && service.suspensions);
  const isDeciding = isPreview || changes.length > 0;
  const edges = isSuspending || isDeciding ? await store.presence.edges() : [];
  const input: StackInput = {
    callers: edges.map(({ callers = {} }) => callers),
    otherReleases: [],
    ...(isDeciding && {
      edgeHosts: edges.map(({ host }) => host),
      ...(await readForDecision(store, transaction, name, all)),
    }),
    now: store.now(),
    generation: store.connection.generation,
    name,
    stack,
    releases: [...releaseList.documents.values()],
    changes,
    services: all,
    volumeOperations: operations,
    nodes: nodeList,
    hasOverlays: network.some(({ invitation }) => invitation),
  };
  return { input, releaseList, serviceList };
}

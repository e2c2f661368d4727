import type {
  Change,
  Claims,
  ClusterNetwork,
  DecidedChange,
  DiskReading,
  EndState,
  HeldLayer,
  Node,
  NodeVips,
  Notice,
  OverlayOrder,
  OwnedNames,
  Pin,
  Release,
  ReplicaCount,
  Service,
  ServiceRoutes,
  Stack,
  StackEvent,
  Task,
  Token,
} from "@baton/core";
import type { Collection } from "./listing.ts";
import type { Journal, Note } from "./journal.ts";

/** By id. */
export const nodes: Collection<Node> = { name: "nodes", cached: true, announced: true };
/** By name. */
export const stacks: Collection<Stack> = { name: "stacks", cached: true };
/** By full name. */
export const services: Collection<Service> = { name: "services", cached: true };
/** By service. */
export const routes: Collection<ServiceRoutes> = { name: "routes", announced: true, cached: true };
/** By node id. */
export const vips: Collection<NodeVips> = { name: "vips", cached: true };
/** By node id: the last measure of its disk. */
export const disks: Collection<DiskReading> = { name: "disks", cached: true };
/** By service. */
export const claims: Collection<Claims> = { name: "claims", cached: true };
/** By stack. */
export const pins: Collection<Pin[]> = { name: "pins", cached: true };
/** By network name: how many addresses have been handed out. The next one is this count modulo the range. */
export const addressCounters: Collection<number> = { name: "address-counters" };
/** One document, `network`. */
export const cluster: Collection<ClusterNetwork> = { name: "cluster", cached: true };
/** By name: those made with `baton secret`. */
export const secrets: Collection<{ name: string; sealed: string; createdAt: number }> = { name: "secrets" };
/** By name. */
export const tokens: Collection<Token> = { name: "tokens", cached: true };
/** By stack. */
export const ownedNames: Collection<OwnedNames> = { name: "holdings", cached: true };
/** By stack: how many of its releases ended in each state, and how long the last one took. */
export const releaseTallies: Collection<{ ended: Partial<Record<EndState, number>>; lastMs: number }> = {
  name: "release-tallies",
};

export interface Delivery {
  id: string;
  notice: Notice;
  failures: number;
  dueAt: number;
}
/** By id: what the webhook has yet to accept. */
export const deliveries: Collection<Delivery> = { name: "deliveries", cached: true };

/** By pinned reference: when Baton pulled it. */
export const pulledImagesOf = (node: string): Collection<number> => ({ name: `pulled-images:${node}` });
export interface KeptImage {
  /** It may have a guard container. */
  guarded?: true;
  /** A deploy looked it up, so it stays until then even if no release has it yet. */
  until?: number;
}
/** By pinned reference: the images that Baton gave a tag of its own. */
export const keptImagesOf = (node: string): Collection<KeptImage> => ({ name: `kept-images:${node}`, cached: true });
/** By pinned reference: what identifies an image in both of Docker's stores, and when a node last reported it. */
export const imageFingerprints: Collection<{ fingerprint: string; seenAt: number }> = { name: "image-fingerprints" };
/** By stack and image name: the blobs of the last image that was loaded on a node, on which the next can build. */
export const loadedLayersOf = (node: string): Collection<{ pin: string; layers: HeldLayer[] }> => ({
  name: `loaded-layers:${node}`,
});
export interface FilledVolume {
  /** The project files that it was filled from. */
  pin: string;
  /** A `filling` one is not whole. A `readable` one has had no writer, so the first writer fills it again as its own. */
  state: "filling" | "readable" | "written";
  /** While `filling`: when another worker may take over. */
  until?: number;
  /** Identifies the last filling, which alone may write. */
  attempt?: string;
  generation: string;
}
/** By volume and node id. Like the volumes, these outlive the stack. */
export const filledVolumesOf = (stack: string): Collection<FilledVolume> => ({ name: `filled-volumes:${stack}` });
/** By id. */
export const tasksOf = (service: string): Collection<Task> => ({ name: `tasks:${service}`, cached: true });
/** By number. */
export const releasesOf = (stack: string): Collection<Release> => ({ name: `releases:${stack}`, cached: true });
/** By id: those not decided yet. */
export const changesOf = (stack: string): Collection<Change> => ({ name: `changes:${stack}` });
/** By keyed digest: the encrypted bytes of secrets, configs and keys. */
export const blobsOf = (stack: string): Collection<string> => ({ name: `blobs:${stack}` });

/** By name: overlays that a node asked a swarm manager to make. */
export const overlaysOf = (stack: string): Collection<OverlayOrder> => ({ name: `overlays:${stack}` });

export const eventsOf = (stack: string): Journal<StackEvent> => ({ name: `events:${stack}`, limit: 2000 });
/** Tasks that were removed. */
export const historyOf = (service: string): Journal<Task> => ({ name: `history:${service}`, limit: 20 });
/** An entry for each change. */
export const replicaCountsOf = (service: string): Journal<ReplicaCount> => ({
  name: `replicas:${service}`,
  limit: 1000,
});

export const decisionOf = (stack: string, change: string): Note<DecidedChange> => ({
  name: `decision:${stack}:${change}`,
  lifeMs: 24 * 3_600_000,
});

import { z } from "zod";
import { Strings } from "./basics.ts";
import type { Task } from "./task.ts";
import type { Network } from "./template.ts";
import type { MovedVolume } from "./volume.ts";

export const NodeName = z
  .string()
  .regex(
    /^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,62}$/,
    "expected up to 63 letters, digits, '_', '.' or '-', a letter or digit first",
  );

/** What authenticates a connection to an engine. All are PEM or OpenSSH text. */
export const EngineCredentials = z
  .strictObject({
    tlsCa: z.string(),
    tlsCertificate: z.string(),
    tlsKey: z.string(),
    sshKey: z.string(),
    /** Lines in the format of `known_hosts`, or `SHA256:` fingerprints, one of which the host must match. */
    sshHostKeys: z.array(z.string()),
  })
  .partial();
export type EngineCredentials = z.infer<typeof EngineCredentials>;

/** What an engine says of itself. */
export const EngineFacts = z.object({
  id: z.string(),
  hostname: z.string(),
  version: z.string(),
  apiVersion: z.string(),
  os: z.string(),
  arch: z.string(),
  nanoCpus: z.number(),
  memoryBytes: z.number(),
  labels: Strings,
  /** Whether its own host can reach containers at their addresses: not so rootless or in a VM. */
  routableContainers: z.boolean(),
  swarm: z.enum(["none", "worker", "manager"]),
});
export type EngineFacts = z.infer<typeof EngineFacts>;

export const NodeSettings = z.object({
  /** Where edges and workers on other hosts reach this node's tasks. */
  address: z.string().optional(),
  role: z.enum(["manager", "worker"]),
  availability: z.enum(["active", "drain"]),
  labels: Strings,
});

export const NodeSummary = NodeSettings.extend({
  id: z.string(),
  name: z.string(),
  endpoint: z.string(),
  /** `unreachable`: no worker reaches it. `lost`: no worker or edge has reached it for 15 s. */
  state: z.enum(["ready", "unreachable", "lost"]),
  engine: EngineFacts,
});
export type NodeSummary = z.infer<typeof NodeSummary>;

export interface Node extends NodeSummary {
  /** For a `unix://` endpoint: the host id of the workers that can open it. */
  host?: string;
  /** `EngineCredentials`, encrypted. */
  credentials?: string;
  /** Whether its engine is in the swarm that carries overlay networks. */
  overlay?: boolean;
  /** Why it could not join that swarm. */
  overlayProblem?: string;
  /** Why its host cannot have VIPs, with the next step. */
  vipProblem?: string;
  /** When it last came back from being lost. */
  returnedAt?: number;
  /** The store's generation when its containers were last listed. */
  surveyed?: string;
  /** Containers of Baton's that this store has no record of, rebuilt from their labels. */
  orphans: Task[];
  /** The addresses of containers that the store has lost track of. No new task is given one. */
  foundAddresses?: string[];
  /** By name: its volumes that no task may use, since the real one is elsewhere. The engine keeps the same marks. */
  movedVolumes?: Record<string, MovedVolume>;
  /** Its tasks are being stopped, after which it is forgotten. */
  removing?: boolean;
}

/** A request that a swarm manager create an overlay network. It answers by setting `made` or `problem`. */
export interface OverlayOrder {
  network: Network;
  made?: { assignable?: { first: string; count: number } };
  problem?: string;
}

/** Present once `baton network enable` has been asked for. */
export interface ClusterNetwork {
  /** The node that starts the swarm, or manages the existing one. */
  leader: string;
  /** What the other engines need to join it, encrypted. */
  invitation?: string;
}

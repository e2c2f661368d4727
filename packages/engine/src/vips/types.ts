import type { CallRoutes, ServiceVips } from "@baton/core";

/** A service that needs VIPs on a node. */
export interface VipRequest {
  service: string;
  stack: string;
  calls: CallRoutes;
  /** Whether a ready task is on its way. */
  expected: boolean;
  edgePorts: number[];
}

export interface VipSync {
  node: string;
  /** When `wanted` was read. Rules that were set from a later reading stay. */
  at: number;
  wanted: VipRequest[];
  /** What the last sync returned. */
  served: Record<string, ServiceVips>;
  /** A service that is neither wanted nor removable is left as it is, while any container could call it. */
  mayRemove: (stack: string, service: string) => boolean;
  /** The addresses that files give to tasks. */
  reserved: string[];
  /** The label of every task's container. */
  taskLabel: string;
  /** For the subnet of a new bridge, as in `NetworkRequest`. */
  pool: string;
  avoid: string[];
}

export interface VipSyncResult {
  served: Record<string, ServiceVips>;
  /** Why the host cannot have VIPs. */
  problem?: string;
}

/** Guarantee 10 on one engine. */
export interface VipHosting {
  syncVips(request: VipSync): Promise<VipSyncResult>;
  /** `isLocal` says that the engine is on this host, so its programs can be looked for without a container. */
  findVipProblem(isLocal: boolean): Promise<string | undefined>;
}

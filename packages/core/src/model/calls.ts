// Calls between services. A service's names resolve to a virtual IP (VIP), from which the edge or the kernel passes
// each call on to a ready task. docs/calls.md describes the whole path.
import type { Network } from "./template.ts";

/** One network on which a service can be called. */
export interface CallNetwork {
  /** The bridge that has the VIP on each node. Beside an overlay, it is a bridge that Baton adds. */
  bridge: Network;
  overlay?: string;
  /** The DNS names of the VIP. */
  names: string[];
}

/** A task that takes calls, on any port. */
export interface CallBackend {
  task: string;
  node: string;
  /** Its node's host id. */
  host?: string;
  /** By network name. */
  addresses: Record<string, string>;
  canary?: boolean;
}

/** Breaks a deadlock: calls held at the time `at` go to a draining task, since its own requests wait for them. */
export interface Unblock {
  at: number;
  /** Only calls from these services. */
  callers: string[];
}

export interface CallRoutes {
  networks: CallNetwork[];
  backends: CallBackend[];
  unblock?: Unblock & { backend: CallBackend };
}

/** What a node has set up for one service. */
export interface ServiceVips {
  /** By bridge. */
  addresses: Record<string, string>;
  /** Digests of the names that the VIPs have and of the rules that were applied, to tell when either must change. */
  names: string;
  rules: string;
  /** The ids of the tasks that the rules lead to. */
  tasks: string[];
  /** The edge's ports that the rules try first. With none, every call goes straight to a task. */
  edgePorts: number[];
  /** Why it has no address. */
  problem?: string;
}

export interface NodeVips {
  node: string;
  generation: string;
  /** By service. */
  services: Record<string, ServiceVips>;
}

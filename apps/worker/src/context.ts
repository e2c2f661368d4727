import type { NodeVips, SocketAddress, Task } from "@baton/core";
import type { ContainerDetails, Engine } from "@baton/engine";
import type { Store } from "@baton/store";
import type { Pulls } from "./containers/pulls.ts";
import type { FinalLog } from "./logs/keep-log.ts";
import type { KeptImages } from "./nodes/kept-images.ts";

export interface ProbeResult {
  passed: boolean;
  output: string;
  /** Its host answered that nothing listens on the port. */
  isRefused?: boolean;
}

/** How a worker reaches a task's ports. */
export interface Prober {
  /** This worker's host id. */
  host: string;
  accepts(target: SocketAddress, options: { viaProxy: boolean }): Promise<ProbeResult>;
  answers(target: SocketAddress, path: string): Promise<ProbeResult>;
}

/** What a handler on a node's queue works with. */
export interface NodeContext {
  store: Store;
  engine: Engine;
  pulls: Pulls;
  images: KeptImages;
  vips: { reconcile(options?: { thorough?: boolean }): Promise<NodeVips["services"]> };
  prober: Prober;
  /** Saves the log of a container that has exited, and returns once that may be removed. */
  keepLog: (task: Task, container: ContainerDetails) => Promise<FinalLog>;
  /** The CIDR block from which networks get their subnets. */
  addressPool: string;
}

/** When a work item should run again on the store's clock, or nothing if it needs a wake-up first. */
export type DueTime = number | undefined;

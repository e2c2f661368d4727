import type { CallRoutes } from "./calls.ts";
import type { HttpRoute, IngressPort, SharedMiddleware } from "./ingress.ts";

export interface SocketAddress {
  address: string;
  port: number;
}

/** One port of one ready task. */
export interface Backend {
  task: string;
  node: string;
  /** For edges whose own host id is `host`. They prefer it. */
  direct?: SocketAddress & { host: string };
  /** For every other edge. An edge that can use neither skips the backend. */
  published?: SocketAddress;
  /** It is of the new version. Set only while there is a `split`. */
  canary?: boolean;
}

/** All that an edge needs to know of one service. The service's planner writes it, unless it is `provisional`. */
export interface ServiceRoutes {
  service: string;
  stack: string;
  /** The store's generation when this was written. */
  generation: string;
  /** While a port or route passes between two services, the higher release that has backends serves it. */
  release: number;
  /** Whether a ready task is on its way, so that requests are held and not refused. */
  expected: boolean;
  holdTimeoutMs: number;
  /** Asks the edges to report its load, averaged over this long. */
  loadWindowMs?: number;
  /** Sends `percent` of the traffic to the canary backends. Edges report both versions' tallies under the id `trial`. */
  split?: { trial: string; percent: number; header: string };
  /**
   * Written by a node's resync while the service is on hold, from the containers that it found. `gone` are the tasks
   * that the rewound store routed to and that do not run.
   */
  provisional?: { gone: string[] };
  /** Set if it has a VIP. */
  calls?: CallRoutes;
  /** By host id: the addresses that its own calls come from. */
  sources?: Record<string, string[]>;
  ports: (IngressPort & { targets: Backend[] })[];
  routes: (HttpRoute & { targets: Backend[] })[];
  /** Only middlewares of its own stack may call these. */
  middlewarePorts?: { target: number; targets: Backend[] }[];
  sharedMiddlewares?: SharedMiddleware[];
  /** HTTP requests to its ports and routes get 503. */
  maintenance?: true;
}

export interface InFlight {
  /** Everything open to the task, streams included. */
  total: number;
  /** Upgrades, event streams and TCP connections. */
  streams: number;
}

/** Requests, streams and connections open for a service, held ones included. Times are on the store's clock. */
export interface Load {
  /** Over the whole window, or as much of it as was measured. */
  mean: number;
  /** Over the last few seconds. */
  burst: number;
  /** When the measuring began. */
  since: number;
  /** Unset while anything is open. */
  idleSince?: number;
}

/** Counts the requests sent to one version's tasks. An error is a 5xx, or an answer that failed by the task's fault. */
export interface Tally {
  requests: number;
  errors: number;
  /** The sum of the times until an answer began. */
  waitedMs: number;
}

/** What an edge says of itself each time it renews its lease. */
export interface EdgeReport {
  /** By task id, for tasks with something in flight that its table no longer has. */
  inFlight: Record<string, InFlight>;
  /** Requests being held, by service. */
  held: Record<string, number>;
  /** By listener key: `true` when open, else why it is not. */
  listeners: Record<string, true | string>;
  /** By service, for those with a `loadWindowMs`. */
  load?: Record<string, Load>;
  /** By service, for those with a `split`: all that was counted since its `trial` began. */
  trials?: Record<string, { trial: string; canary: Tally; stable: Tally }>;
  /** By service: the port on which it takes redirected calls. An earlier edge, which takes none, leaves this out. */
  callPorts?: Record<string, number>;
  /** By service: the services that have called it lately. */
  callers?: Record<string, string[]>;
  /** Set by every edge that knows middlewares and maintenance. */
  hasMiddlewares?: true;
  /** Nodes on which a task answered or accepted a connection since the last report. */
  reached: string[];
}

/** An edge whose lease has not ended. */
export interface LiveEdge extends Omit<EdgeReport, "reached"> {
  id: string;
  host: string;
  /** The version of the table that it routes by; 0 when that is from another epoch. */
  applied: number;
}

/** By service. */
export type RouteTable = ReadonlyMap<string, ServiceRoutes>;

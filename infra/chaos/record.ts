// All that the judge sees of a soak. None of it comes from Baton's store. Times are milliseconds since 1970.
import type { Life } from "../bed/history.ts";
import type { Answer } from "../bed/traffic.ts";

/** How long the app answers 503 after it begins to listen. */
export const WARM_MS = 800;
/** How long the app takes over each request. */
export const WORK_MS = 250;
export const MONITOR_MS = 4000;

/** The relay's answers when its call is cut, and when the name does not resolve. */
export const [CUT, UNRESOLVED] = ["520", "521"];
/** How long the relay goes on using a connection. */
export const KEPT_MS = 2000;

/** The service `app` of a stack. */
export interface Subject {
  stack: string;
  port: number;
  order: "start-first" | "stop-first";
  parallelism: number;
  /** With a range, `scale` picks from it and the file gives no count. */
  replicas: number | "global" | [fewest: number, most: number];
  /** It has a local volume, so it never moves and never runs twice. */
  hasData?: boolean;
  /** It has no port. Requests reach it through the service `front`, which calls it by name. */
  isCalled?: boolean;
}

export type Flaw = "sick" | "stillborn" | "crashing";

/** A version is `v7`, or `v7-sick` if it has a flaw. */
export const flawOf = (version = ""): Flaw | undefined => version.split("-")[1] as Flaw | undefined;

export interface Span {
  from: number;
  to: number;
}

export interface Command extends Span {
  stack: string;
  /** Set for a deploy. */
  version?: string;
  /** Set for a scale. */
  replicas?: number;
  /** It did not wait, and the next deploy overtook it. */
  detached?: boolean;
  code: number | null;
  output: string;
}

export type HostFault = "cut link" | "crash engine" | "freeze engine";
export type ControlFault = `${"kill" | "freeze"} ${"worker" | "API" | "Redis"}` | "stop every worker";

/** On the host of the two-hop stack. Each lasts until what it removed is seen to be back. */
export type CallFault = `${"kill" | "reload"} edge` | `kill ${"holder" | "router"}` | "flush rules";

export interface Fault extends Span {
  kind: HostFault | ControlFault | CallFault;
  host?: string;
}

export interface Request extends Answer {
  stack: string;
  method: "GET" | "POST";
}

/** What the engines listed at one moment. */
export interface Census {
  containers: { id: string; name: string; engine: string; version?: string; running: boolean }[];
  volumes: string[];
}

export interface SoakRecord {
  subjects: Subject[];
  hosts: string[];
  /** By stack. */
  lives: Record<string, Life[]>;
  requests: Request[];
  commands: Command[];
  faults: Fault[];
  /** Before the first fault, once the faults have ended, and after the stacks' removal. */
  census: { first: Census; settled: Census; last: Census };
}

export interface Violation {
  rule: string;
  at: number;
  message: string;
}

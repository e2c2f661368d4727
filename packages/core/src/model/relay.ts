// What the API asks of a node through a worker, and what then travels each way. None of it is stored.

import type { Inventory, InventoryQuery } from "./inventory.ts";
import type { LogGap, LogRange } from "./logs.ts";
import type { HeldLayer, ImageLoad, ImageSummary } from "./shipping.ts";
import type { CopierRequest, VolumeCalls } from "./volume.ts";

export interface LogLine {
  /** On the engine's clock, as ISO 8601 with nine decimals, so that text order is time order. */
  at: string;
  stream: "stdout" | "stderr";
  text: string;
}

export interface LogRequest extends LogRange {
  container: string;
  follow: boolean;
}

export interface TerminalSize {
  rows: number;
  columns: number;
}

export interface ExecRequest {
  container: string;
  command: string[];
  stdin: boolean;
  terminal?: TerminalSize;
  user?: string;
  workingDir?: string;
  environment: Record<string, string>;
}

/** Bytes are in base64. */
export type ExecInput = { data: string } | { resize: TerminalSize } | { end: true };
export type StreamOutput = { stream: "stdout" | "stderr"; data: string };
export type ExecOutput = StreamOutput | { exitCode: number };

export interface AttachRequest {
  container: string;
  stdin: boolean;
  tty: boolean;
}

export interface ConnectRequest {
  container: string;
  port: number;
}

export interface Checkup {
  /** The version of Baton that the worker runs. */
  version: string;
  /** How far the engine's clock is certainly ahead of the store's. */
  clockAheadMs: number;
  /** Stacks whose network for the edge lets containers talk to each other, since the engine could not prevent it. */
  unisolatedStacks?: string[];
}

export interface ContainerUsage {
  container: string;
  /** The mean over about a second. */
  cores: number;
  /** Without the file cache that the kernel can take back, as in `docker stats`. */
  memoryBytes: number;
}

export interface ImageOffer {
  pin: string;
  /** As the client's engine shows it. Unset for project files. */
  image?: ImageSummary;
  /** An admin's offer may be met from any image on the node, and a token's only from its own stack's. */
  isAdmin: boolean;
  /** No layer on the node is counted on. */
  isWhole: boolean;
}

/** The engine answered with an error, as opposed to a call that broke and is worth another try. */
export interface RelayedRefusal {
  refusal: string;
}

export interface NodeRequests {
  /** Whether the node has the image, and if not, its lowest layers that the node has. */
  offer: { request: ImageOffer; input: never; output: { isPresent: boolean; base: HeldLayer[] } };
  /** Copies a shipped image from another node. */
  obtain: { request: { pin: string; platform?: string }; input: never; output: null };
  summary: { request: string; input: never; output: ImageSummary | null };
  load: { request: ImageLoad; input: { data: string } | { end: true }; output: null };
  volumes: {
    request: { method: keyof VolumeCalls; args: unknown[] };
    input: never;
    output: { result?: unknown } | RelayedRefusal;
  };
  /** Bytes in base64, and `null` for their end. */
  copier: { request: CopierRequest; input: string | null; output: string | null | RelayedRefusal };
  save: { request: string; input: never; output: string };
  logs: { request: LogRequest; input: never; output: (LogLine | LogGap)[] };
  /** Asked of a log archive: the ids of a service's tasks whose logs it has. */
  keptTasks: { request: string; input: never; output: string[] };
  keptLog: { request: LogRange & { service: string; id: string }; input: never; output: (LogLine | LogGap)[] };
  exec: { request: ExecRequest; input: ExecInput; output: ExecOutput };
  /** A container's own streams. The first output is null, and says that the engine has attached them. */
  attach: { request: AttachRequest; input: ExecInput; output: StreamOutput | null };
  /** One TCP connection. */
  connect: { request: ConnectRequest; input: ExecInput; output: ExecOutput };
  /** Which of these pinned images the engine has. */
  images: { request: string[]; input: never; output: string[] };
  inventory: { request: InventoryQuery; input: never; output: Inventory };
  checkup: { request: null; input: never; output: Checkup };
  /** Of these containers, or with null of all that run on the node. */
  usage: { request: string[] | null; input: never; output: ContainerUsage[] };
  /** Measures the node's disk now, and stores the reading. */
  disk: { request: null; input: never; output: null };
}

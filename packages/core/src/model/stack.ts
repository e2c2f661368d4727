import type { InventoryRound } from "./inventory.ts";
import type { ServiceSpec, StackSpec } from "./spec.ts";
import type { Author } from "./token.ts";

export interface Stack {
  name: string;
  /** The store's generation at the last deploy. If that has changed, the stack is on hold: see recovery/marks.ts. */
  generation: string;
  /** The newest release. */
  release: number;
  /** The newest release that succeeded. */
  lastGood?: number;
  /** The newest release when a deploy last asked for what already ran. Its failure then needs no more attention. */
  acknowledged?: number;
  /** Encrypted logins, by registry. */
  credentials: Record<string, string>;
  /** Set from a restore until the stack resumes. `held` is the stored word for on hold. */
  restored?: { state: "comparing" } | { state: "held"; reason: string };
  /** From `deploy --expires`: how long after a deploy it is removed, and when that is. */
  expiry?: { afterMs: number; at: number };
  removing?: boolean;
  /** The last stage of removal: the nodes that have yet to remove its networks. */
  clearing?: string[];
}

export const releaseStates = [
  "rolling",
  "succeeded",
  "rolling-back",
  "rolled-back",
  "paused",
  "failed",
  "superseded",
] as const;
export type ReleaseState = (typeof releaseStates)[number];

export interface Release {
  stack: string;
  number: number;
  cause: "deploy" | "update" | "rollback";
  /** The release that a rollback brings back. */
  restores?: number;
  /** The name of the token that made it. */
  token?: string;
  /** The whole stack by short name, images pinned. */
  services: Record<string, ServiceSpec>;
  /** Replica counts by short name, with any scaling done while this was the newest release. */
  replicas: Record<string, number>;
  /** The services that must be ready for it to succeed. */
  members: string[];
  /** Services to remove once it has succeeded. */
  prune: string[];
  state: ReleaseState;
  /** Why it did not succeed. */
  reason?: string;
  /** The user ended it, so no more of it is started. */
  aborted?: boolean;
  notes: string[];
  /** What it set out to change in what ran when it began. An earlier Baton did not record this. */
  changes?: ServiceChange[];
  createdAt: number;
  endedAt?: number;
}

export interface ServiceChange {
  /** The full name. */
  name: string;
  change: "added" | "changed" | "restarted" | "removed";
  /** Never an environment value or a secret. */
  details: string[];
}

/** Where a stack stood when a user decided on an action. */
export interface Expectation {
  /** The newest release. */
  release: number;
  /** By short name: the step, from 1, of each canary on trial that the action concerns. Unset accepts any. */
  steps?: Record<string, number>;
}

/** The changes that need no image looked up, and so can be previewed from the store alone. */
export type Action = Extract<ChangeRequest, { kind: "scale" | "rollback" | "promote" | "abort" }>;

export interface Preview {
  /** The action has nothing to do. The plan then shows what is under way without it. */
  unchanged: boolean;
  /** What it was worked out on. */
  expected: Required<Expectation>;
  /** The release that a rollback would bring back. */
  restores?: number;
  warnings: string[];
  plan: PlanEntry[];
}

/** With no `service`, it concerns the whole stack. */
export interface LifecycleRequest {
  kind: "stop" | "start" | "restart";
  service?: string;
  spread?: boolean;
}

export const isLifecycleRequest = (request: ChangeRequest): request is LifecycleRequest =>
  request.kind === "stop" || request.kind === "start" || request.kind === "restart";

export type ChangeRequest =
  | LifecycleRequest
  /** `expiresInSeconds` is unset to keep the stack's, and null for never. */
  | {
      kind: "deploy";
      spec: StackSpec;
      prune: boolean;
      dryRun?: boolean;
      canShip?: boolean;
      expiresInSeconds?: number | null;
    }
  /** Services go by their short names. */
  | { kind: "update"; service: string; image?: string; force?: boolean }
  | { kind: "scale"; replicas: Record<string, number> }
  | { kind: "rollback"; to?: number; expected?: Expectation }
  | { kind: "promote"; service?: string; full?: boolean; expected?: Expectation }
  | { kind: "abort"; expected?: Expectation }
  | { kind: "remove" };

/** Why a registry gave no digest. Only `missing` means that the image does not exist there. */
export interface RegistryProblem {
  kind: "missing" | "denied" | "unavailable";
  /** A clause for a user: `docker.io is limiting requests`. */
  what: string;
}

/** One node's answer about an image. `registry` is set if that node asked the registry and got no digest. */
export type ImageLookup =
  | { found: "registry"; pinned: string }
  | {
      found: "local";
      pinned: string;
      fingerprint?: string;
      note?: string;
      registry?: RegistryProblem;
      shippedFor?: string[];
    }
  | { found: "nowhere"; message: string; registry?: RegistryProblem };

/** Why a change was turned down. Nothing was changed. */
export interface Refusal {
  kind: "invalid" | "not-found" | "conflict" | "unavailable" | "forbidden";
  message: string;
  /** A code from refusals.ts, and the name that was not found. Decisions that an earlier Baton stored have none. */
  details?: { code: string; name?: string; images?: string[] };
}

export type Decision =
  | { outcome: "refused"; refusal: Refusal }
  /** `release` is the one to follow: a new one, or one that already does what was asked. */
  | {
      outcome: "accepted" | "unchanged";
      release?: number;
      warnings: string[];
      plan?: PlanEntry[];
      /** For `stop`, `start` and `restart`: the stack or service that was named, and the short names of those to follow. */
      subject?: string;
      services?: string[];
    };

/** What a change would do to one service. Entries with the same `stage` happen together, lower stages first. */
export interface PlanEntry {
  /** The full name. */
  service: string;
  action: "create" | "update" | "scale" | "run" | "keep" | "remove";
  stage: number;
  /** What differs and how it will be carried out. Never an environment value or a secret. */
  details: string[];
  /** How many containers start, and how many that run now stop and stay. Canary tasks that come and go are left out. */
  tasks?: { start: number; stop: number; keep: number };
}

/** One thing that a user asked of a stack. A stack's changes are decided in the order of `order`. */
export interface Change {
  id: string;
  stack: string;
  order: number;
  createdAt: number;
  request: ChangeRequest;
  author?: Author;
  /** By node id, then by image. A node with an empty entry has been asked and has not answered yet. */
  lookups: Record<string, Record<string, ImageLookup>>;
  /** Set once the nodes have been asked which of its networks and volumes they have. */
  inventory?: InventoryRound;
  /** Encrypted logins, by registry. The stack keeps them if the change is accepted. */
  credentials: Record<string, string>;
}

export interface DecidedChange {
  id: string;
  stack: string;
  kind: ChangeRequest["kind"];
  createdAt: number;
  decision: Decision;
  /** For `scale`: the counts asked for, by short name. */
  replicas?: Record<string, number>;
}

/** A line in a stack's history. */
export interface StackEvent {
  at: number;
  /** `output` is a line that a job printed. */
  kind: "release" | "service" | "task" | "output";
  message: string;
  service?: string;
  slot?: string;
  task?: string;
}

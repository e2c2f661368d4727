import type { InventoryRound } from "../model/inventory.ts";
import type { Service } from "../model/service.ts";
import type { Author } from "../model/token.ts";
import type { Action, Preview, Change, DecidedChange, Decision, Release, Stack, StackEvent } from "../model/stack.ts";
import { isResynced } from "../recovery/marks.ts";
import { RefusedError } from "../refusals.ts";
import { advanceVolumeSuspensions } from "../volumes/suspensions.ts";
import { advanceRelease } from "./advance.ts";
import { decide, requireStack } from "./decide.ts";
import { currentVersion } from "./draft.ts";
import { advanceExclusive } from "./exclusive.ts";
import { advanceExpiry } from "./expiry.ts";
import { advanceLifecycle } from "./lifecycle.ts";
import { awaitsAnyNode, imagesOf, nodesToAsk } from "./images.ts";
import { standingOf } from "./expectation.ts";
import { previewOf } from "./preview.ts";
import { advanceRemoval } from "./removal.ts";
import { resumeRestored } from "../recovery/restored.ts";
import { nodesToAskForSpread } from "./spread.ts";
import { type StackInput, StackPass } from "./stack-pass.ts";

export type { StackInput };

/** The new state of everything that the stack's planner writes. Unchanged documents are the same objects. */
export interface StackPlan {
  /** Unset if it does not exist, or no longer. */
  stack?: Stack;
  releases: Release[];
  services: Service[];
  events: StackEvent[];
  /** At most one change is decided in a pass. */
  decided?: DecidedChange;
  /** The next change cannot be decided until these nodes have looked up its images. */
  question?: { change: Change; nodes: string[] };
  /** Or until the nodes of this round have said which of its networks and volumes they have. */
  inventory?: { change: Change; round: InventoryRound };
  wakeAt?: number;
}

type Attempt = { decision: Decision } | Pick<StackPlan, "question" | "inventory">;

/** A node event wakes only stacks that exist, so a change that would create its stack has to poll. */
const POLL_MS = 250;

/** One pass over one stack: decides its oldest change if it can, then moves its release on. */
export function planStack(input: StackInput): StackPlan {
  const pass = new StackPass(input);
  const [change] = input.changes.toSorted((a, b) => a.order - b.order);
  resumeRestored(pass);
  // Record the outcome of a release that has just ended, before the next change can supersede it.
  advance(pass);
  // Store a finished removal before deciding anything, so that a new stack of that name inherits nothing.
  const hasJustGone = input.stack !== undefined && !pass.stack;
  const attempt = change && !hasJustGone ? tryToDecide(pass, change) : {};
  advance(pass);

  const { stack, releases, services, events, wakeAt } = pass;
  const plan = { stack, releases: [...releases.values()], services: [...services.values()], events, wakeAt };
  if (!change) return plan;
  if (!("decision" in attempt)) return { ...plan, wakeAt: pass.now + POLL_MS, ...attempt };
  const { id, createdAt, request } = change;
  const replicas = request.kind === "scale" ? request.replicas : undefined;
  return {
    ...plan,
    decided: { id, stack: input.name, kind: request.kind, createdAt, decision: attempt.decision, replicas },
  };
}

function advance(pass: StackPass): void {
  if (pass.isOnHold) return;
  if (pass.stack?.removing) advanceRemoval(pass);
  else advanceRelease(pass);
  advanceLifecycle(pass);
  advanceExclusive(pass);
  advanceVolumeSuspensions(pass);
  advanceExpiry(pass);
}

/** Decides a change on a copy of the pass, and says what that would do. */
function rehearse(pass: StackPass, change: Change): { result: Decision | InventoryRound; decided: StackPass } {
  const decided = pass.copy();
  const result = decide(decided, change);
  if (!("warnings" in result)) return { result, decided };
  return { result: { ...result, release: undefined, plan: previewOf(pass, decided, change.request) }, decided };
}

/**
 * What the planner would make of an action now, or its refusal. A rollback that depends on existing networks or volumes
 * gives the question for the nodes instead. Call it again with their `answers`, leaving out nodes that gave none.
 */
export function previewAction(
  input: StackInput,
  request: Action,
  { author, answers }: { author?: Author; answers?: InventoryRound["answers"] } = {},
): Preview | InventoryRound {
  const { name, now } = input;
  const pass = new StackPass(input);
  advance(pass);
  const inventory = answers && { query: { networks: [], volumes: [] }, askedAt: now, nodes: [], answers };
  const change = { id: "", stack: name, order: 0, createdAt: now, request, author, lookups: {}, credentials: {} };
  const { result, decided } = rehearse(pass, { ...change, inventory });
  if ("query" in result) return result;
  if (!("plan" in result) || !result.plan) throw new Error(`The planner did not decide the ${request.kind}.`);
  const isUnchanged = result.outcome === "unchanged";
  // An abort notes in the release which services stay with their data.
  const notes = decided.newest?.notes.filter((note) => !pass.newest?.notes.includes(note)) ?? [];
  return {
    unchanged: isUnchanged,
    expected: standingOf(pass, request),
    restores: request.kind === "rollback" && !isUnchanged ? decided.newest?.restores : undefined,
    warnings: [...new Set([...result.warnings, ...notes])],
    plan: result.plan,
  };
}

function tryToDecide(pass: StackPass, change: Change): Attempt {
  try {
    const prerequisite = prerequisiteOf(pass, change);
    if (prerequisite) return prerequisite;
    const isDryRun = change.request.kind === "deploy" && change.request.dryRun;
    const result = isDryRun ? rehearse(pass, change).result : decide(pass, change);
    return "outcome" in result ? { decision: result } : { inventory: { change, round: result } };
  } catch (error) {
    if (error instanceof RefusedError) return { decision: { outcome: "refused", refusal: error.refusal } };
    throw error;
  }
}

/** What must happen before the change can be decided. */
function prerequisiteOf(pass: StackPass, change: Change): Attempt | undefined {
  const { request } = change;
  const { nodes, generation } = pass.input;
  if (pass.stack?.clearing && !pass.isOnHold) return {};
  if (pass.stack?.restored?.state === "comparing") return {};
  const isUnknown = !pass.stack || pass.isOnHold;
  if (isUnknown && nodes.some((node) => node.state === "ready" && !isResynced(node, generation))) return {};

  const newNodes = nodesToAskForSpread(pass, change);
  if (newNodes.length > 0) return { question: { change, nodes: newNodes } };

  if (request.kind === "update") requireStack(pass);
  const images = imagesOf(change, request.kind === "update" ? currentVersion(pass, request.service).spec : undefined);
  if (images.length === 0) return undefined;
  if (awaitsAnyNode(change, nodes, pass.now)) return {};
  const unasked = nodesToAsk(change, images, nodes);
  return unasked.length > 0 ? { question: { change, nodes: unasked.map(({ id }) => id) } } : undefined;
}

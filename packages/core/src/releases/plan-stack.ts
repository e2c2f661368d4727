import type { InventoryRound } from "../model/inventory.ts";
import type { Service } from "../model/service.ts";
import type { Change, DecidedChange, Decision, Release, Stack, StackEvent } from "../model/stack.ts";
import { isResynced } from "../recovery/marks.ts";
import { RefusedError } from "../refusals.ts";
import { advanceRelease } from "./advance.ts";
import { decide, requireStack } from "./decide.ts";
import { currentVersion } from "./draft.ts";
import { awaitsAnyNode, imagesOf, nodesToHearFrom } from "./images.ts";
import { advanceRemoval } from "./removal.ts";
import { resumeRestored } from "../recovery/restored.ts";
import { type StackInput, StackPass } from "./stack-pass.ts";

export type { StackInput };

/** All that the stack's planner writes, as it should now be. What is unchanged keeps its identity. */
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

/** News of nodes wakes only the stacks that exist, and a change may be the first of its stack. */
const LOOK_AGAIN_MS = 250;

/** One pass over one stack: decides its oldest change if it can, then moves its release on. */
export function planStack(input: StackInput): StackPlan {
  const pass = new StackPass(input);
  const [change] = input.changes.toSorted((a, b) => a.order - b.order);
  resumeRestored(pass);
  // A release that has just ended is judged before the next change can supersede it.
  advance(pass);
  // A removal that has just ended is stored by itself, so that a new stack of that name inherits nothing.
  const hasJustGone = input.stack !== undefined && !pass.stack;
  const attempt = change && !hasJustGone ? tryToDecide(pass, change) : {};
  advance(pass);

  const { stack, releases, services, events } = pass;
  const plan = { stack, releases: [...releases.values()], services: [...services.values()], events };
  if (!change) return plan;
  if (!("decision" in attempt)) return { ...plan, wakeAt: pass.now + LOOK_AGAIN_MS, ...attempt };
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
}

function tryToDecide(pass: StackPass, change: Change): Attempt {
  try {
    const prerequisite = prerequisiteOf(pass, change);
    if (prerequisite) return prerequisite;
    const result = decide(pass, change);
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

  if (request.kind === "update") requireStack(pass);
  const images = imagesOf(change, request.kind === "update" ? currentVersion(pass, request.service).spec : undefined);
  if (images.length === 0) return undefined;
  if (awaitsAnyNode(change, nodes, pass.now)) return {};
  const unheard = nodesToHearFrom(change, images, nodes);
  return unheard.length > 0 ? { question: { change, nodes: unheard.map(({ id }) => id) } } : undefined;
}

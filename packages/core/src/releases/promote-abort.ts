import type { ChangeRequest, Decision } from "../model/stack.ts";
import { rolloutOf, type ServiceTarget } from "../model/service.ts";
import { RefusedError } from "../refusals.ts";
import { failRelease, isStillComingUp } from "./advance.ts";
import { effectsOf } from "./effects.ts";
import { goingBackWarnings } from "./going-back.ts";
import type { StackPass } from "./stack-pass.ts";

interface Trial {
  short: string;
  /** From 0. */
  step: number;
  target: ServiceTarget;
}

/** The canaries that have a step to pass: all of the stack's, or one service's. */
export function canariesOnTrial(pass: StackPass, service?: string): Trial[] {
  return [...pass.services].flatMap(([short, candidate]) => {
    const { state, canary } = rolloutOf(candidate) ?? {};
    const isNamed = service === undefined || service === short;
    return isNamed && state === "rolling" && canary && !canary.passed
      ? { short, step: canary.step, target: candidate.target }
      : [];
  });
}

/** Passes the present step of each canary under way, or with `full` all its steps. */
export function promote(pass: StackPass, { service, full }: Extract<ChangeRequest, { kind: "promote" }>): Decision {
  const canaries = canariesOnTrial(pass, service);
  if (canaries.length === 0) {
    const subject = service === undefined ? pass.name : pass.fullName(service);
    throw new RefusedError("no-canary", { name: subject, stack: pass.name });
  }
  let outcome: "accepted" | "unchanged" = "unchanged";
  for (const { short, step, target } of canaries) {
    const promotedThrough = full ? target.spec.canary!.steps.length : step;
    if (promotedThrough <= (target.promotedThrough ?? -1)) continue;
    outcome = "accepted";
    pass.amend(short, { promotedThrough });
    pass.announce(
      `${pass.fullName(short)} was promoted past ${full ? "all its canary steps" : `canary step ${step + 1}`}.`,
    );
  }
  return { outcome, release: pass.stack!.release, warnings: [] };
}

/** Ends the release under way as if it had failed, whatever its `failure_action`. */
export function abort(pass: StackPass): Decision {
  const { newest } = pass;
  if (newest?.state === "rolling-back") return { outcome: "unchanged", release: newest.number, warnings: [] };
  if (!newest || (newest.state !== "rolling" && newest.state !== "paused" && !isStillComingUp(pass, newest)))
    throw new RefusedError("nothing-to-abort", { stack: pass.name });
  const before = pass.copy();
  pass.revise(newest, { aborted: true });
  if (newest.state !== "failed") failRelease(pass, newest, "it was aborted.", "rollback");
  return { outcome: "accepted", release: newest.number, warnings: goingBackWarnings(effectsOf(before, pass)) };
}

import type { ChangeRequest, Decision } from "../model/stack.ts";
import { rolloutOf } from "../model/service.ts";
import { RefusedError } from "../refusals.ts";
import { failRelease, isStillComingUp } from "./advance.ts";
import type { StackPass } from "./stack-pass.ts";

/** Passes the present step of each canary under way, or with `full` all its steps. */
export function promote(pass: StackPass, { service, full }: Extract<ChangeRequest, { kind: "promote" }>): Decision {
  const canaries = [...pass.services].flatMap(([short, candidate]) => {
    const { state, canary } = rolloutOf(candidate) ?? {};
    const isNamed = service === undefined || service === short;
    return isNamed && state === "rolling" && canary && !canary.passed
      ? { short, step: canary.step, spec: candidate.target.spec }
      : [];
  });
  if (canaries.length === 0) {
    const subject = service === undefined ? pass.name : pass.fullName(service);
    throw new RefusedError("no-canary", { name: subject, stack: pass.name });
  }
  for (const { short, step, spec } of canaries) {
    pass.amend(short, { promotedThrough: full ? spec.canary!.steps.length : step });
    pass.announce(
      `${pass.fullName(short)} was promoted past ${full ? "all its canary steps" : `canary step ${step + 1}`}.`,
    );
  }
  return { outcome: "accepted", release: pass.stack!.release, warnings: [] };
}

/** Ends the release under way as if it had failed, whatever its `failure_action`. */
export function abort(pass: StackPass): Decision {
  const { newest } = pass;
  if (newest?.state === "rolling-back") return { outcome: "unchanged", release: newest.number, warnings: [] };
  if (!newest || (newest.state !== "rolling" && newest.state !== "paused" && !isStillComingUp(pass, newest)))
    throw new RefusedError("nothing-to-abort", { stack: pass.name });
  pass.revise(newest, { aborted: true });
  if (newest.state !== "failed") failRelease(pass, newest, "it was aborted.", "rollback");
  return { outcome: "accepted", release: newest.number, warnings: [] };
}

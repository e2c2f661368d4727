// An action names what it was decided on, and is refused if the stack has moved on since.
import type { ChangeRequest, Expectation } from "../model/stack.ts";
import { RefusedError } from "../refusals.ts";
import { canariesOnTrial } from "./promote-abort.ts";
import type { StackPass } from "./stack-pass.ts";

/** Where the stack stands. A promotion of one service is about that service's canary alone. */
export function standingOf(pass: StackPass, request: ChangeRequest): Required<Expectation> {
  const canaries = canariesOnTrial(pass, request.kind === "promote" ? request.service : undefined);
  const steps = Object.fromEntries(canaries.map(({ short, step }) => [short, step + 1]));
  return { release: pass.stack!.release, steps };
}

export function refuseIfMoved(pass: StackPass, request: ChangeRequest): void {
  const expected = "expected" in request ? request.expected : undefined;
  if (!expected) return;
  const { release, steps } = standingOf(pass, request);
  if (release !== expected.release)
    throw new RefusedError("release-moved", { stack: pass.name, release, expected: expected.release });
  if (!expected.steps) return;
  const [wanted, found] = [new Map(Object.entries(expected.steps)), new Map(Object.entries(steps))];
  const moved = [...wanted.keys(), ...found.keys()].find((short) => wanted.get(short) !== found.get(short));
  if (moved === undefined) return;
  throw new RefusedError("step-moved", {
    service: pass.fullName(moved),
    step: found.get(moved),
    expected: wanted.get(moved),
  });
}

import type { Service, Stack } from "@baton/api/client";
import type { JSX } from "preact";
import { shortName } from "../format.ts";
import { DifferenceList } from "../parts/differences.tsx";
import { Action } from "./action.tsx";

export function RollBack({ stack, to, label }: { stack: Stack; to: number; label?: string }): JSX.Element {
  return (
    <Action
      label={label ?? `Roll back to ${to}`}
      question={`Roll ${stack.name} back to release ${to}?`}
      verb="Roll back"
      tone="danger"
      submit={(client, options) => client.rollback(stack.name, { to }, options)}
    >
      <p>This makes a new release of the whole stack. Data in volumes is not taken back.</p>
      <DifferenceList
        stack={stack.name}
        release={to}
        from={stack.state === "rolled-back" ? stack.lastGoodRelease : stack.release}
      />
    </Action>
  );
}

/** Offers Abort during a release, else Roll back. The keys close an open dialog when the action changes. */
export function AbortOrRollBack({ stack }: { stack: Stack }): JSX.Element | null {
  const { name, release, state, rollbackRelease } = stack;
  if (state === "rolling" || state === "paused") {
    return (
      <Action
        key={release}
        label="Abort"
        question={`Abort release ${release} of ${name}?`}
        verb="Abort the release"
        tone="danger"
        submit={(client, options) => client.abort(name, options)}
      >
        <p>
          {stack.lastGoodRelease === undefined
            ? "It ends as failed. There is no earlier release to go back to."
            : `Every service of the stack goes back to release ${stack.lastGoodRelease}.`}
        </p>
      </Action>
    );
  }
  const isOffered = rollbackRelease && (state === "succeeded" || state === "failed" || state === "rolled-back");
  return isOffered ? <RollBack key="back" stack={stack} to={rollbackRelease} label="Roll back" /> : null;
}

export function Promote({ service }: { service: Service }): JSX.Element | null {
  const { name, stack, canary, release } = service;
  if (!canary) return null;
  const isLast = canary.step === canary.steps;
  return (
    <Action
      label="Promote"
      question={`Promote the canary of ${name}?`}
      verb="Promote"
      tone="primary"
      submit={(client, options, form) =>
        client.promote(stack, { service: shortName(service), full: form.has("full") }, options)
      }
    >
      <p>
        Release {release} has {canary.percent}% of the traffic, at step {canary.step} of {canary.steps}.{" "}
        {isLast ? "It will replace every old task." : "It will go on to the next step."}
      </p>
      {!isLast && (
        <label class="row">
          <input type="checkbox" name="full" /> Skip the remaining steps, and replace every old task
        </label>
      )}
    </Action>
  );
}

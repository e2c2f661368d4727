import type { Action as Request, Expectation, Preview, Service, Stack } from "@baton/api/client";
import type { JSX } from "preact";
import { shortName } from "../format.ts";
import { Action } from "./action.tsx";
import type { Question } from "./dialog.tsx";

/** Previews and sends a request on what the page showed. The first preview adds the canaries' steps, if it lacks them. */
function decidedOn(
  stack: string,
  shown: Expectation,
  requestOf: (form: FormData) => Exclude<Request, { kind: "scale" }>,
): Pick<Question, "preview" | "needsPreview" | "submit"> {
  const guarded = (form: FormData, first?: Preview): Request => ({
    ...requestOf(form),
    expected: first?.expected ?? shown,
  });
  return {
    needsPreview: true,
    preview: (client, form, first) => client.preview(stack, guarded(form, first)),
    submit: (client, options, form, first) => client.act(stack, guarded(form, first), options),
  };
}

export function RollBack({ stack, to, label }: { stack: Stack; to: number; label?: string }): JSX.Element {
  return (
    <Action
      label={label ?? `Roll back to ${to}`}
      question={`Roll ${stack.name} back to release ${to}?`}
      verb="Roll back"
      tone="danger"
      {...decidedOn(stack.name, { release: stack.release }, () => ({ kind: "rollback", to }))}
    >
      <p>This makes a new release of the whole stack. Data in volumes is not taken back.</p>
    </Action>
  );
}

/** Offers Abort during a release, else Roll back. */
export function AbortOrRollBack({ stack }: { stack: Stack }): JSX.Element | null {
  const { name, release, state, rollbackRelease } = stack;
  if (state === "rolling" || state === "paused") {
    return (
      <Action
        label="Abort"
        question={`Abort release ${release} of ${name}?`}
        verb="Abort the release"
        tone="danger"
        {...decidedOn(name, { release }, () => ({ kind: "abort" }))}
      >
        {stack.lastGoodRelease === undefined && <p>It ends as failed. There is no earlier release to go back to.</p>}
      </Action>
    );
  }
  const isOffered = rollbackRelease && (state === "succeeded" || state === "failed" || state === "rolled-back");
  return isOffered ? <RollBack stack={stack} to={rollbackRelease} label="Roll back" /> : null;
}

export function Promote({ service }: { service: Service }): JSX.Element | null {
  const { name, stack, canary, release } = service;
  if (!canary) return null;
  const short = shortName(service);
  const shown = { release, steps: { [short]: canary.step } };
  return (
    <Action
      label="Promote"
      question={`Promote the canary of ${name}?`}
      verb="Promote"
      tone="primary"
      {...decidedOn(stack, shown, (form) => ({ kind: "promote", service: short, full: form.has("full") }))}
    >
      <p>
        Release {release} has {canary.percent}% of the traffic, at step {canary.step} of {canary.steps}.
      </p>
      {canary.step < canary.steps && (
        <label class="row">
          <input type="checkbox" name="full" /> Skip the remaining steps, and replace every old task
        </label>
      )}
    </Action>
  );
}

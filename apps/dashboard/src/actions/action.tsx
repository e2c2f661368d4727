import type { Change, Client, SubmitOptions } from "@baton/api/client";
import { NoAnswerError } from "@baton/api/client";
import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useSession } from "../data/session.ts";
import { toFailure } from "../data/failure.ts";

const DECISION_WAIT_SECONDS = 10;

export interface ActionProps {
  label: string;
  question: string;
  /** The label of the confirm button. */
  verb: string;
  tone?: "primary" | "danger";
  submit: (client: Client, options: SubmitOptions, form: FormData) => Promise<Change>;
  children: ComponentChildren;
}

/** A message that keeps the dialog open. `isFinal` means the change was made, so it cannot be sent again. */
interface Outcome {
  text: string;
  isFinal: boolean;
}

function outcomeOf({ state, message, warnings }: Change): Outcome | undefined {
  if (state === "pending") return { text: `It is stored, and not decided yet. ${message}`, isFinal: true };
  return warnings.length > 0 ? { text: warnings.join(" "), isFinal: true } : undefined;
}

function errorOf(error: unknown): Outcome {
  const { title, detail } = toFailure(error);
  const advice = "The change may still have arrived, so look before you try again.";
  return { text: error instanceof NoAnswerError ? `${title} ${advice}` : detail, isFinal: false };
}

function Dialog({
  question,
  verb,
  tone,
  submit,
  children,
  onClose,
}: ActionProps & { onClose: () => void }): JSX.Element {
  const { client } = useSession();
  const dialog = useRef<HTMLDialogElement>(null);
  const title = useId();
  const [isBusy, setBusy] = useState(false);
  const [outcome, setOutcome] = useState<Outcome>();
  useLayoutEffect(() => dialog.current?.showModal(), []);

  const send = async (form: HTMLFormElement): Promise<void> => {
    if (isBusy || outcome?.isFinal) return;
    setBusy(true);
    const next = await submit(client, { wait: DECISION_WAIT_SECONDS }, new FormData(form)).then(outcomeOf, errorOf);
    setBusy(false);
    setOutcome(next);
    if (!next) dialog.current?.close();
  };
  return (
    <dialog ref={dialog} aria-labelledby={title} onClose={onClose}>
      <form
        class="column"
        onSubmit={(event) => {
          event.preventDefault();
          void send(event.currentTarget);
        }}
      >
        <h2 id={title}>{question}</h2>
        {children}
        {outcome && (
          <p class={`notice ${outcome.isFinal ? "warn" : "bad"}`} role="alert">
            {outcome.text}
          </p>
        )}
        <div class="row end">
          <button type="button" onClick={() => dialog.current?.close()}>
            {outcome?.isFinal ? "Close" : "Cancel"}
          </button>
          {!outcome?.isFinal && (
            <button class={tone ?? "primary"} aria-disabled={isBusy}>
              {isBusy ? "Sending…" : verb}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}

/** A button with a confirmation dialog. The dialog's props are frozen when it opens, so polling cannot alter them. */
export function Action(props: ActionProps): JSX.Element {
  const [asked, setAsked] = useState<ActionProps>();
  return (
    <>
      <button class={props.tone === "danger" ? "risky" : props.tone} onClick={() => setAsked(props)}>
        {props.label}
      </button>
      {asked && <Dialog {...asked} onClose={() => setAsked(undefined)} />}
    </>
  );
}

import type { Change, Client, SubmitOptions } from "@baton/api/client";
import { NoAnswerError } from "@baton/api/client";
import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useSession } from "../data/session.ts";
import { troubleOf } from "../data/trouble.ts";

const DECISION_WAIT_SECONDS = 10;

export interface ActionProps {
  label: string;
  question: string;
  /** The words on the button that does it. */
  verb: string;
  tone?: "primary" | "danger";
  submit: (client: Client, options: SubmitOptions, form: FormData) => Promise<Change>;
  children: ComponentChildren;
}

/** What the user must read before the dialog goes. `isFinal`: the change was made, so it is not offered again. */
interface Outcome {
  text: string;
  isFinal: boolean;
}

function outcomeOf({ state, message, warnings }: Change): Outcome | undefined {
  if (state === "pending") return { text: `It is stored, and not decided yet. ${message}`, isFinal: true };
  return warnings.length > 0 ? { text: warnings.join(" "), isFinal: true } : undefined;
}

function failureOf(error: unknown): Outcome {
  const { title, detail } = troubleOf(error);
  const doubt = "The change may still have arrived, so look before you try again.";
  return { text: error instanceof NoAnswerError ? `${title} ${doubt}` : detail, isFinal: false };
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
    const next = await submit(client, { wait: DECISION_WAIT_SECONDS }, new FormData(form)).then(outcomeOf, failureOf);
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

/** A button that asks before it changes anything. What it asks is fixed when it opens, while the page moves on. */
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

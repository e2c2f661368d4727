import type { Change, Client, Preview, SubmitOptions } from "@baton/api/client";
import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { usePoll } from "../data/use-poll.ts";
import { Plan } from "../parts/differences.tsx";
import { Loaded } from "../parts/loaded.tsx";
import type { Report } from "./sent.ts";

const PREVIEW_EVERY_MS = 2000;

export interface Question {
  label: string;
  question: string;
  /** The label of the confirm button. */
  verb: string;
  tone?: "primary" | "danger";
  /** What the action would do, with the form as it is. `first` is the first preview that the dialog showed. */
  preview?: (client: Client, form: FormData, first?: Preview) => Promise<Preview>;
  /** It cannot be confirmed until a preview is shown. */
  needsPreview?: boolean;
  submit: (client: Client, options: SubmitOptions, form: FormData, first?: Preview) => Promise<Change>;
  children?: ComponentChildren;
}

interface Props {
  asked: Question;
  /** Of the last time that it was confirmed. */
  report?: Report;
  onConfirm: (form: FormData, first?: Preview) => void;
  onClose: () => void;
}

export function Dialog({ asked, report, onConfirm, onClose }: Props): JSX.Element {
  const { question, verb, tone, preview, needsPreview, children } = asked;
  const dialog = useRef<HTMLDialogElement>(null);
  const form = useRef<HTMLFormElement>(null);
  const first = useRef<Preview | undefined>(undefined);
  const title = useId();
  const [edits, setEdits] = useState(0);
  useLayoutEffect(() => {
    const element = dialog.current!;
    element.showModal();
    // Closing it, and not only removing it, gives the focus back to its button.
    return () => element.close();
  }, []);

  const isSent = report?.state === "sending";
  const loadable = usePoll(`${edits}`, preview ? PREVIEW_EVERY_MS : Infinity, async (client) => {
    const answer = await preview?.(client, new FormData(form.current!), first.current);
    first.current ??= answer;
    return answer;
  });
  const mayConfirm = !isSent && (!needsPreview || loadable.value !== undefined);
  const problem = report?.state === "refused" || report?.state === "unknown" ? report.text : undefined;
  return (
    <dialog ref={dialog} aria-labelledby={title} onClose={onClose}>
      <form
        ref={form}
        class="column"
        onInput={() => setEdits((count) => count + 1)}
        onSubmit={(event) => {
          event.preventDefault();
          if (mayConfirm) onConfirm(new FormData(event.currentTarget), first.current);
        }}
      >
        <h2 id={title}>{question}</h2>
        {children}
        {preview && !isSent && !(problem && loadable.failure) && (
          <Loaded loadable={loadable}>{(value) => value && <Plan preview={value} />}</Loaded>
        )}
        {isSent && <p class="notice warn">{report.text}</p>}
        {problem && (
          <p class="notice bad" role="alert">
            {problem}
          </p>
        )}
        <div class="row end">
          <button type="button" onClick={() => dialog.current?.close()}>
            {report ? "Close" : "Cancel"}
          </button>
          <button class={tone ?? "primary"} aria-disabled={!mayConfirm}>
            {isSent ? "Sending…" : verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

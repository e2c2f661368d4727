import type { Preview } from "@baton/api/client";
import { type ComponentChildren, createContext, type JSX } from "preact";
import { useContext, useRef, useState } from "preact/hooks";
import { useSession } from "../data/session.ts";
import { Dialog, type Question } from "./dialog.tsx";
import { type Report, send, sending } from "./sent.ts";

const AskContext = createContext<(question: Question) => void>(() => {});

const tones: Record<Report["state"], string> = {
  sending: "warn",
  pending: "warn",
  unknown: "warn",
  running: "busy",
  succeeded: "good",
  refused: "bad",
  failed: "bad",
};

/**
 * Holds the open dialog, and a notice for each action that was sent. They are kept above the pages, so that neither goes
 * away with the button that opened it.
 */
export function Actions({ children }: { children: ComponentChildren }): JSX.Element {
  const { client } = useSession();
  const [asked, setAsked] = useState<Question>();
  const [reports, setReports] = useState(new Map<Question, Report>());
  const dismissed = useRef(new WeakSet<Question>()).current;
  const keep = (isKept: (question: Question, report: Report) => boolean): void =>
    setReports((last) => new Map([...last].filter(([question, report]) => isKept(question, report))));

  const confirm = async (question: Question, form: FormData, first?: Preview): Promise<void> => {
    const show = (report: Report): void => setReports((last) => new Map(last).set(question, report));
    keep((_, { state }) => state !== "succeeded" && state !== "refused");
    show(sending);
    for await (const report of send(client, (options) => question.submit(client, options, form, first))) {
      if (dismissed.has(question)) return;
      show(report);
      if (report.state !== "refused" && report.state !== "unknown")
        setAsked((open) => (open === question ? undefined : open));
    }
  };
  const dismiss = (question: Question): void => {
    dismissed.add(question);
    keep((other) => other !== question);
  };

  const notices = [...reports].filter(([question]) => question !== asked);
  return (
    <AskContext.Provider value={(question) => setAsked({ ...question })}>
      <section class="sent" aria-label="Sent actions" aria-live="polite">
        {notices.map(([question, { state, text, warnings = [] }]) => (
          <div key={question} class={`notice row ${tones[state]}`}>
            <p class="grow">
              <strong>{question.verb}:</strong> {[text, ...warnings].join(" ")}
            </p>
            {state !== "sending" && state !== "pending" && (
              <button class="quiet" onClick={() => dismiss(question)}>
                Dismiss
              </button>
            )}
          </div>
        ))}
      </section>
      {children}
      {asked && (
        <Dialog
          key={asked}
          asked={asked}
          report={reports.get(asked)}
          onConfirm={(form, first) => void confirm(asked, form, first)}
          onClose={() => setAsked((open) => (open === asked ? undefined : open))}
        />
      )}
    </AskContext.Provider>
  );
}

/** A button with a confirmation dialog. The dialog's props are frozen when it opens, so polling cannot alter them. */
export function Action(props: Question): JSX.Element {
  const ask = useContext(AskContext);
  return (
    <button class={props.tone === "danger" ? "risky" : props.tone} onClick={() => ask(props)}>
      {props.label}
    </button>
  );
}

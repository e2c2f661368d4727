import type { Change, Client, SubmitOptions } from "@baton/api/client";
import { toFailure } from "../data/failure.ts";

const DECISION_WAIT_SECONDS = 2;
const FOLLOW_EVERY_MS = 1000;

/** Where an action stands once it has been sent. `unknown` means that no answer came, so it may have arrived. */
export interface Report {
  state: "sending" | "unknown" | Change["state"];
  text: string;
  warnings?: string[];
}

export const sending: Report = { state: "sending", text: "Sent, and waiting for an answer. It cannot be cancelled." };

function reportOf({ state, message, unchanged, warnings }: Change): Report {
  if (state === "pending") return { state, text: `Stored, and not decided yet. It cannot be cancelled. ${message}` };
  if (state === "refused") return { state, text: message };
  const start = unchanged ? "Nothing had to change." : { running: "Begun.", succeeded: "Done.", failed: "" }[state];
  return { state, text: `${start} ${message}`.trim(), warnings };
}

function reportOfError(error: unknown): Report {
  const { kind, title, detail } = toFailure(error);
  if (kind !== "outage") return { state: "refused", text: detail };
  return { state: "unknown", text: `${title} The change may still have arrived, so look before you try again.` };
}

/** Sends a change, and reports on it until it has ended or the caller stops listening. */
export async function* send(
  client: Client,
  submit: (options: SubmitOptions) => Promise<Change>,
): AsyncGenerator<Report> {
  let change: Change;
  try {
    change = await submit({ wait: DECISION_WAIT_SECONDS });
  } catch (error) {
    return yield reportOfError(error);
  }
  for (;;) {
    yield reportOf(change);
    if (change.state !== "pending" && change.state !== "running") return;
    await new Promise((resolve) => setTimeout(resolve, FOLLOW_EVERY_MS));
    try {
      if (!document.hidden) change = await client.change(change);
    } catch (error) {
      const { kind, detail } = toFailure(error);
      if (kind !== "outage") return yield { state: "unknown", text: `It was sent, but cannot be followed. ${detail}` };
    }
  }
}

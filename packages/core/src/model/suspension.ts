/** Requests and calls are held meanwhile, except after `stop`, when no task is expected. */
export type SuspensionCause =
  | { kind: "stop" }
  /** `service` is the full name of the one-shot. */
  | { kind: "exclusive"; service: string }
  /** `operation` is a noun for users, such as `backup`. */
  | { kind: "volume"; volume: string; operation: string; id?: string };

interface Suspendable {
  suspensions?: { cause: SuspensionCause; active?: boolean }[];
}

/** `baton stop` was given for it. Its tasks may still be on their way out. */
export const isStopped = ({ suspensions = [] }: Suspendable): boolean =>
  suspensions.some(({ cause }) => cause.kind === "stop");

export const activeCauses = ({ suspensions = [] }: Suspendable): SuspensionCause[] =>
  suspensions.flatMap(({ cause, active }) => (active ? cause : []));

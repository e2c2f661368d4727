import type { Reason } from "../reasons.ts";
import type { Service, ServiceTarget } from "./service.ts";

/** Requests and calls are held meanwhile, except after `stop`, when no task is expected. */
export type SuspensionCause =
  | { kind: "stop" }
  /** `service` is the full name of the one-shot. */
  | { kind: "exclusive"; service: string }
  /** `operation` is a noun for users, such as `backup`. */
  | { kind: "volume"; volume: string; operation: string };

/** The stack's planner tells a service to have no running task. Its slots, pins and count stay. */
export interface Suspension {
  cause: SuspensionCause;
  /** Until this is set the service only prepares, and its tasks go on serving. */
  active?: boolean;
  /** The target that it will get afterwards, whose containers it creates ahead. */
  upcoming?: Omit<ServiceTarget, "serial">;
}

/** What a service that has a suspension has observed. */
export interface SuspensionStatus {
  /** A suspension is active, and every task has exited, except those that `obstacle` is about. */
  stopped: boolean;
  /** A task that may be running and that Baton cannot stop: a job, or one on a lost node. */
  obstacle?: Reason;
  /** The upcoming revision, once all of its containers that can be created ahead exist. */
  prepared?: string;
  /** Why one of those could not be created. */
  failure?: string;
}

type Suspendable = Pick<Service, "suspensions">;

/** `baton stop` was given for it. Its tasks may still be on their way out. */
export const isStopped = ({ suspensions = [] }: Suspendable): boolean =>
  suspensions.some(({ cause }) => cause.kind === "stop");

export const activeCauses = ({ suspensions = [] }: Suspendable): SuspensionCause[] =>
  suspensions.flatMap(({ cause, active }) => (active ? cause : []));

export const upcomingOf = ({ suspensions = [] }: Suspendable): Suspension["upcoming"] =>
  suspensions.find(({ upcoming }) => upcoming)?.upcoming;

import type { Health, Node, Release } from "@baton/api/client";
import type { JSX } from "preact";

type Tone = "good" | "busy" | "warn" | "bad" | "idle";
type State = Release["state"] | Node["state"] | "removing" | "drain";

const stateTones: Record<State, Tone> = {
  ready: "good",
  succeeded: "good",
  rolling: "busy",
  "rolling-back": "warn",
  "rolled-back": "warn",
  paused: "warn",
  unreachable: "warn",
  drain: "warn",
  failed: "bad",
  lost: "bad",
  removing: "idle",
  superseded: "idle",
};

const healthTones: Record<Health["level"], Tone> = {
  ok: "good",
  idle: "idle",
  busy: "busy",
  warning: "warn",
  unknown: "warn",
  problem: "bad",
};

const wordsFor = (label: string): string => label.replaceAll("-", " ");

/** For a release or a node. Stacks and services show their health. */
export const Badge = ({ state }: { state: State }): JSX.Element => (
  <span class={`badge ${stateTones[state]}`}>{wordsFor(state)}</span>
);

export const HealthBadge = ({ health: { level, label, reason } }: { health: Health }): JSX.Element => (
  <span class={`badge ${healthTones[level]}`} title={reason}>
    {wordsFor(label)}
  </span>
);

export const HealthDot = ({ health: { level, label } }: { health: Health }): JSX.Element => (
  <span class={`dot ${healthTones[level]}`} role="img" aria-label={wordsFor(label)} title={wordsFor(label)} />
);

/** What is wrong and the way out, where there is something to say. */
export const HealthNotice = ({ health: { level, reason } }: { health: Health }): JSX.Element | null =>
  reason ? <p class={`notice health ${healthTones[level]}`}>{reason}</p> : null;

import type { Node, Service, Stack } from "@baton/api/client";
import type { JSX } from "preact";

type State = Service["state"] | Stack["state"] | Node["state"] | "drain";

const tones: Record<State, "good" | "busy" | "warn" | "bad" | "idle"> = {
  ready: "good",
  succeeded: "good",
  completed: "good",
  updating: "busy",
  scaling: "busy",
  rolling: "busy",
  waiting: "busy",
  running: "busy",
  restoring: "busy",
  "rolling-back": "warn",
  "rolled-back": "warn",
  degraded: "warn",
  paused: "warn",
  "on-hold": "warn",
  unreachable: "warn",
  drain: "warn",
  failed: "bad",
  lost: "bad",
  asleep: "idle",
  removing: "idle",
  superseded: "idle",
};

const wordFor = (state: State): string => state.replace("-", " ");

export const Badge = ({ state }: { state: State }): JSX.Element => (
  <span class={`badge ${tones[state]}`}>{wordFor(state)}</span>
);

export const Dot = ({ state }: { state: State }): JSX.Element => (
  <span class={`dot ${tones[state]}`} role="img" aria-label={wordFor(state)} title={wordFor(state)} />
);

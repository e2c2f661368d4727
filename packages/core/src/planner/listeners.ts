import { listenersNeeded } from "../model/ingress.ts";
import type { LiveEdge } from "../model/routes.ts";
import type { Pass } from "./pass.ts";

/** A port that another service of the release is giving up may take a moment to come free. */
const BIND_PATIENCE_MS = 1500;

export type Listeners = { state: "open" } | { state: "no-edge" | "opening" | "failed"; reason: string };

/** Every host with an edge must have the port open, but for a port bound to one address, which one host has. */
function edgesLacking(key: string, edges: LiveEdge[]): LiveEdge[] {
  const serving = new Set(edges.filter(({ listeners }) => listeners[key] === true).map(({ host }) => host));
  return key.includes(":") && serving.size > 0 ? [] : edges.filter(({ host }) => !serving.has(host));
}

export function listenersOf({ spec, target, input: { edges } }: Pass): Listeners {
  const needed = target.removing || target.handedOver ? [] : listenersNeeded(spec.ingress);
  if (needed.length > 0 && edges.length === 0) {
    return { state: "no-edge", reason: "no edge is running to open its ports. Start one with: baton serve edge" };
  }
  let listeners: Listeners = { state: "open" };
  for (const key of needed) {
    const lacking = edgesLacking(key, edges);
    const silent = lacking.find((edge) => edge.listeners[key] === undefined);
    if (silent) listeners = { state: "opening", reason: `waits for the edge ${silent.id} to open port ${key}` };
    else if (lacking[0]) {
      return {
        state: "failed",
        reason: `the edge ${lacking[0].id} cannot open port ${key}: ${lacking[0].listeners[key]}`,
      };
    }
  }
  return listeners;
}

export function failIfUnbound(pass: Pass, listeners: Listeners): void {
  const { rollout, now } = pass;
  if (listeners.state !== "open") pass.reasons.push(listeners.reason);
  if (listeners.state !== "failed" || rollout.state !== "rolling" || pass.target.kind === "scale") {
    rollout.unboundSince = undefined;
    return;
  }
  rollout.unboundSince ??= now;
  if (now >= rollout.unboundSince + BIND_PATIENCE_MS) pass.fail(listeners.reason);
  else pass.wakeBy(rollout.unboundSince + BIND_PATIENCE_MS);
}

import { listenersNeeded } from "../model/ingress-keys.ts";
import type { LiveEdge } from "../model/routes.ts";
import { describeReason, type Reason } from "../reasons.ts";
import type { Pass, PassView } from "./pass.ts";

/** A port that another service of the release is giving up may take a moment to come free. */
const BIND_TIMEOUT_MS = 1500;

export type Listeners = { state: "open" } | { state: "no-edge" | "opening" | "failed"; reason: Reason };

/** A port must be open on every host that has an edge. One that is bound to a single address needs only one host. */
function edgesLacking(key: string, edges: LiveEdge[]): LiveEdge[] {
  const serving = new Set(edges.filter(({ listeners }) => listeners[key] === true).map(({ host }) => host));
  return key.includes(":") && serving.size > 0 ? [] : edges.filter(({ host }) => !serving.has(host));
}

export function listenersOf({ spec, target, input: { edges } }: PassView): Listeners {
  const needed = target.removing || target.handedOver ? [] : listenersNeeded(spec.ingress);
  if (needed.length > 0 && edges.length === 0) {
    return { state: "no-edge", reason: { code: "no-edge" } };
  }
  let listeners: Listeners = { state: "open" };
  for (const key of needed) {
    const lacking = edgesLacking(key, edges);
    const silent = lacking.find((edge) => edge.listeners[key] === undefined);
    if (silent) listeners = { state: "opening", reason: { code: "port-opening", edge: silent.id, port: key } };
    else if (lacking[0]) {
      const error = String(lacking[0].listeners[key]);
      return { state: "failed", reason: { code: "port-failed", edge: lacking[0].id, port: key, error } };
    }
  }
  return listeners;
}

export function failIfUnbound(pass: Pass, listeners: Listeners): void {
  const { rollout, now } = pass;
  if (listeners.state !== "open") pass.explain(listeners.reason);
  if (listeners.state !== "failed" || rollout.state !== "rolling" || pass.target.kind === "scale") {
    rollout.unboundSince = undefined;
    return;
  }
  rollout.unboundSince ??= now;
  if (now >= rollout.unboundSince + BIND_TIMEOUT_MS) pass.fail(describeReason(listeners.reason));
  else pass.wakeBy(rollout.unboundSince + BIND_TIMEOUT_MS);
}

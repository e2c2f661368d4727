import type { Node } from "../../model/node.ts";
import type { Load } from "../../model/routes.ts";
import type { Scaling } from "../../model/service.ts";
import { type Autoscale, hasIngress } from "../../model/spec.ts";
import { hasPassedMonitor, isReady } from "../../model/task.ts";
import { autoscale, type Demand } from "../../scaling/autoscaler.ts";
import { cpuLoad } from "../../scaling/cpu.ts";
import { sumLoads } from "../../scaling/load-meter.ts";
import type { Pass, PassView } from "../pass.ts";

/** Edges report once a second. A sleeping service needs no timer: a held request wakes its planner. */
const POLL_MS = 1000;

/** The load on all edges, or nothing unless every one of them has reported it. */
function edgeLoad({ input: { edges, service } }: PassView): Load | undefined {
  const loads = edges.flatMap(({ load }) => load?.[service.name] ?? []);
  return loads.length > 0 && loads.length === edges.length ? sumLoads(loads) : undefined;
}

function demandOf(pass: PassView, { concurrency, cpu, windowMs }: Autoscale): Demand | undefined {
  const load = edgeLoad(pass);
  const samples = pass.tasks.filter((task) => pass.isServing(task)).map((task) => task.cpu ?? []);
  const measures = [
    ...(hasIngress(pass.spec) || (pass.target.hasVip && load) ? [{ load, perReplica: concurrency }] : []),
    ...(cpu ? [{ load: cpuLoad(samples, windowMs, pass.now), perReplica: cpu }] : []),
  ];
  const known = measures.flatMap(({ load, perReplica }) => (load ? { ...load, perReplica } : []));
  if (known.length === 0) return undefined;
  return {
    mean: Math.max(...known.map(({ mean, perReplica }) => mean / perReplica)),
    burst: Math.max(...known.map(({ burst, perReplica }) => burst / perReplica)),
    // While a measure is missing, the window starts anew, so the service can scale up but not down.
    since: known.length < measures.length ? pass.now : Math.max(...known.map(({ since }) => since)),
  };
}

/** With no port or route, only a call can wake it, and only one that passes an edge. */
function canBeWoken({ spec, tasks, input: { nodes, edges, claims } }: PassView): boolean {
  if (hasIngress(spec)) return true;
  const isOverlaid = spec.template.networking !== "bridge";
  const mayCall = ({ id }: Node): boolean =>
    tasks.some(({ node }) => node === id) || (isOverlaid && claims.some((claim) => claim.nodes[id]));
  const hasEdge = (node: Node): boolean => edges.some(({ host }) => host === node.host);
  return tasks.every(({ vipBridges }) => vipBridges) && nodes.filter(mayCall).every(hasEdge);
}

function shouldSleep(pass: PassView, before: Scaling, { min, idleMs }: Autoscale): boolean {
  const { edges, service } = pass.input;
  // Guarantee 9: a new version must be seen ready once, even if no request comes.
  const isNewVersion = pass.rollout.state === "rolling" && before.proven !== pass.target.revision;
  const isWanted = edges.some(
    ({ held, load }) => held[service.name] || (load?.[service.name] && load[service.name]!.idleSince === undefined),
  );
  if (min > 0 || isNewVersion || isWanted) return false;
  return before.asleep === true || (canBeWoken(pass) && pass.now >= (edgeLoad(pass)?.idleSince ?? Infinity) + idleMs);
}

/** Decides how many slots an autoscaled service has, and whether it sleeps. Both are outside the budget. */
export function scaleToLoad(pass: Pass): void {
  const settings = pass.spec.autoscale;
  if (!settings || pass.target.removing || pass.target.handedOver) return;
  const before: Scaling = pass.input.service.scaling ?? { replicas: pass.target.replicas };
  // Held requests are no measure of the load.
  if (pass.suspension) return void (pass.scaling = { ...before });
  const asleep = shouldSleep(pass, before, settings);
  const decision = asleep ? { replicas: 1 } : autoscale(settings, before, demandOf(pass, settings), pass.now);
  const isUp = pass.tasks.some(isReady);
  pass.scaling = {
    ...decision,
    asleep: asleep || undefined,
    waking: (!asleep && !isUp && (before.asleep || before.waking)) || undefined,
    wakeFailure: isUp ? undefined : before.wakeFailure,
    proven: before.proven,
  };

  if (asleep !== Boolean(before.asleep)) pass.announce(asleep ? "is idle, and goes to sleep" : "wakes up");
  else if (decision.replicas !== before.replicas)
    pass.announce(`autoscales from ${before.replicas} to ${decision.replicas}`);
  if (!asleep) pass.wakeBy(pass.now + POLL_MS);
}

/** With `sleep: stop`, the one slot keeps a container that is made but not started. */
export function stopSleepers(pass: Pass): void {
  if (!pass.sleepsStopped) return;
  for (const task of pass.tasks) if (task.desired === "running") pass.stop(task, "asleep");
}

/** With `sleep: pause`, the slot's task is paused once it has passed `monitor` and nothing is replacing it. */
export function pauseSleepers(pass: Pass): void {
  const wanted = pass.tasks.filter(({ desired }) => desired === "running");
  for (const task of wanted) {
    const mayPause =
      pass.scaling?.asleep && task.template.pausable && hasPassedMonitor(task) && isReady(task) && wanted.length === 1;
    task.asleep = mayPause ? true : undefined;
    // A request that arrived just before is not held, so no edge reports it and the planner has to poll.
    if (mayPause && !task.frozen) pass.wakeBy(pass.now + POLL_MS);
  }
}

/** After a failed wake the edges refuse what they hold, until the next try begins. */
export function hasFailedToWake(pass: PassView): boolean {
  if (!pass.scaling?.wakeFailure) return false;
  const retryAt = Math.max(
    0,
    ...pass.tasks.map(({ desired, notBefore }) => (desired === "stopped" ? 0 : (notBefore ?? 0))),
  );
  return retryAt > pass.now;
}

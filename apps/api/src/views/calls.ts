import type * as model from "@baton/core";
import { callsKey, isStopped, linkKey, listenersNeeded, type TrafficCounts } from "@baton/core";
import { services, type Store, TRAFFIC_STEP_MS, vips } from "@baton/store";
import type { CallLink, ServiceCalls, StackCalls } from "../schemas/insights.ts";
import { byName } from "./basics.ts";
import { figuresOf, lastStepEnd, sumOf } from "./traffic.ts";

export const DEFAULT_CALL_MINUTES = 5;

export type MaySee = (stack: string) => boolean;

interface Window {
  from: number;
  to: number;
}

const countsIn = async (store: Store, key: string, { from, to }: Window): Promise<TrafficCounts> =>
  sumOf([...(await store.traffic.series(key, from, to)).values()]);

function ratedOf(counts: TrafficCounts, { from, to }: Window): Omit<CallLink, "caller" | "callee"> {
  const figures = figuresOf(counts);
  return { ...figures, perSecond: Number(((figures.requests * 1000) / (to - from)).toPrecision(4)) };
}

async function outsideCounts(store: Store, service: string, window: Window): Promise<TrafficCounts> {
  // An edge may add a step between the two readings. In this order, that cannot make a difference negative.
  const calls = await countsIn(store, callsKey(service), window);
  const all = await countsIn(store, service, window);
  return {
    statuses: all.statuses.map((count, index) => count - calls.statuses[index]!),
    errors: all.errors - calls.errors,
    latency: all.latency.map((count, index) => count - calls.latency[index]!),
    latencySumMs: all.latencySumMs - calls.latencySumMs,
  };
}

/** The links that begin or end at one of `own`. `shownNames` has every service that exists. */
async function linksOf(
  store: Store,
  own: Set<string>,
  shownNames: Map<string, string | undefined>,
  window: Window,
): Promise<CallLink[]> {
  const [counted, edges] = await Promise.all([store.traffic.pairs(window.from), store.presence.edges()]);
  const connected = edges.flatMap(({ callers = {} }) =>
    Object.entries(callers).flatMap(([callee, names]) => names.map((caller) => ({ caller, callee }))),
  );
  const groups = new Map<string, Partial<model.ServicePair> & { keys: Set<string> }>();
  for (const pair of [...counted, ...connected]) {
    const ends = [pair.caller, pair.callee];
    if (!ends.some((name) => own.has(name)) || !ends.every((name) => shownNames.has(name))) continue;
    const [caller, callee] = ends.map((name) => shownNames.get(name));
    const shown = linkKey(caller ?? "", callee ?? "");
    if (!groups.has(shown)) groups.set(shown, { caller, callee, keys: new Set() });
    groups.get(shown)!.keys.add(linkKey(pair.caller, pair.callee));
  }
  return Promise.all(
    [...groups.keys()].toSorted().map(async (shown) => {
      const { keys, ...ends } = groups.get(shown)!;
      const counts = await Promise.all([...keys].map((key) => countsIn(store, key, window)));
      return { ...ends, ...ratedOf(sumOf(counts), window) };
    }),
  );
}

async function viewCalls(
  store: Store,
  isOwn: (service: model.Service) => boolean,
  minutes: number,
  maySee: MaySee,
): Promise<Omit<StackCalls, "stack">> {
  const to = lastStepEnd(store.now(), TRAFFIC_STEP_MS);
  const window = { from: to - minutes * 60_000, to };
  const [all, onNodes] = await Promise.all([store.documents.list(services), store.documents.list(vips)]);
  const own = all.filter(isOwn).toSorted(byName);
  const shownNames = new Map(all.map(({ name, stack }) => [name, maySee(stack) ? name : undefined]));
  const views = own.map(async ({ name, target }) => {
    const served = onNodes.flatMap((node) => node.services[name] ?? []).filter(({ problem }) => !problem);
    const isPublished = listenersNeeded(target.spec.ingress).length > 0;
    return {
      name,
      vip: served.length > 0,
      measured: served.some(({ edgePorts }) => edgePorts.length > 0),
      outside: isPublished ? ratedOf(await outsideCounts(store, name, window), window) : undefined,
    };
  });
  const [links, ...viewed] = await Promise.all([
    linksOf(store, new Set(own.map(({ name }) => name)), shownNames, window),
    ...views,
  ]);
  return { seconds: minutes * 60, services: viewed, links };
}

export async function viewStackCalls(
  store: Store,
  stack: string,
  minutes: number,
  maySee: MaySee,
): Promise<StackCalls> {
  return { stack, ...(await viewCalls(store, (service) => service.stack === stack, minutes, maySee)) };
}

export async function viewServiceCalls(store: Store, name: string, maySee: MaySee): Promise<ServiceCalls | undefined> {
  const stored = await store.documents.get(services, name);
  if (!stored || isStopped(stored) || !(stored.target.hasPeers || stored.target.hasVip)) return undefined;
  const calls = await viewCalls(store, (service) => service.name === name, DEFAULT_CALL_MINUTES, maySee);
  const [own] = calls.services;
  // A VIP is set up only where a task can call it, so a service with no task may lack one and still not be called directly.
  if (!own?.vip && stored.target.hasVip && stored.status?.wanted === 0) return undefined;
  return (
    own && { vip: own.vip, measured: own.measured, outside: own.outside, seconds: calls.seconds, links: calls.links }
  );
}

// Labels are stacks, services, nodes and fixed words. None is a task, a release, a path or anything that a request chose.
import {
  coarseLatency,
  endStates,
  latencyBoundsMs,
  linkKey,
  noTraffic,
  NodeSummary,
  type TrafficCounts,
} from "@baton/core";
import {
  CONTROL_QUEUE,
  deliveries,
  listCertificates,
  nodeQueue,
  releaseTallies,
  services as serviceRecords,
  stacks,
  stepBoundsMs,
  type Store,
  VERSION,
} from "@baton/store";
import type { Service } from "../schemas/resources.ts";
import { listNodes } from "../views/nodes.ts";
import { listServices } from "../views/services.ts";
import { viewStacks } from "../views/stack-list.ts";
import { diskMetrics } from "./disks.ts";
import { counter, gauge, histogram, type Sample } from "./exposition.ts";
import { runMetrics } from "./runs.ts";

const labelsOf = ({ stack, name }: Service): Record<string, string> => ({ stack, service: name });

type Counted = TrafficCounts & { labels: Record<string, string> };

/** `what` says what is counted. */
const trafficMetrics = (prefix: string, what: string, all: Counted[]): string[] => [
  counter(
    `${prefix}_requests_total`,
    `${what}, by the class of their status.`,
    all.flatMap(({ labels, statuses }) =>
      statuses.map((count, i): Sample => [{ ...labels, code: `${i + 1}xx` }, count]),
    ),
  ),
  counter(
    `${prefix}_errors_total`,
    "Answers that were a 5xx, or that a task broke off.",
    all.map(({ labels, errors }) => [labels, errors]),
  ),
  histogram(
    `${prefix}_request_duration_seconds`,
    "Time until the answer began.",
    latencyBoundsMs,
    all.map(({ labels, latency, latencySumMs }) => ({ labels, buckets: coarseLatency(latency), sumMs: latencySumMs })),
  ),
];

async function callMetrics(store: Store, services: Service[]): Promise<string[]> {
  const byName = new Map(services.map((service) => [service.name, service]));
  const pairs = (await store.traffic.pairs()).filter(({ caller, callee }) => byName.has(caller) && byName.has(callee));
  const totals = await store.traffic.totals(pairs.map(({ caller, callee }) => linkKey(caller, callee)));
  const counted = pairs.map(({ caller, callee }) => ({
    labels: { ...labelsOf(byName.get(callee)!), caller },
    ...(totals.get(linkKey(caller, callee)) ?? noTraffic()),
  }));
  return trafficMetrics("baton_call", "Calls between services", counted);
}

async function edgeMetrics(store: Store, services: Service[]): Promise<string[]> {
  const [edges, totals, hosts, records] = await Promise.all([
    store.presence.edges(),
    store.traffic.totals(services.map(({ name }) => name)),
    listCertificates(store),
    store.documents.list(serviceRecords),
  ]);
  const called = new Set(records.flatMap(({ name, target }) => (target.hasVip && target.hasPeers ? name : [])));
  const routed = services
    .filter(
      ({ name, ports, routes }) =>
        called.has(name) || routes.length > 0 || ports.some(({ mode }) => mode === "ingress"),
    )
    .map((service) => ({
      name: service.name,
      labels: labelsOf(service),
      ...(totals.get(service.name) ?? noTraffic()),
    }));
  const expiries = hosts.flatMap(({ host, expiresAt }): Sample[] => (expiresAt ? [[{ host }, expiresAt / 1000]] : []));
  return [
    gauge("baton_edges", "Edge processes that hold a lease.", edges.length),
    ...trafficMetrics("baton_edge", "HTTP requests", routed),
    gauge(
      "baton_edge_held_requests",
      "Requests that wait for a ready task.",
      routed.map(({ name, labels }) => [labels, edges.reduce((sum, { held }) => sum + (held[name] ?? 0), 0)]),
    ),
    gauge("baton_certificate_expiry_timestamp_seconds", "When a route's certificate expires.", expiries),
  ];
}

async function workMetrics(store: Store): Promise<string[]> {
  const all = await listNodes(store);
  const queues = [["control", CONTROL_QUEUE], ...all.map(({ id, name }) => [`node/${name}`, nodeQueue(id)])] as [
    string,
    string,
  ][];
  const [workers, totals, unsent, ...depths] = await Promise.all([
    store.presence.workerCount(),
    store.stepFigures.totals(),
    store.documents.ids(deliveries),
    ...queues.map(async ([queue, name]) =>
      Object.entries(await store.queues.depth(name)).map(([state, count]): Sample => [{ queue, state }, count]),
    ),
  ]);
  const steps = [...totals].map(([step, counts]) => ({ labels: { step }, ...counts }));
  const states = all.flatMap(({ name, state }) =>
    NodeSummary.shape.state.options.map((one): Sample => [{ node: name, state: one }, Number(one === state)]),
  );
  return [
    gauge("baton_workers", "Workers that are alive.", workers),
    gauge("baton_node_state", "1 for the state that a node is in.", states),
    gauge("baton_queue_jobs", "Jobs that wait or run.", depths.flat()),
    histogram("baton_step_duration_seconds", "How long one run of a task step took.", stepBoundsMs, steps),
    counter(
      "baton_step_errors_total",
      "Runs of a task step that failed, and are tried again.",
      steps.map(({ labels, errors }) => [labels, errors]),
    ),
    gauge("baton_webhook_backlog", "Notices that the webhook has yet to accept.", unsent.length),
  ];
}

async function rolloutMetrics(store: Store, services: Service[]): Promise<string[]> {
  const all = await viewStacks(store, await store.documents.list(stacks), services);
  const { documents: records } = await store.documents.listVersioned(serviceRecords);
  const { documents } = await store.documents.listVersioned(releaseTallies);
  const ended = all.flatMap(({ name }) =>
    endStates.map((state): Sample => [{ stack: name, state }, documents.get(name)?.ended[state] ?? 0]),
  );
  const replicas = services.flatMap((service) => {
    const { wanted, ready, upToDate } = service.replicas;
    const counts = Object.entries({ wanted, ready, up_to_date: upToDate });
    return counts.map(([kind, count]): Sample => [{ ...labelsOf(service), kind }, count]);
  });
  return [
    counter("baton_releases_total", "Releases, by how they ended.", ended),
    gauge(
      "baton_last_release_duration_seconds",
      "How long the last release that ended took.",
      [...documents].map(([stack, { lastMs }]) => [{ stack }, lastMs / 1000]),
    ),
    gauge(
      "baton_stack_state",
      "1 for the state that a stack is in.",
      all.map(({ name, state }) => [{ stack: name, state }, 1]),
    ),
    gauge(
      "baton_service_state",
      "1 for the state that a service is in.",
      services.map((one) => [{ ...labelsOf(one), state: one.state }, 1]),
    ),
    gauge(
      "baton_stack_health",
      "1 for the level of a stack's health.",
      all.map(({ name, health }) => [{ stack: name, level: health.level }, 1]),
    ),
    gauge(
      "baton_service_health",
      "1 for the level of a service's health.",
      services.map((one) => [{ ...labelsOf(one), level: one.health.level }, 1]),
    ),
    counter(
      "baton_service_restarts_total",
      "Containers started in place of one that ended by itself.",
      services.map((one) => [labelsOf(one), records.get(one.name)?.restartsTotal ?? 0]),
    ),
    gauge("baton_service_replicas", "A service's slots.", replicas),
  ];
}

/** Everything comes from Redis, so every API process gives the same figures for the whole cluster. */
export async function collectMetrics(store: Store): Promise<string> {
  const services = await listServices(store);
  const parts = await Promise.all([
    edgeMetrics(store, services),
    callMetrics(store, services),
    workMetrics(store),
    diskMetrics(store),
    runMetrics(store),
    rolloutMetrics(store, services),
  ]);
  return [gauge("baton_build_info", "The API's version.", [[{ version: VERSION }, 1]]), ...parts.flat()].join("");
}

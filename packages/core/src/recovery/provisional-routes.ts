// Guarantee 7: a rewound store routes to tasks that were replaced since, and an edge that starts anew has no other
// table. Until a deploy resumes the service, its traffic goes to the containers that are found.
import { isSameTarget, middlewareTargets, portsOverlap, routeKey } from "../model/ingress-keys.ts";
import type { Ingress } from "../model/ingress.ts";
import type { Node } from "../model/node.ts";
import type { ServiceRoutes, Backend } from "../model/routes.ts";
import { isCanarySlot, type Task } from "../model/task.ts";

/** What one node has of one service. */
export interface NodeContainers {
  node: Pick<Node, "id" | "host">;
  /** The ids of the tasks whose containers run. */
  running: ReadonlySet<string>;
  /** Tasks that are not routed to and have just passed their readiness check, with their endpoints. */
  ready: Task[];
}

export const backendsOf = (routes: ServiceRoutes | undefined): Backend[] =>
  routes
    ? [...routes.ports, ...routes.routes, ...(routes.middlewarePorts ?? [])].flatMap(({ targets }) => targets)
    : [];

const goneFrom = (stored: ServiceRoutes | undefined, { node, running }: Omit<NodeContainers, "ready">): string[] =>
  backendsOf(stored).flatMap((target) => (target.node === node.id && !running.has(target.task) ? target.task : []));

/** Routes that lead only to running tasks are left as they are. */
export const needsProvisionalRoutes = (
  stored: ServiceRoutes | undefined,
  seen: Omit<NodeContainers, "ready">,
): boolean => stored?.provisional !== undefined || backendsOf(stored).length === 0 || goneFrom(stored, seen).length > 0;

function backendAt({ host }: NodeContainers["node"], task: Task, port: number): Backend[] {
  const endpoint = task.endpoints?.[port];
  if (!endpoint) return [];
  const direct = host === undefined || !endpoint.direct ? undefined : { ...endpoint.direct, host };
  return [{ task: task.id, node: task.node, direct, published: endpoint.published }];
}

/** Other nodes' backends are kept: each node's resync corrects its own. */
export function provisionalRoutes(stored: ServiceRoutes | undefined, seen: NodeContainers): ServiceRoutes | undefined {
  const gone = goneFrom(stored, seen);
  // A canary would get a full share of the traffic, since its split is not known.
  const ready = seen.ready.filter(({ slot }) => !isCanarySlot(slot));
  const [first] = ready;
  if (gone.length === 0 && !first) return stored;

  function corrected<Entry extends { target: number }>(
    known: (Entry & { targets: Backend[] })[],
    entriesOf: (ingress: Ingress) => Entry[],
    isSameEntry: (a: Entry, b: Entry) => boolean,
  ): (Entry & { targets: Backend[] })[] {
    const entries = [...known];
    for (const own of ready.flatMap(({ ingress }) => entriesOf(ingress))) {
      if (!entries.some((entry) => isSameEntry(entry, own))) entries.push({ ...own, targets: [] });
    }
    return entries.map((entry) => {
      const kept = entry.targets.filter(({ task }) => !gone.includes(task) && !ready.some(({ id }) => id === task));
      const found = ready.flatMap((task) => {
        const own = entriesOf(task.ingress).find((other) => isSameEntry(entry, other));
        return own ? backendAt(seen.node, task, own.target) : [];
      });
      return { ...entry, targets: [...kept, ...found] };
    });
  }

  const { service, stack } = stored ?? first!;
  const middlewarePorts = corrected(stored?.middlewarePorts ?? [], middlewareTargets, isSameTarget);
  return {
    // With no generation, it replaces an edge's own routes only if those lead nowhere.
    ...(stored ?? { service, stack, generation: "", expected: false, holdTimeoutMs: 0 }),
    release: Math.max(stored?.release ?? 0, ...ready.map(({ release }) => release)),
    split: undefined,
    provisional: { gone: [...new Set([...(stored?.provisional?.gone ?? []), ...gone])] },
    ports: corrected(stored?.ports ?? [], ({ ports }) => ports, portsOverlap),
    routes: corrected(
      stored?.routes ?? [],
      ({ routes }) => routes,
      (a, b) => routeKey(a) === routeKey(b),
    ),
    middlewarePorts: middlewarePorts.length > 0 ? middlewarePorts : undefined,
    sharedMiddlewares: stored ? stored.sharedMiddlewares : first!.ingress.sharedMiddlewares,
  };
}

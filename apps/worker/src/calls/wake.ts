import { type Claims, isSame, type Node, type Service, type ServiceRoutes, vipObstacle } from "@baton/core";
import { type Store, type Transaction, vips } from "@baton/store";

/** Wakes the nodes whose VIPs may change with what a service's planner has written. */
export async function wakeVipNodes(
  store: Store,
  transaction: Transaction,
  { name, target }: Service,
  nodes: Node[],
  before: { routes?: ServiceRoutes; claims?: Claims },
  after: { routes?: ServiceRoutes; claims?: Claims },
): Promise<void> {
  const nodesOf = ({ claims }: typeof before): string[] => Object.keys(claims?.nodes ?? {}).toSorted();
  const ruledBy = ({ routes }: typeof before): unknown => routes?.calls && [routes.calls.backends, routes.expected];
  const isMoved =
    !isSame(before.routes?.calls?.networks, after.routes?.calls?.networks) || !isSame(nodesOf(before), nodesOf(after));
  if (!isMoved && isSame(ruledBy(before), ruledBy(after))) return;
  const served = (await store.documents.listVersioned(vips)).documents;
  for (const node of nodes) {
    const mayNeedOne = served.has(node.id) || (after.routes?.calls && (node.overlay || !vipObstacle(node)));
    if (isMoved ? !mayNeedOne : !served.get(node.id)?.services[name]) continue;
    // Nobody waits for the rules of a service that no other calls, so changes to those are gathered.
    if (isMoved || target.hasPeers) transaction.wake({ kind: "vips", node: node.id });
    else transaction.wakeLater({ kind: "vips", node: node.id });
  }
}

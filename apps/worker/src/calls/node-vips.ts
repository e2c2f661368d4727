import { isOnHold, isResynced, type Node, type NodeVips, servicesCalledFrom } from "@baton/core";
import { claims, nodes, routes, services, stacks, vips } from "@baton/store";
import { TASK_LABEL } from "../containers/labels.ts";
import type { NodeContext } from "../context.ts";
import { patchNode } from "../nodes/patch.ts";
import { recordIntent, recordResult, servedIn } from "./record.ts";

/** Guarantee 10 on one node: keeps its VIPs in line with the route table and with its edges' ports. */
export class VipReconciler {
  readonly #context: Pick<NodeContext, "store" | "engine" | "addressPool">;
  readonly #node: string;
  #last: Promise<unknown> = Promise.resolve();
  #next: Promise<NodeVips["services"]> | undefined;
  #looksAtEngine = false;
  /** The generation of the last sync, if that reached its end. */
  #lookedIn: string | undefined;

  constructor(context: Pick<NodeContext, "store" | "engine" | "addressPool">, node: string) {
    this.#context = context;
    this.#node = node;
  }

  /**
   * Resolves with what the node has, by a reading that began after this call. Callers that arrive during one run share
   * the next. With `thorough`, it looks for leftovers on the engine even if the store knows of none.
   */
  reconcile({ thorough = false } = {}): Promise<NodeVips["services"]> {
    this.#looksAtEngine ||= thorough;
    this.#next ??= this.#last.then(() => {
      const looksAtEngine = this.#looksAtEngine;
      [this.#next, this.#looksAtEngine] = [undefined, false];
      return this.#run(looksAtEngine);
    });
    this.#last = this.#next.catch(() => {});
    return this.#next;
  }

  async #run(looksAtEngine: boolean): Promise<NodeVips["services"]> {
    const { store, engine, addressPool: pool } = this.#context;
    const { documents } = store;
    const at = store.now();
    const [table, allClaims, allServices, allStacks, allNodes, stored] = await Promise.all([
      documents.list(routes),
      documents.list(claims),
      documents.list(services),
      documents.list(stacks),
      documents.list(nodes),
      documents.get(vips, this.#node),
    ]);
    const { generation } = store.connection;
    const node = allNodes.find(({ id }) => id === this.#node);
    if (!node || !isResynced(node, generation)) return {};
    const before = servedIn(stored, generation);
    const current = table.filter((entry) => !isOnHold(entry, generation));
    const called = servicesCalledFrom(
      node,
      { routes: current, claims: allClaims, services: allServices },
      Object.keys(before),
    );
    if (called.length === 0 && !stored && !looksAtEngine && this.#lookedIn === generation) return {};

    const edges = (await store.presence.edges()).filter(({ host }) => host === node.host);
    const wanted = called.map(({ service, stack, calls, expected }) => ({
      service,
      stack,
      calls: calls!,
      expected,
      edgePorts: [...new Set(edges.flatMap(({ callPorts }) => callPorts?.[service] ?? []))].toSorted((a, b) => a - b),
    }));
    // Guarantee 7: the names of a service that the store has lost stay, like its containers.
    const mayRemove = (stack: string, service: string): boolean =>
      service in before ||
      current.some((entry) => entry.service === service) ||
      (allStacks.some((one) => one.name === stack && !isOnHold(one, generation)) &&
        !allServices.some(({ name }) => name === service) &&
        !allNodes.some(({ orphans }) => orphans.some((task) => task.service === service)));
    const intent = await recordIntent(store, { node: node.id, generation, services: before }, wanted);
    if (!intent) return this.#run(looksAtEngine);
    // A sync that fails may leave a router behind, and another worker may remove the record meanwhile.
    this.#lookedIn = undefined;
    const { served, problem } = await engine.syncVips({
      node: node.id,
      at,
      wanted,
      served: intent,
      mayRemove,
      reserved: allServices.flatMap(({ target }) =>
        target.spec.template.networks.flatMap(({ address }) => address ?? []),
      ),
      taskLabel: TASK_LABEL,
      pool,
      avoid: allNodes.flatMap(({ address }) => address ?? []),
    });
    this.#lookedIn = generation;
    if (problem !== undefined) await patchNode(store, node.id, () => ({ vipProblem: problem }));
    await recordResult(store, { node: node.id, generation, services: served }, intent);
    return served;
  }
}

/** Asks the engine whether its host can have VIPs, and stores the answer. */
export async function checkVipSupport(
  { store, engine }: Pick<NodeContext, "store" | "engine">,
  node: Node,
  isLocal: boolean,
): Promise<void> {
  if (!node.engine.routableContainers) return;
  const vipProblem = await engine.findVipProblem(isLocal && node.vipProblem === undefined);
  if (vipProblem !== node.vipProblem) await patchNode(store, node.id, () => ({ vipProblem }));
}

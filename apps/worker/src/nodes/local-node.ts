import type { EngineFacts, Node } from "@baton/core";
import { checkEndpoint, localCredentials, localEndpoint, openEngine } from "@baton/engine";
import { addNode, hostId, nodeIdOf, nodes, type Store } from "@baton/store";
import type { WorkerSettings } from "../settings.ts";
import { patchNode } from "./patch.ts";
import { isEngineOf, isLocalSocket } from "./link.ts";
import { addressToward, ifPrivate } from "./own-address.ts";

function nameFor(facts: EngineFacts, others: Node[]): string {
  const name =
    facts.hostname
      .replace(/[^\w.-]/g, "-")
      .replace(/^[_.-]+/, "")
      .slice(0, 55) || "local";
  return others.some((node) => node.name === name) ? `${name}-${nodeIdOf(facts).slice(0, 6)}` : name;
}

/** Makes this host's engine a node, or renews what the store has of it. */
export async function registerLocalNode(store: Store, settings: WorkerSettings, env: NodeJS.ProcessEnv): Promise<Node> {
  const endpoint = localEndpoint(env);
  const credentials = localCredentials(env);
  const engine = openEngine(endpoint, credentials);
  const facts = await engine.facts().finally(() => engine.close());
  const all = await store.documents.list(nodes);
  const known = all.find(
    (node) => node.id === nodeIdOf(facts) || (isLocalSocket(node.endpoint) && isEngineOf(node, facts)),
  );
  // It was added by a remote endpoint, which other workers may depend on.
  if (known && !isLocalSocket(known.endpoint)) return known;

  const host = isLocalSocket(endpoint) ? hostId() : undefined;
  const parsed = checkEndpoint(endpoint);
  const guess = parsed.ok && "host" in parsed ? parsed.host : store.connection.localAddress;
  const address = settings.nodeAddress ?? known?.address ?? (guess === "127.0.0.1" && !host ? guess : ifPrivate(guess));
  if (!known)
    return addNode(store, {
      name: settings.nodeName ?? nameFor(facts, all),
      endpoint,
      credentials,
      engine: facts,
      host,
      address,
    });
  await patchNode(store, known.id, () => ({ endpoint, host, address }));
  return known;
}

/** A lone host publishes nothing. Once an edge runs elsewhere, its tasks need an address at which to be reached. */
export async function giveAddressIfNeeded(store: Store, all: Node[]): Promise<void> {
  const own = all.find(({ host, address }) => host === hostId() && address === undefined);
  const peers = all.flatMap(({ address }) => address ?? []);
  if (!own || peers.length === 0 || (await store.presence.edges()).every(({ host }) => host === own.host)) return;
  const address = await addressToward(peers);
  if (address) await patchNode(store, own.id, (node) => ({ address: node.address ?? address }));
}

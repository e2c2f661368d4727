import type { Node } from "@baton/core";
import { EngineError, type SwarmInvitation } from "@baton/engine";
import { cluster, nodes, VaultError } from "@baton/store";
import type { NodeContext } from "../context.ts";
import { anyPrivateAddress, addressToward } from "./own-address.ts";

type Membership = Pick<Node, "overlay" | "overlayProblem">;

/** Brings a node into the swarm that carries overlays, once that is asked for. Returns nothing if there is nothing to do yet. */
export async function joinOverlay(context: NodeContext, node: Node): Promise<Membership | undefined> {
  const { store, engine } = context;
  const network = node.overlay ? undefined : await store.documents.get(cluster, "network");
  if (!network || (!network.invitation && network.leader !== node.id)) return undefined;
  const peers = (await store.documents.list(nodes)).flatMap(({ address }) => address ?? []);
  const advertiseAddress = node.address ?? (await addressToward(peers)) ?? anyPrivateAddress();
  if (!advertiseAddress)
    return { overlayProblem: `It has no address. Give it one: baton node update --address IP ${node.name}` };
  try {
    if (network.invitation) {
      const invitation = JSON.parse(store.vault.unseal(network.invitation).toString()) as SwarmInvitation;
      await engine.joinSwarm(invitation, { advertiseAddress, manager: node.role === "manager" });
    } else {
      const invitation = store.vault.seal(JSON.stringify(await engine.leadSwarm(advertiseAddress)));
      await store.documents.transact(async (transaction) => {
        const current = await transaction.get(cluster, "network");
        if (current?.leader === node.id && !current.invitation)
          transaction.put(cluster, "network", { ...current, invitation });
      });
    }
    return { overlay: true };
  } catch (error) {
    if (error instanceof VaultError || (error instanceof EngineError && error.kind === "refused"))
      return { overlayProblem: error.message };
    throw error;
  }
}

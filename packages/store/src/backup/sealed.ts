import type { ClusterNetwork, Node, Stack } from "@baton/core";
import type { HostCertificate } from "../certificates.ts";
import { type Vault, VaultError } from "../vault.ts";
import type { Backup } from "./format.ts";

type Opens = (sealed: string | undefined) => boolean;

/** By kind of collection: removes from a document what cannot be decrypted. Returns nothing to drop the document. */
const readable: Record<string, (document: never, opens: Opens) => unknown> = {
  secrets: (secret: { sealed: string }, opens) => (opens(secret.sealed) ? secret : undefined),
  blobs: (blob: string, opens) => (opens(blob) ? blob : undefined),
  "acme-accounts": (account: { sealedKey: string }, opens) => (opens(account.sealedKey) ? account : undefined),
  certificates: (host: HostCertificate, opens) => (opens(host.issued?.sealedKey) ? host : undefined),
  cluster: (network: ClusterNetwork, opens) => (opens(network.invitation) ? network : { leader: network.leader }),
  nodes: (node: Node, opens) => (opens(node.credentials) ? node : { ...node, credentials: undefined }),
  stacks: (stack: Stack, opens) => {
    const logins = Object.entries(stack.credentials);
    const kept = logins.filter(([, login]) => opens(login));
    return kept.length === logins.length ? stack : { ...stack, credentials: Object.fromEntries(kept) };
  },
};

/** Leaves out what this key cannot open. `lost` has the ids of the documents that this concerned, by collection. */
export function keepReadable(
  vault: Vault,
  all: Backup["collections"],
): { collections: Backup["collections"]; lost: Map<string, string[]> } {
  const opens: Opens = (sealed) => {
    try {
      if (sealed !== undefined) vault.unseal(sealed);
      return true;
    } catch (error) {
      if (error instanceof VaultError) return false;
      throw error;
    }
  };
  const lost = new Map<string, string[]>();
  const collections = Object.entries(all).map(([name, documents]) => {
    const kind = name.split(":")[0]!;
    const kept = documents.flatMap(([id, document]): [string, unknown][] => {
      const rest = Object.hasOwn(readable, kind) ? readable[kind]!(document as never, opens) : document;
      if (rest !== document) (lost.get(name) ?? lost.set(name, []).get(name)!).push(id);
      return rest === undefined ? [] : [[id, rest]];
    });
    return [name, kept] as const;
  });
  return { collections: Object.fromEntries(collections), lost };
}

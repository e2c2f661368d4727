import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import { type EngineFacts, publicAddressRisk, RefusedError } from "@baton/core";
import { checkEndpoint, EngineError, openEngine } from "@baton/engine";
import { hostId, type NewNode } from "@baton/store";
import { isLoopback, isPrivate, isNotUnicast } from "./addresses.ts";
import type { AddNodeRequest } from "./schemas/requests.ts";
import type { Node } from "./schemas/resources.ts";

/** Tasks' ports are published on a node's address, and Docker opens them whatever the host's firewall says. */
export function checkAddress(address: string, allowPublic = false): string[] {
  if (isIP(address) === 0 || isNotUnicast(address)) throw new RefusedError("invalid-address", { address });
  if (isLoopback(address)) return [`${address} is a loopback address, so no other host can reach this node's tasks.`];
  if (isPrivate(address)) return [];
  if (allowPublic) return [`${publicAddressRisk(address)} Guard them with a firewall outside the host.`];
  throw new RefusedError("public-address", { address });
}

async function addressOf(host: string): Promise<string> {
  const found = await lookup(host, { all: true }).catch(() => []);
  const addresses = found.toSorted((a, b) => a.family - b.family).map(({ address }) => address);
  const address = addresses.find(isPrivate) ?? addresses[0];
  if (address) return address;
  throw new RefusedError("host-unresolved", { host });
}

async function factsOf({ endpoint, credentials }: AddNodeRequest): Promise<EngineFacts> {
  const engine = openEngine(endpoint, credentials);
  try {
    return await engine.facts();
  } catch (error) {
    throw error instanceof EngineError ? new RefusedError("engine-unusable", { problem: error.message }) : error;
  } finally {
    engine.close();
  }
}

/** Refuses an engine that Baton could not use, so that a node which is added is one that works. */
export async function checkNewNode(
  request: AddNodeRequest,
  known: Node[],
): Promise<{ node: NewNode; warnings: string[] }> {
  const { name, endpoint, role, labels } = request;
  const parsed = checkEndpoint(endpoint);
  if (!parsed.ok) throw new RefusedError("invalid-endpoint", { problem: parsed.problem });

  const kept = known.find((node) => node.name === name && node.endpoint === endpoint)?.address;
  const address = request.address ?? kept ?? (parsed.kind === "unix" ? undefined : await addressOf(parsed.host));
  const warnings = address === undefined ? [] : checkAddress(address, request.allowPublicAddress || address === kept);

  const engine = await factsOf(request);
  if (engine.os !== "linux") throw new RefusedError("engine-not-linux", { os: engine.os });
  const credentials = Object.keys(request.credentials ?? {}).length > 0 ? request.credentials : undefined;
  if (parsed.kind === "tcp" && !credentials) {
    warnings.push(
      `${endpoint} is plain TCP: whoever can reach it has root on that host, and secrets travel to it unencrypted. Use TLS or ssh://.`,
    );
  }
  const host = parsed.kind === "unix" ? hostId() : undefined;
  return { node: { name, endpoint, engine, host, address, role, labels, credentials }, warnings };
}

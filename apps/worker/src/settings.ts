import { isIPv4 } from "node:net";
import { NodeName } from "@baton/core";

const DEFAULT_ADDRESS_POOL = "10.208.0.0/12";

export interface WorkerSettings {
  nodeName?: string;
  nodeAddress?: string;
  addressPool: string;
}

export function readSettings(env: NodeJS.ProcessEnv): WorkerSettings {
  const nodeName = env.BATON_NODE_NAME || undefined;
  const nodeAddress = env.BATON_NODE_ADDRESS || undefined;
  const addressPool = env.BATON_ADDRESS_POOL || DEFAULT_ADDRESS_POOL;
  const nameProblem = nodeName && NodeName.safeParse(nodeName).error?.issues[0]?.message;
  if (nameProblem) throw new Error(`BATON_NODE_NAME is not a node's name: ${nameProblem}.`);
  if (nodeAddress && (!isIPv4(nodeAddress) || nodeAddress === "0.0.0.0")) {
    throw new Error("BATON_NODE_ADDRESS is not one IPv4 address. Give this host's address on the private network.");
  }
  const [, base = "", bits] = /^(.+)\/(\d+)$/.exec(addressPool) ?? [];
  if (!isIPv4(base) || Number(bits) < 8 || Number(bits) > 21) {
    throw new Error(`BATON_ADDRESS_POOL is not a block between /8 and /21. Give one such as ${DEFAULT_ADDRESS_POOL}.`);
  }
  return { nodeName, nodeAddress, addressPool };
}

import { isIPv6 } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { SwarmInvitation } from "../engine.ts";
import { ignoring, refused, saysThat } from "../errors.ts";
import { engineInfo } from "../facts.ts";
import type { Client } from "../transport/client.ts";

const timeoutMs = 60_000;
const unlessJoinedMeanwhile = ignoring(/already part of a swarm/);

/** Swarm's port is opened on the node's own address alone, not on every interface. */
function addresses(address: string): { ListenAddr: string; AdvertiseAddr: string } {
  const withPort = `${isIPv6(address) ? `[${address}]` : address}:2377`;
  return { ListenAddr: withPort, AdvertiseAddr: withPort };
}

/** It is pending while another worker's call to start or join the swarm is under way. */
async function settledSwarm(client: Client): Promise<Awaited<ReturnType<typeof engineInfo>>["Swarm"]> {
  for (const giveUpAt = Date.now() + timeoutMs / 2; ; await sleep(200)) {
    const { Swarm: swarm } = await engineInfo(client);
    if (swarm?.LocalNodeState !== "pending" || Date.now() > giveUpAt) return swarm;
  }
}

export async function leadSwarm(client: Client, advertiseAddress: string): Promise<SwarmInvitation> {
  let swarm = await settledSwarm(client);
  if (swarm?.LocalNodeState === "inactive") {
    await client
      .call("start a swarm", (docker) => docker.swarmInit(addresses(advertiseAddress)), { timeoutMs })
      .catch(unlessJoinedMeanwhile);
    swarm = await settledSwarm(client);
  }
  if (!swarm?.ControlAvailable) {
    throw refused(
      `The engine at ${client.endpoint} is in a swarm (${swarm?.LocalNodeState}) that it does not manage. ` +
        "Add one of that swarm's managers as a node, or run `docker swarm leave` there.",
    );
  }
  const { JoinTokens } = await client.call<{ JoinTokens: { Worker: string; Manager: string } }>(
    "read the swarm's tokens",
    (docker) => docker.swarmInspect(),
  );
  const self = swarm.RemoteManagers?.find(({ NodeID }) => NodeID === swarm.NodeID);
  return {
    managerAddress: self?.Addr ?? addresses(advertiseAddress).AdvertiseAddr,
    workerToken: JoinTokens.Worker,
    managerToken: JoinTokens.Manager,
  };
}

export async function joinSwarm(
  client: Client,
  { managerAddress, managerToken, workerToken }: SwarmInvitation,
  { advertiseAddress, manager }: { advertiseAddress: string; manager: boolean },
): Promise<void> {
  let swarm = await settledSwarm(client);
  if (swarm?.LocalNodeState === "inactive") {
    const body = {
      ...addresses(advertiseAddress),
      RemoteAddrs: [managerAddress],
      JoinToken: manager ? managerToken : workerToken,
    };
    await client
      .call("join the swarm", (docker) => docker.swarmJoin(body), { timeoutMs })
      .catch((error: unknown) => {
        if (!saysThat(error, /Timeout was reached|Unavailable|connection error/)) return unlessJoinedMeanwhile(error);
        throw refused(`The engine cannot reach the swarm at ${managerAddress}. Open that TCP port between the nodes.`);
      });
    swarm = await settledSwarm(client);
  }
  // A worker is not told its swarm's id, so compare the managers' addresses.
  if (swarm?.LocalNodeState === "active" && swarm.RemoteManagers?.some(({ Addr }) => Addr === managerAddress)) return;
  const state =
    swarm?.LocalNodeState === "active" ? "in another swarm" : `in the swarm state "${swarm?.LocalNodeState}"`;
  throw refused(`The engine at ${client.endpoint} is ${state}. Run \`docker swarm leave\` there, then try again.`);
}

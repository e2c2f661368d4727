import type { FoundVolume, Inventory, InventoryQuery } from "@baton/core";
import { foundNetwork, inspectRawNetwork, isNetworkUsed } from "./networks/inspect.ts";
import type { Client } from "./transport/client.ts";

export async function inventory(client: Client, query: InventoryQuery): Promise<Inventory> {
  const networks: Inventory["networks"] = [];
  for (const name of query.networks) {
    const found = await inspectRawNetwork(client, name);
    if (found?.Driver) networks.push({ ...foundNetwork(found), isUsed: await isNetworkUsed(client, name) });
  }
  return { networks, volumes: query.volumes.length > 0 ? await findVolumes(client, new Set(query.volumes)) : [] };
}

async function findVolumes(client: Client, names: Set<string>): Promise<FoundVolume[]> {
  const { Volumes } = await client.call("list volumes", (docker) => docker.listVolumes());
  return (Volumes ?? [])
    .filter(({ Name }) => names.has(Name))
    .map(({ Name, Driver, Options }) => ({ name: Name, driver: Driver, options: Options ?? {} }));
}

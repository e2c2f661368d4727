import type { Attachment } from "../engine.ts";
import { saysThat } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { endpointSettings } from "./body.ts";
import { attachmentsIn, inspectRaw } from "./inspect.ts";

/** Joining an overlay waits up to 20 s for a swarm manager. */
const timeoutMs = 60_000;

/** A host drops its part of an overlay a moment after its last container leaves, even while the next one is joining. */
export const wasOverlayDropped = (error: unknown): boolean => saysThat(error, /network [a-z0-9]{25} not found/);

/** What a connection keeps when it is made again, besides its address. */
interface Kept {
  MacAddress?: string;
  GwPriority?: number;
}

export async function connect(client: Client, id: string, attachment: Attachment, kept: Kept = {}): Promise<void> {
  const body = { Container: id, EndpointConfig: { ...endpointSettings(attachment), ...kept } };
  await client.call(
    `connect a container to ${attachment.network}`,
    (docker) => docker.getNetwork(encodeURIComponent(attachment.network)).connect(body),
    { timeoutMs },
  );
}

async function disconnect(client: Client, id: string, network: string): Promise<void> {
  await client.call(
    `disconnect a container from ${network}`,
    (docker) => docker.getNetwork(encodeURIComponent(network)).disconnect({ Container: id }),
    { timeoutMs },
  );
}

/** An alias cannot be added to a network that is joined, so the container leaves and joins again at its address. */
export async function setAttachment(client: Client, id: string, wanted: Attachment): Promise<void> {
  let { address } = wanted;
  let kept: Kept = {};
  for (let attempt = 1; ; attempt++) {
    const container = await inspectRaw(client, id);
    if (!container || !(container.State.Running || container.State.Status === "created")) return;
    const endpoint = container.NetworkSettings.Networks[wanted.network];
    // A connect that failed can leave its settings behind, with no endpoint.
    const isJoined = !container.State.Running || endpoint?.EndpointID;
    const current = isJoined ? attachmentsIn(container).find(({ network }) => network === wanted.network) : undefined;
    if (current && matches(current, wanted, container.Config.Hostname)) return;
    address ??= endpoint?.IPAMConfig?.IPv4Address;
    // Peers have the MAC address cached. The engine may derive it from the address, so it stays only with that.
    if (endpoint && address === current?.address) {
      const { MacAddress, GwPriority }: Kept = endpoint;
      kept = { MacAddress, GwPriority };
    }
    try {
      if (current) await disconnect(client, id, wanted.network);
      return await connect(client, id, { ...wanted, address }, kept);
    } catch (error) {
      // Another caller, or the container's exit, came in between.
      const raced =
        /already (exists|attached)|is not connected|No such container|sandbox|marked for removal|not running/i;
      if (attempt === 5 || !(saysThat(error, raced) || wasOverlayDropped(error))) throw error;
    }
  }
}

/** Some engines add the host name as an alias by themselves. */
function matches(current: Attachment, wanted: Attachment, hostname: string): boolean {
  return (
    (wanted.address === undefined || wanted.address === current.address) &&
    wanted.aliases.every((alias) => current.aliases.includes(alias)) &&
    current.aliases.every((alias) => alias === hostname || wanted.aliases.includes(alias))
  );
}

import type { Attachment } from "../engine.ts";
import { hasStatus, saysThat } from "../errors.ts";
import type { Client } from "../transport/client.ts";
import { endpointSettings } from "./body.ts";
import { attachmentsIn, inspectRaw } from "./inspect.ts";

/** Joining an overlay waits up to 20 s for a swarm manager. */
const timeoutMs = 60_000;

/** A host drops its part of an overlay a moment after its last container leaves, even while the next one is joining. */
const wasOverlayDropped = (error: unknown): boolean => saysThat(error, /network [a-z0-9]{25} not found/);

/**
 * Says, for each error of one attempt after another to join an overlay, whether to try again. A swarm manager that has
 * yet to free the address lets the attempt time out. The next then fails at once, and the one after it works.
 */
export function overlayRetries(): (error: unknown) => boolean {
  let timeouts = 0;
  return (error) => {
    if (saysThat(error, /attaching to network failed/)) return ++timeouts === 1;
    return wasOverlayDropped(error) || (timeouts > 0 && saysThat(error, /network \S+ not found/));
  };
}

/** What a connection keeps when it is made again. */
interface Kept {
  IPAMConfig?: { IPv4Address?: string; IPv6Address?: string };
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

export async function disconnect(client: Client, id: string, network: string): Promise<void> {
  await client.call(
    `disconnect a container from ${network}`,
    (docker) => docker.getNetwork(encodeURIComponent(network)).disconnect({ Container: id }),
    { timeoutMs },
  );
}

/** Docker cannot add an alias to an existing connection, so the container reconnects, at the same address. */
export async function setAttachment(client: Client, id: string, wanted: Attachment): Promise<void> {
  let kept: Kept | undefined;
  const isWorthRetrying = overlayRetries();
  for (let attempt = 1; ; attempt++) {
    const container = await inspectRaw(client, id);
    if (!container || !(container.State.Running || container.State.Status === "created")) return;
    const endpoint = container.NetworkSettings.Networks[wanted.network];
    // A connect that failed can leave its settings behind, with no endpoint.
    const isJoined = !container.State.Running || endpoint?.EndpointID;
    const current = isJoined ? attachmentsIn(container).find(({ network }) => network === wanted.network) : undefined;
    if (current && matches(current, wanted, container.Config.Hostname)) return;
    kept ??= endpoint && keptOf(endpoint, wanted);
    try {
      if (current) await disconnect(client, id, wanted.network);
      return await reconnect(client, id, wanted, kept ?? {});
    } catch (error) {
      if (attempt === 5 || !(isWorthRetrying(error) || wasRaced(error))) throw error;
    }
  }
}

/** Another caller, or the container's exit, came in between. */
const wasRaced = (error: unknown): boolean =>
  saysThat(
    error,
    /already (exists|attached)|is not connected|No such container|sandbox|marked for removal|not running/i,
  ) || wasOverlayDropped(error);

function keptOf(endpoint: Kept & { IPAddress: string; GlobalIPv6Address: string }, wanted: Attachment): Kept {
  const { IPAddress, GlobalIPv6Address, IPAMConfig, MacAddress, GwPriority } = endpoint;
  const address = IPAddress || IPAMConfig?.IPv4Address;
  if (!address || (wanted.address ?? address) !== address) return { GwPriority };
  // Peers have cached the MAC address. The engine may derive it from the IP address, so keep both or neither.
  return { IPAMConfig: { IPv4Address: address, IPv6Address: GlobalIPv6Address || undefined }, MacAddress, GwPriority };
}

/**
 * Whether a network takes a chosen address depends on how it was made and on the engine's version, and another
 * container may have been given it meanwhile. So the old addresses are tried first, and then given up.
 */
async function reconnect(client: Client, id: string, wanted: Attachment, kept: Kept): Promise<void> {
  try {
    await connect(client, id, wanted, kept);
  } catch (error) {
    const isOptional = kept.IPAMConfig && (!wanted.address || kept.IPAMConfig.IPv6Address);
    if (!isOptional || !hasStatus(error, 400, 403, 409, 500) || wasRaced(error)) throw error;
    await connect(client, id, wanted, { GwPriority: kept.GwPriority });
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

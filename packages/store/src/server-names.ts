// Node sends a TLS server name (SNI) only when given one, and hosted Redis services route connections by it.
import { isIP } from "node:net";
import type { ConnectionOptions } from "node:tls";
import { type RedisOptions, type SentinelAddress, SentinelConnector } from "ioredis";

/** An IP address is not allowed as a server name. */
const nameOf = (host: string | undefined): string | undefined => (host && !isIP(host) ? host : undefined);

/** ioredis has one set of TLS options for all sentinels, so two of its private methods are wrapped to name each host. */
class NamingConnector extends SentinelConnector {
  constructor(options: unknown) {
    super(options as RedisOptions);
    const tls = (options as RedisOptions).sentinelTLS as ConnectionOptions;
    const connectToSentinel = this["connectToSentinel"].bind(this);
    const resolveMaster = this["resolveMaster"].bind(this);
    this["connectToSentinel"] = (sentinel: SentinelAddress, rest?: RedisOptions): unknown =>
      connectToSentinel(sentinel, { ...rest, tls: { ...tls, servername: nameOf(sentinel.host) } });
    this["resolveMaster"] = async (client: unknown): Promise<unknown> => {
      const master = (await resolveMaster(client)) as { host: string } | null;
      return master && { ...master, servername: nameOf(master.host) };
    };
  }
}

export function withServerNames(options: RedisOptions): RedisOptions {
  if (!options.tls) return options;
  if (options.sentinels) return { ...options, Connector: NamingConnector };
  return { ...options, tls: { ...(options.tls as ConnectionOptions), servername: nameOf(options.host) } };
}

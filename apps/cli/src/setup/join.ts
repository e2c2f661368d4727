// What a host needs from its cluster in order to join: the way to Redis, the secret key and the shared settings.
import { randomBytes } from "node:crypto";
import { isIPv4 } from "node:net";
import { isPrivate } from "@baton/api/addresses";
import { parseRedisUrl } from "@baton/store/settings";
import { CliError } from "../cli-error.ts";
import { dataFolderOf, type HostFacts } from "./facts.ts";
import type { Host } from "./remote-host.ts";
import { parseSettings, type Settings, withSettings } from "./settings-file.ts";

const GATEWAY_PORT = 7701;

/** Hosts that differed in these would treat the same stack differently. */
const SHARED = /^BATON_(ADDRESS_POOL|HTTPS?_PORT|TRUSTED_PROXIES|ACME_\w+|WEBHOOK_\w+)$/;

export interface Probed {
  host: Host;
  facts: HostFacts;
}

export function checkJoinAddress(address: string): void {
  if (isIPv4(address) && isPrivate(address)) return;
  const fix = "Give its address in 10/8, 172.16/12, 192.168/16 or 100.64/10, on a private network or a VPN.";
  throw new CliError(`${address} is not a private IPv4 address, and hosts talk to each other unencrypted.`, 2, fix);
}

export interface JoinPlan {
  /** Where the new host finds Redis, or its first sentinel. */
  redis: { host: string; port: number };
  /** Unset if the cluster has the embedded Redis, which is shared through the gateway. */
  ownRedisUrl?: string;
}

const gatewayUrl = ({ BATON_REDIS_LISTEN: listen, BATON_REDIS_PASSWORD: password = "" }: Settings): string =>
  `redis://:${encodeURIComponent(password)}@${listen}`;

function planWithOwnRedis(url: string, first: string): JoinPlan {
  const fix = `Set BATON_REDIS_URL in /etc/baton/baton.env on ${first} to a URL that works on every host.`;
  if (/[?&](ca|cert|key)=/.test(url)) {
    throw new CliError(
      "The cluster's Redis URL names TLS files, which setup does not copy.",
      1,
      "Add the host by hand.",
    );
  }
  const options = parseRedisUrl(url);
  const { host, port } = options.sentinels?.[0] ?? options;
  if (!host || !port || /^(localhost|127\..*|::1)$/.test(host)) {
    throw new CliError(`Only ${first} itself can reach the cluster's Redis.`, 1, fix);
  }
  return { redis: { host, port }, ownRedisUrl: url };
}

async function planWithGateway({ host, facts }: Probed, address: string): Promise<JoinPlan> {
  const [listening, port = GATEWAY_PORT] = facts.redisSettings.BATON_REDIS_LISTEN?.split(":") ?? [];
  const own = listening ?? (await host.run("address_toward", [address])).one("address");
  if (own && isPrivate(own)) return { redis: { host: own, port: Number(port) } };
  throw new CliError(
    `${host.name} has no private address on its way to ${address}.`,
    1,
    "Put both hosts on one private network or VPN.",
  );
}

/** `first` is the host of the current context. Nothing is changed yet. */
export async function planJoin(first: Probed, joining: Probed, address: string, version: string): Promise<JoinPlan> {
  const { settings, redisSettings } = first.facts;
  if (first.facts.version !== version || !first.facts.currentBuild) {
    const what = `${first.host.name} does not run this Baton (${version}) as setup installs it.`;
    throw new CliError(what, 1, `First run: baton setup ${first.host.name}`);
  }
  const joined = joining.facts.settings.BATON_REDIS_URL;
  if (joined && joined !== (settings.BATON_REDIS_URL || gatewayUrl(redisSettings))) {
    const fix = "To move it, stop Baton there, and remove /etc/baton/baton.env and /var/lib/baton.";
    throw new CliError(`${joining.host.name} is in another cluster.`, 2, fix);
  }
  return settings.BATON_REDIS_URL
    ? planWithOwnRedis(settings.BATON_REDIS_URL, first.host.name)
    : planWithGateway(first, address);
}

async function startGateway(first: Host, { redis }: JoinPlan): Promise<string> {
  const settings = {
    BATON_REDIS_LISTEN: `${redis.host}:${redis.port}`,
    BATON_REDIS_PASSWORD: randomBytes(32).toString("hex"),
  };
  const report = await first.run("share_redis", [Buffer.from(withSettings("", settings)).toString("base64")]);
  return gatewayUrl(parseSettings(report.file("redis-settings")));
}

/** Lets the new host reach Redis, and returns its settings file. */
export async function prepareJoin(first: Probed, joining: Probed, address: string, plan: JoinPlan): Promise<string> {
  const redisUrl = plan.ownRedisUrl ?? (await startGateway(first.host, plan));
  const { host, port } = plan.redis;
  if (!(await joining.host.run("can_connect", [host, `${port}`])).one("connected")) {
    const fix = `Let the hosts reach each other's private addresses. With ufw, run on ${first.host.name}: ufw allow from ${address}`;
    throw new CliError(`${joining.host.name} cannot reach Redis at ${host}:${port}.`, 1, fix);
  }
  const secretKey =
    first.facts.settings.BATON_SECRET_KEY ||
    (await first.host.run("read_secret_key", [dataFolderOf(first.facts)])).file("secret-key").trim();
  const shared = Object.entries(first.facts.settings).filter(
    ([name]) => SHARED.test(name) && !(name in joining.facts.settings),
  );
  return withSettings(joining.facts.settingsFile, {
    ...Object.fromEntries(shared),
    BATON_REDIS_URL: redisUrl,
    BATON_SECRET_KEY: secretKey,
    BATON_NODE_ADDRESS: address,
  });
}

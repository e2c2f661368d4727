import { isIP } from "node:net";
import { z } from "zod";
import { cut, sortedBy } from "../records.ts";
import { asText, numberWhere, scalar, section, text, mappingOr } from "./fields.ts";

export interface PortRange {
  first: number;
  length: number;
}

/** `80` or `8000-8010`. */
export function parseRange(range: string): PortRange | undefined {
  const [, from, to = from] = /^(\d+)(?:-(\d+))?$/.exec(range) ?? [];
  const [first, last] = [Number(from), Number(to)];
  return first <= last && last <= 65535 ? { first, length: last - first + 1 } : undefined;
}

export const portNumber = numberWhere(
  "a port from 1 to 65535",
  (value) => Number.isInteger(value) && value >= 1 && value <= 65535,
);

export const protocols = ["tcp", "udp", "sctp"] as const;

export const unbracketed = (address: string): string => address.replace(/^\[(.*)\]$/, "$1");

const LongPort = section(
  {
    name: text,
    mode: text,
    host_ip: scalar("an IP address", (value) => {
      const address = unbracketed(asText(value) ?? "?");
      return address === "" || isIP(address) ? address : undefined;
    }),
    target: portNumber,
    published: scalar("a port or a range of ports, up to 65535", (value) =>
      value === "" || parseRange(asText(value) ?? "") ? asText(value) : undefined,
    ),
    protocol: text.transform((name) => name.toLowerCase()),
    app_protocol: text,
  },
  { required: ["target"] },
);
export type Port = z.output<typeof LongPort>;

interface ShortPort {
  address: string;
  published?: PortRange;
  targets: PortRange;
  protocol: string;
}

export function parseShortPort(short: string): ShortPort | undefined {
  const parts = short.split(":");
  const [target, suffix] = cut(parts.pop() ?? "", "/");
  const host = parts.pop() ?? "";
  const address = unbracketed(parts.join(":"));
  const [targets, published] = [parseRange(target), parseRange(host)];
  if (!targets || targets.first === 0 || (host && !published) || (address && !isIP(address))) return undefined;
  if (published && targets.length > 1 && published.length !== targets.length) return undefined;
  const protocol = protocols.find((name) => name === (suffix?.toLowerCase() || "tcp"));
  return protocol && { address, published, targets, protocol };
}

function expandShortPort(short: string): Port[] | undefined {
  const port = parseShortPort(short);
  if (!port) return undefined;
  const { address, published, targets, protocol } = port;
  const publishedFor = (offset: number): string | undefined => {
    if (!published) return undefined;
    const { first, length } = published;
    return length === targets.length ? `${first + offset}` : `${first}-${first + length - 1}`;
  };
  const expanded = Array.from({ length: targets.length }, (_, i) => ({
    host_ip: address,
    target: targets.first + i,
    published: publishedFor(i),
    protocol,
  }));
  // Compose lists them in the order of text, 100 before 99.
  return sortedBy(expanded, ({ target }) => String(target));
}

const withDefaults = ({ host_ip, published, ...port }: Port): Port => ({
  mode: "ingress",
  ...(host_ip && { host_ip }),
  ...port,
  ...(published && { published }),
  protocol: port.protocol || "tcp",
});

const ShortPorts = scalar(
  "[[IP:]PUBLISHED:]TARGET[/PROTOCOL], with ports from 1 to 65535 and ranges of equal length",
  (value) => expandShortPort(asText(value) ?? ""),
);

export const ports = z.array(mappingOr(LongPort, ShortPorts)).transform((entries) => entries.flat().map(withDefaults));

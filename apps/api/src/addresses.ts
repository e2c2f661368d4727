import { isIP } from "node:net";
import ipaddr from "ipaddr.js";

/** `isIP` keeps out short forms such as 127.1, which ipaddr.js accepts. */
const parse = (text: string): ipaddr.IPv4 | ipaddr.IPv6 | undefined =>
  isIP(text) !== 0 && ipaddr.isValid(text) ? ipaddr.process(text) : undefined;

export const isLoopback = (host: string): boolean => host === "localhost" || parse(host)?.range() === "loopback";

/** The carrier-grade NAT range is where VPNs such as Tailscale put their hosts. */
export const isPrivate = (address: string): boolean =>
  ["private", "carrierGradeNat", "uniqueLocal"].includes(parse(address)?.range() ?? "");

const noHost = ["0.0.0.0/8", "224.0.0.0/3", "::/128", "ff00::/8"].map((block) => ipaddr.parseCIDR(block));

/** Wildcards, multicast and broadcast. */
export function isNotUnicast(text: string): boolean {
  const address = parse(text);
  return address !== undefined && ipaddr.subnetMatch(address, { noHost }) === "noHost";
}

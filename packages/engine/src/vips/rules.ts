// The nftables rules and the routes that give a service its VIPs on one host.
import { digest, REDIRECT_BLOCK, redirectPrefix } from "@baton/core";

/** Set on a connection that goes straight to a task. */
export const DIRECT_MARK = "0x2000000";

/** With a metric of its own, a route to an overlay replaces none of the host's, and loses against them. */
const OVERLAY_METRIC = 50_000;

/** `guard` runs before connection tracking, and `calls` before Docker's own address translation. */
export const baseRules = `
add table ip baton
add chain ip baton guard { type filter hook prerouting priority -310; }
add chain ip baton calls { type nat hook prerouting priority -110; }
add chain ip baton replies { type nat hook postrouting priority 90; }
add table bridge baton
add chain bridge baton guard { type filter hook prerouting priority 0; }
flush table ip baton
flush table bridge baton
add rule ip baton guard ip daddr ${REDIRECT_BLOCK} iifname != "lo" drop
add rule ip baton replies ct mark and ${DIRECT_MARK} != 0 masquerade
`;

export const baseRoutes = `local ${REDIRECT_BLOCK} dev lo\n`;

/** One VIP of a service. */
export interface Vip {
  address: string;
  /** The bridge's interface on the host. */
  device: string;
  /** The addresses of the ready tasks. */
  backends: string[];
  /** How the host reaches the overlay beside the bridge. */
  gateway?: { subnet: string; address: string };
}

export interface VipRules {
  rules: string;
  routes: string;
}

function rulesOfVip(service: string, vip: Vip, edgePorts: number[], expected: boolean): string[] {
  const { address, device, backends } = vip;
  const [block, check] = redirectPrefix(service);
  const call = `add rule ip baton calls ip daddr ${address}`;
  const restorePort = "tcp dport set ct original proto-dst";
  // The low 16 bits of the first four bytes of a TCP header are the destination port.
  const redirect = `@th,0,32 and 0xffff or ${(block * 256 + check) * 65536}`;
  const choices = backends.map((backend, i) => `${i} : ${backend}`).join(", ");
  const zone = 1 + (Number.parseInt(digest(backends).slice(0, 4), 16) % 0xffff);
  return [
    // The holder must not announce the address, which the host answers for.
    `add rule bridge baton guard arp saddr ip ${address} drop`,
    `add rule ip baton guard ip daddr ${address} iifname != { "${device}", "lo" } drop`,
    // A UDP flow never ends by itself. With a zone for each set of tasks, it is balanced anew when they change.
    `add rule ip baton guard ip daddr ${address} meta l4proto udp ct original zone set ${zone}`,
    // `socket` matches only while the edge listens. It looks at the packet's port, so that is changed for the test.
    ...edgePorts.map(
      (port) => `${call} tcp dport set ${port} socket wildcard 1 ${restorePort} dnat to ${redirect} : ${port}`,
    ),
    `${call} ${restorePort}`,
    backends.length > 0
      ? `${call} ct mark set ct mark or ${DIRECT_MARK} dnat to numgen random mod ${backends.length} map { ${choices} }`
      : // A dropped packet is sent again, by when a task may be ready.
        `${call} ${expected ? "drop" : "reject"}`,
  ];
}

export function rulesOf(service: string, vips: Vip[], edgePorts: number[], expected: boolean): VipRules {
  const routes = vips.flatMap(({ address, device, gateway }) => [
    `local ${address}/32 dev ${device}`,
    ...(gateway ? [`${gateway.subnet} via ${gateway.address} dev ${device} metric ${OVERLAY_METRIC}`] : []),
  ]);
  const lines = (all: string[]): string => all.map((line) => `${line}\n`).join("");
  return { rules: lines(vips.flatMap((vip) => rulesOfVip(service, vip, edgePorts, expected))), routes: lines(routes) };
}

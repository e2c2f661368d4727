import { BlockList, isIP } from "node:net";

function matcherOf(...blocks: string[]): (address: string) => boolean {
  const list = new BlockList();
  const familyOf = (address: string): "ipv4" | "ipv6" => (isIP(address) === 6 ? "ipv6" : "ipv4");
  for (const block of blocks) {
    const [first = "", bits] = block.split("/");
    list.addSubnet(first, Number(bits), familyOf(first));
  }
  return (address) => isIP(address) !== 0 && list.check(address, familyOf(address));
}

const isLoopbackAddress = matcherOf("127.0.0.0/8", "::1/128");

export const isLoopback = (host: string): boolean => host === "localhost" || isLoopbackAddress(host);

/** 100.64.0.0/10 is where VPNs such as Tailscale put their hosts. */
export const isPrivate = matcherOf("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7");

/** Wildcards, multicast and broadcast. */
export const namesNoHost = matcherOf("0.0.0.0/8", "224.0.0.0/3", "::/128", "ff00::/8");

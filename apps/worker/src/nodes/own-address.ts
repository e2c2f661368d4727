import { createSocket } from "node:dgram";
import { once } from "node:events";
import { isIPv4 } from "node:net";
import { networkInterfaces } from "node:os";
import ipaddr from "ipaddr.js";

/** Ports are published on a node's address, past the host's firewall, so only a private one is chosen unasked. */
export function ifPrivate(address: string | undefined): string | undefined {
  const range = address && isIPv4(address) && ipaddr.parse(address).range();
  return range === "private" || range === "carrierGradeNat" ? address : undefined;
}

/** This host's address on its route to a peer. Connecting a UDP socket picks the route and sends nothing. */
export async function addressToward(peers: string[]): Promise<string | undefined> {
  const peer = peers.find((address) => isIPv4(address));
  if (!peer) return undefined;
  const socket = createSocket("udp4");
  try {
    socket.connect(9, peer);
    await once(socket, "connect");
    return ifPrivate(socket.address().address);
  } catch {
    return undefined;
  } finally {
    socket.close();
  }
}

export const isOwnAddress = (wanted: string): boolean =>
  Object.values(networkInterfaces()).some((addresses = []) => addresses.some(({ address }) => address === wanted));

export function anyPrivateAddress(): string | undefined {
  const own = Object.entries(networkInterfaces()).filter(([name]) => !/^(docker|br-|veth)/.test(name));
  return own.flatMap(([, addresses = []]) => addresses).find(({ address }) => ifPrivate(address))?.address;
}

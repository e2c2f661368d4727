import { BlockList } from "node:net";
import type { AddressChoice, MiddlewareOf } from "@baton/core";
import { chainOf, clientAddress, isListed } from "../http/forwarding.ts";
import type { Pipeline, Stage } from "./pipeline.ts";

/** A table's unchanged entries keep their identity, so a long list is built once. */
const lists = new WeakMap<string[], BlockList>();

function listOf(ranges: string[]): BlockList {
  const known = lists.get(ranges);
  if (known) return known;
  const list = new BlockList();
  for (const range of ranges) {
    const [address = "", bits] = range.split("/");
    const isIPv6 = address.includes(":");
    list.addSubnet(address, Number(bits ?? (isIPv6 ? 128 : 32)), isIPv6 ? "ipv6" : "ipv4");
  }
  lists.set(ranges, list);
  return list;
}

/** The client's address, or "" if `choice` finds none. Only a trusted proxy's X-Forwarded-For is read. */
export function addressOf({ request, peer }: Pipeline, { depth, excluded }: AddressChoice = {}): string {
  if (depth === undefined && excluded === undefined) return clientAddress(request, peer);
  const chain = peer.trusted && request.forwarded ? chainOf(request.forwarded) : [];
  return (depth === undefined ? chain.findLast((hop) => !isListed(listOf(excluded!), hop)) : chain.at(-depth)) ?? "";
}

export function allowStage({ ranges, client }: MiddlewareOf<"allow">): Stage {
  const allowed = listOf(ranges);
  return (pipeline) =>
    isListed(allowed, addressOf(pipeline, client)) ? pipeline.next() : pipeline.exchange.onRefused("not-allowed");
}

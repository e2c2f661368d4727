// What the edge tells a task about the client.
import { randomBytes } from "node:crypto";
import { type BlockList, isIP, type Socket } from "node:net";
import { fieldValue, type Fields, type Peer, type Request, withoutFields } from "./message.ts";

const REQUEST_ID = /^[\w.:=+/@-]{1,128}$/;
const idPrefix = `${randomBytes(8).toString("hex")}-`;
let idCount = 0;

export const isListed = (list: BlockList, address: string): boolean =>
  isIP(address) !== 0 && list.check(address, address.includes(":") ? "ipv6" : "ipv4");

export function peerOf(socket: Socket, port: number, secure: boolean, proxies: BlockList | undefined): Peer {
  const remote = socket.remoteAddress ?? "unknown";
  const address = remote.startsWith("::ffff:") ? remote.slice("::ffff:".length) : remote;
  return { address, port: `${port}`, secure, trusted: proxies && isListed(proxies, address) ? proxies : undefined };
}

export function assignRequestId(request: Request): void {
  if (request.id === undefined || !REQUEST_ID.test(request.id)) request.id = `${idPrefix}${idCount++}`;
}

/** Returns false if `Max-Forwards` has run out, in which case the edge must answer the request itself. */
export function decrementMaxForwards({ method, fields }: Request): boolean {
  if (method !== "OPTIONS" && method !== "TRACE") return true;
  const at = fields.findIndex((name, index) => index % 2 === 0 && name.toLowerCase() === "max-forwards") + 1;
  if (at === 0 || !/^\d{1,9}$/.test(fields[at]!)) return true;
  const hops = Number(fields[at]);
  fields[at] = `${hops - 1}`;
  return hops > 0;
}

/** Whether the client used HTTPS, to the edge or to a trusted proxy in front of it. */
export const isHttps = ({ forwarded }: Request, { secure, trusted }: Peer): boolean =>
  secure ||
  (trusted !== undefined && forwarded !== undefined && fieldValue(forwarded, "x-forwarded-proto") === "https");

export function chainOf(forwarded: Fields): string[] {
  const lists = withoutFields(forwarded, (name) => name !== "x-forwarded-for").filter((_, index) => index % 2 === 1);
  return lists.flatMap((list) => list.split(",").map((address) => address.trim())).filter(Boolean);
}

/** The last address in X-Forwarded-For that is not a trusted proxy. The client could have forged earlier ones. */
export function clientAddress({ forwarded }: Request, { address, trusted }: Peer): string {
  if (!trusted || !forwarded) return address;
  const chain = chainOf(forwarded);
  const nearest = chain.findLast((hop) => !isListed(trusted, hop)) ?? chain[0];
  return nearest !== undefined && isIP(nearest) ? nearest : address;
}

const portOf = (host: string, secure: boolean): string => /:(\d+)$/.exec(host)?.[1] ?? (secure ? "443" : "80");

export function addForwarding(request: Request, peer: Peer): void {
  const { fields, forwarded, host } = request;
  fields.push("X-Request-Id", request.id ?? "");
  if (!peer.trusted || !forwarded) {
    fields.push("X-Forwarded-For", peer.address, "X-Real-IP", peer.address, "X-Forwarded-Host", host);
    fields.push("X-Forwarded-Proto", peer.secure ? "https" : "http", "X-Forwarded-Port", peer.port);
    return;
  }
  const secure = isHttps(request, peer);
  fields.push(
    ...withoutFields(forwarded, (name) => name === "x-forwarded-for" || name === "x-real-ip" || name.includes("_")),
  );
  fields.push("X-Forwarded-For", [...chainOf(forwarded), peer.address].join(", "));
  fields.push("X-Real-IP", clientAddress(request, peer));
  const defaults = { Host: host, Proto: secure ? "https" : "http", Port: portOf(host, secure) };
  for (const [suffix, value] of Object.entries(defaults)) {
    const name = `X-Forwarded-${suffix}`;
    if (fieldValue(forwarded, name.toLowerCase()) === undefined) fields.push(name, value);
  }
}

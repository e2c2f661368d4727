import { isIPv6 } from "node:net";
import type { Destination } from "@baton/engine/ssh";

export const DEFAULT_API = "http://127.0.0.1:7700";

/** A Baton that is reached over ssh. */
export interface SshAddress extends Destination {
  /** Where its API listens, as the host sees it. */
  api: string;
}

export const isSshUrl = (url: string): boolean => /^ssh:/i.test(url);

/** Neither may begin with a dash, which ssh would take for a flag. */
const HOST = /^(\w[\w.-]*|\[[\da-f:.]+\])$/i;
const USER = /^(\w[\w.@-]*)?$/;

/** Reads `ssh://[USER@]HOST[:PORT][?api=URL]`. */
export function parseSshUrl(text: string): SshAddress | undefined {
  const url = URL.parse(text);
  if (url?.protocol !== "ssh:" || url.password || url.hash || url.pathname.length > 1 || url.port === "0") return;
  const user = url.username.replaceAll("%40", "@");
  const api = URL.parse(url.searchParams.get("api") ?? DEFAULT_API);
  if (!HOST.test(url.hostname) || !USER.test(user) || [...url.searchParams.keys()].some((key) => key !== "api")) return;
  if (!api || !/^https?:$/.test(api.protocol) || !HOST.test(api.hostname) || api.href !== `${api.origin}/`) return;
  const host = url.hostname.replace(/^\[|\]$/g, "");
  return { host, user: user || undefined, port: url.port ? Number(url.port) : undefined, api: api.origin };
}

export const bracketed = (host: string): string => (host.includes(":") ? `[${host}]` : host);

/** Reads a destination as ssh takes it: `[USER@]HOST`, or a URL. */
export function parseDestination(text: string): SshAddress | undefined {
  if (text.includes("://")) return parseSshUrl(text);
  const at = text.lastIndexOf("@") + 1;
  const host = text.slice(at);
  return parseSshUrl(`ssh://${text.slice(0, at)}${isIPv6(host) ? `[${host}]` : host}`);
}

export function sshUrl({ host, user, port, api = DEFAULT_API }: Destination & { api?: string }): string {
  const login = user ? `${user.replaceAll("@", "%40")}@` : "";
  return `ssh://${login}${bracketed(host)}${port ? `:${port}` : ""}${api === DEFAULT_API ? "" : `?api=${api}`}`;
}

/** The destination as a user gives it to `ssh` or `baton setup`. */
export function showDestination({ host, user, port }: Destination): string {
  return port ? sshUrl({ host, user, port }) : `${user ? `${user}@` : ""}${host}`;
}

import { domainToASCII } from "node:url";
import { RouteHost, RoutePath } from "@baton/core";
import type { Service } from "../schema/service.ts";

/** As a browser would send it, or nothing if it is no host name. */
export function hostOf(text: string): string | undefined {
  if (/[\s/:?#\\]/.test(text)) return undefined;
  return RouteHost.safeParse(domainToASCII(text.replace(/\.$/, ""))).data;
}

/** As a browser would send it, or nothing if no request could have it. */
export function pathOf(text: string): string | undefined {
  if (/\/\.{0,2}\/|\/\.\.?$|\p{Surrogate}/u.test(text)) return undefined;
  return RoutePath.safeParse(text.replace(/[^!-~]/gu, encodeURIComponent)).data;
}

/** The container's port, if the file names just one. */
export function onlyPortOf({ ports = [], expose = [] }: Service): number | undefined {
  const named = new Set([
    ...ports.map(({ target }) => target),
    ...expose.map((port) => Number(`${port}`.replace(/\/tcp$/, ""))),
  ]);
  const [port] = named;
  return named.size === 1 && Number.isInteger(port) ? port : undefined;
}
